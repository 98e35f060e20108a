// Splits PTX text into tokens, and holds the parser's first error.
//
// After an error every token is `end`, so each loop of the parser stops by itself and no caller has to pass
// a status on.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <ptxkit/ptxir/detail/ir.h>

namespace ptxkit::emit {

using detail::TextPosition;

struct Token {
  enum class Kind : u8 {
    end,
    name,       // add, %r1, $L__BB0_1, _
    dot_word,   // .reg, .f32, .shared::cta, .2d
    number,     // 7, 0xff, 1.5e3, 0f3F800000; not yet checked
    string,     // with its quotes
    operator_,  // , ; << and so on
  };

  Kind kind = Kind::end;
  std::string_view text;
  TextPosition position;

  // "'add'", or "the end of the file".
  [[nodiscard]] std::string describe() const;
};

// One line of a comment, without its marks.
struct Comment {
  std::string_view text;
  bool follows_token = false;  // on the same line
};

struct SyntaxError {
  TextPosition position;
  std::string message;
};

class Lexer {
 public:
  explicit Lexer(std::string_view text);

  [[nodiscard]] const Token& peek() const { return token_; }
  [[nodiscard]] bool at(Token::Kind kind) const { return token_.kind == kind; }
  [[nodiscard]] bool at(std::string_view text) const { return token_.text == text; }
  [[nodiscard]] bool at(char c) const { return token_.text.size() == 1 && token_.text[0] == c; }
  [[nodiscard]] bool at_end() const { return at(Token::Kind::end); }

  // The token after `peek()`.
  [[nodiscard]] Token peek_second();

  Token take();
  bool take_if(auto expected) {
    if (!at(expected)) return false;
    take();
    return true;
  }

  void expect(char c) {
    if (!take_if(c)) fail_expecting(std::string{'\'', c, '\''});
  }
  Token expect(Token::Kind kind, std::string_view what);

  // The tokens up to and including `last`, on one line.
  std::string take_line_through(char last);

  // The same, but with the line breaks and comments between them.
  std::string take_text_through(char last);

  // The comments before `peek()` that nobody has cleared yet.
  std::vector<Comment>& comments() { return comments_; }

  void fail(TextPosition position, std::string message);
  void fail_expecting(std::string_view what);
  [[nodiscard]] const std::optional<SyntaxError>& error() const { return error_; }

 private:
  void check_encoding();
  void advance();
  void skip_blanks();
  void skip_block_comment();
  void skip_line_marker();
  std::string_view take_rest_of_line();
  void add_comment(std::string_view text);
  Token::Kind scan();
  void scan_dot_word();
  void scan_number();
  void scan_string();

  [[nodiscard]] char char_at(std::size_t offset) const {
    return offset < text_.size() ? text_[offset] : '\0';
  }
  [[nodiscard]] TextPosition position() const { return {line_, static_cast<u32>(next_ - line_start_ + 1)}; }

  std::string_view text_;
  std::size_t next_ = 0;
  std::size_t line_start_ = 0;
  u32 line_ = 1;
  Token token_;
  TextPosition last_end_;  // of the token before `token_`
  std::vector<Comment> comments_;
  std::optional<SyntaxError> error_;
};

// `text` in quotes, shortened if it is very long.
std::string quoted(std::string_view text);

// What a string token stands for: its text without quotes and with escapes undone.
std::string string_value(const Token& token);

}  // namespace ptxkit::emit

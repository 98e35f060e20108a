#include "lexer.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <ptxkit/ptxir/detail/text.h>

namespace ptxkit::emit {
namespace {

using detail::concat;

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }
constexpr bool continues_name(char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '$'; }
constexpr bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\f' || c == '\v'; }

bool is_two_character_operator(char first, char second) {
  if (second == '=') return first == '<' || first == '>' || first == '=' || first == '!';
  return first == second && (first == '<' || first == '>' || first == '&' || first == '|');
}

// Why a file that starts like this is not PTX; empty if it may be.
std::string_view wrong_format(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) {
    return "the file starts with a UTF-8 byte order mark, which ptxas refuses; save it without one";
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return "the file starts with a UTF-16 byte order mark; save it as ASCII";
  }
  if (text.starts_with("\177ELF") || text.starts_with("\x50\xED\x55\xBA")) {
    return "this is a compiled binary, not PTX text; `nvcc -ptx` writes PTX, and `cuobjdump -ptx` extracts "
           "it";
  }
  if (text.find('\n') == std::string_view::npos && text.find('\r') != std::string_view::npos) {
    return "the lines of this file end in a lone carriage return; save it with LF or CRLF line ends";
  }
  return "";
}

}  // namespace

std::string quoted(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  return concat("'", text.substr(0, kLongest), text.size() > kLongest ? "...'" : "'");
}

std::string string_value(const Token& token) {
  if (token.kind != Token::Kind::string) return "";
  const std::string_view text = token.text.substr(1, token.text.size() - 2);
  std::string value;
  // A Windows path with single backslashes has no valid escapes, and means itself.
  return absl::CUnescape(detail::as_piece(text), &value) ? value : std::string(text);
}

std::string Token::describe() const { return kind == Kind::end ? "the end of the file" : quoted(text); }

Lexer::Lexer(std::string_view text) : text_(text.substr(0, text.find_last_not_of('\0') + 1)) {
  check_encoding();
  advance();
}

void Lexer::check_encoding() {
  if (const std::string_view reason = wrong_format(text_); !reason.empty()) {
    return fail({1, 1}, std::string(reason));
  }
  const auto bad = std::ranges::find_if(text_, [](char c) { return static_cast<signed char>(c) <= 0; });
  if (bad == text_.end()) return;
  const std::string_view before = text_.substr(0, static_cast<std::size_t>(bad - text_.begin()));
  const TextPosition where = {static_cast<u32>(1 + std::ranges::count(before, '\n')),
                              static_cast<u32>(before.size() - before.rfind('\n'))};
  fail(where, *bad == '\0' ? "a NUL byte in the middle of the text; PTX is plain ASCII"
                           : concat("non-ASCII byte 0x", absl::Hex(static_cast<u8>(*bad)),
                                    "; ptxas takes only ASCII, even in comments"));
}

Token Lexer::peek_second() {
  const auto saved = std::tuple(next_, line_start_, line_, token_, last_end_);
  const std::size_t comment_count = comments_.size();
  advance();
  const Token second = token_;
  if (error_) return second;
  std::tie(next_, line_start_, line_, token_, last_end_) = saved;
  comments_.resize(comment_count);
  return second;
}

Token Lexer::take() {
  const Token token = token_;
  advance();
  return token;
}

Token Lexer::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) fail_expecting(what);
  return take();
}

std::string Lexer::take_line_through(char last) {
  std::string line;
  for (const char* previous_end = token_.text.data(); !at_end();) {
    const bool is_last = at(last);
    const std::string_view text = take().text;
    if (text.data() != previous_end) line += ' ';
    line += text;
    if (is_last) return line;
    previous_end = text.data() + text.size();
  }
  expect(last);
  return line;
}

std::string Lexer::take_text_through(char last) {
  const char* const first = token_.text.data();
  const std::size_t comment_count = comments_.size();
  while (!at_end() && !at(last)) {
    advance();
    comments_.resize(comment_count);
  }
  std::string text = at_end() ? "" : std::string(first, token_.text.data() + 1);
  expect(last);
  std::erase(text, '\r');
  return text;
}

void Lexer::fail(TextPosition position, std::string message) {
  if (!error_) error_ = {position, std::move(message)};
  next_ = text_.size();
  token_ = {};
}

void Lexer::fail_expecting(std::string_view what) {
  // What is missing at the end of a line is reported there, not at the start of the next.
  const bool is_missing =
      last_end_.line != 0 && last_end_.line < token_.position.line && what.starts_with('\'');
  fail(is_missing ? last_end_ : token_.position,
       concat("expected ", what, ", but found ", token_.describe()));
}

void Lexer::advance() {
  last_end_ = {token_.position.line, token_.position.column + static_cast<u32>(token_.text.size())};
  skip_blanks();
  const std::size_t start = next_;
  token_.position = position();
  token_.kind = scan();
  token_.text = text_.substr(start, next_ - start);
  if (error_) token_ = {};
}

void Lexer::skip_blanks() {
  for (;;) {
    const char c = char_at(next_);
    if (is_blank(c)) {
      ++next_;
    } else if (c == '\n') {
      ++line_;
      line_start_ = ++next_;
    } else if (c == '/' && char_at(next_ + 1) == '/') {
      add_comment(take_rest_of_line().substr(2));
    } else if (c == '/' && char_at(next_ + 1) == '*') {
      skip_block_comment();
    } else if (c == '#') {
      skip_line_marker();
    } else {
      return;
    }
  }
}

std::string_view Lexer::take_rest_of_line() {
  const std::string_view rest = text_.substr(next_, text_.find('\n', next_) - next_);
  next_ += rest.size();
  return rest;
}

void Lexer::add_comment(std::string_view text) {
  if (text.starts_with(' ')) text.remove_prefix(1);
  comments_.push_back({text.substr(0, text.find_last_not_of(" \t\r") + 1), last_end_.line == line_});
}

void Lexer::skip_block_comment() {
  const std::size_t end = text_.find("*/", next_ + 2);
  if (end == std::string_view::npos) return fail(position(), "this comment has no closing '*/'");
  for (next_ += 2;; ++line_, line_start_ = ++next_) {
    const std::string_view line =
        text_.substr(next_, text_.substr(next_, end - next_).find('\n')).substr(0, end - next_);
    if (line.find_first_not_of(" \t\r") != std::string_view::npos) add_comment(line);
    next_ += line.size();
    if (next_ == end) break;
  }
  next_ += 2;
}

// The C preprocessor leaves `# 12 "file"` or `#line 12 "file"`. Messages name the lines of this text instead.
void Lexer::skip_line_marker() {
  const TextPosition start = position();
  std::string_view marker = take_rest_of_line();
  marker.remove_prefix(std::min(marker.find_first_not_of(" \t", 1), marker.size()));
  if (marker.starts_with("line") || (!marker.empty() && is_digit(marker[0]))) return;
  fail(start, "ptxas does not read preprocessor directives; run the file through `cpp` first");
}

Token::Kind Lexer::scan() {
  if (next_ == text_.size()) return Token::Kind::end;
  const char c = text_[next_];
  const char second = char_at(next_ + 1);
  if (is_letter(c) || c == '_' || ((c == '%' || c == '$') && continues_name(second))) {
    while (continues_name(char_at(++next_))) {
    }
    return Token::Kind::name;
  }
  // ".5" is a number, but the ".2d" of "tex.2d" is not.
  if (is_digit(c) || (c == '.' && is_digit(second) && !continues_name(char_at(next_ - 1)))) {
    scan_number();
    return Token::Kind::number;
  }
  if (c == '.' && continues_name(second)) {
    scan_dot_word();
    return Token::Kind::dot_word;
  }
  if (c == '"') {
    scan_string();
    return Token::Kind::string;
  }
  if (absl::ascii_iscntrl(static_cast<u8>(c))) {
    fail(position(), concat("stray control character 0x", absl::Hex(c, absl::kZeroPad2)));
    return Token::Kind::end;
  }
  next_ += is_two_character_operator(c, second) ? 2 : 1;
  return Token::Kind::operator_;
}

void Lexer::scan_dot_word() {
  for (;; ++next_) {
    while (continues_name(char_at(++next_))) {
    }
    if (char_at(next_) != ':' || char_at(next_ + 1) != ':') return;
  }
}

void Lexer::scan_number() {
  const bool is_decimal = !is_letter(char_at(next_ + 1)) || (char_at(next_ + 1) | 0x20) == 'e';
  for (;; ++next_) {
    const char c = char_at(next_);
    const bool is_exponent_sign = (c == '+' || c == '-') && (text_[next_ - 1] | 0x20) == 'e';
    const bool is_point = c == '.' && (!is_letter(char_at(next_ + 1)) || (char_at(next_ + 1) | 0x20) == 'e');
    if (!continues_name(c) && !(is_decimal && (is_point || is_exponent_sign))) return;
  }
}

// As for ptxas, a backslash does not hide a quote.
void Lexer::scan_string() {
  const std::size_t end = text_.find_first_of("\"\n", next_ + 1);
  if (char_at(end) != '"') return fail(position(), "this string has no closing '\"'");
  next_ = end + 1;
}

}  // namespace ptxkit::emit

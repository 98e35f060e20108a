// The top level of a module, and the wording of errors.
#include <charconv>

#include <absl/container/flat_hash_set.h>

#include <ptxkit/emit/ptx.h>
#include <ptxkit/ptxir/detail/text.h>
#include <ptxkit/ptxir/detail/verifier.h>

#include "declarations.h"
#include "expressions.h"
#include "function_parser.h"
#include "printer.h"

namespace ptxkit::emit {
namespace {

using namespace detail;

// Reads a number and the `separator` after it from the front of `text`.
template <class Number>
bool consume_number(std::string_view& text, Number& number, std::string_view separator) {
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(static_cast<std::size_t>(stop - text.data()));
  if (error != std::errc{} || !text.starts_with(separator)) return false;
  text.remove_prefix(separator.size());
  return true;
}

// Versions past the last that we know may come to exist.
bool may_exist(PtxVersion version) {
  constexpr int kLastMinor[] = {-1, 5, 3, 2, 3, 1, 5, 8, 8};
  return version.major >= std::ssize(kLastMinor) || version.minor <= kLastMinor[version.major];
}

class ModuleParser {
 public:
  explicit ModuleParser(ParseState& state) : state_(state), lexer_(state.lexer), ir_(state.ir) {}

  void parse() {
    for (const Comment& comment : lexer_.comments()) ir_.banner.emplace_back(comment.text);
    lexer_.comments().clear();
    parse_header();
    for (state_.keep_comments_as_items(); !lexer_.at_end(); state_.keep_comments_as_items()) parse_item();
  }

 private:
  void parse_header() {
    if (!lexer_.take_if(".version")) lexer_.fail_expecting(".version, which starts every PTX file");
    const Token version = lexer_.expect(Token::Kind::number, "a version such as 8.0");
    std::string_view rest = version.text;
    if (!consume_number(rest, ir_.version.major, ".") || !consume_number(rest, ir_.version.minor, "") ||
        !rest.empty() || !may_exist(ir_.version)) {
      lexer_.fail(version.position, concat("there is no PTX version ", version.describe()));
    }
    if (!lexer_.at(".target")) lexer_.fail_expecting(".target after .version");
    while (lexer_.take_if(".target")) parse_target(state_);
    if (!lexer_.take_if(".address_size")) return;
    if (!lexer_.at("32") && !lexer_.at("64")) lexer_.fail_expecting("an address size of 32 or 64");
    ir_.address_size = lexer_.take().text == "32" ? 32 : 64;
  }

  void parse_item() {
    if (lexer_.take_if(".file")) return parse_source_file();
    if (lexer_.take_if(".target")) return parse_target(state_);
    if (lexer_.take_if(".alias")) return parse_alias();
    if (lexer_.at(".pragma")) return add_directive(parse_pragma(lexer_));
    if (lexer_.at(".section")) return add_directive(lexer_.take_text_through('}'));
    const Linkage linkage = parse_linkage(lexer_);
    if (starts_function(lexer_.peek())) return parse_function(state_, linkage);
    if (starts_declaration(lexer_.peek())) return parse_variables(linkage);
    lexer_.fail_expecting(lexer_.at(".version") ? "one module in a file"
                                                : "a kernel, a function or a variable");
  }

  void add_directive(std::string text) {
    ir_.items.push_back({Item::Kind::directive, append(ir_.texts, std::move(text))});
  }

  void parse_source_file() {
    const TextPosition position = lexer_.peek().position;
    SourceFile file = {.number = parse_u32(lexer_, "a file number")};
    file.path = string_value(lexer_.expect(Token::Kind::string, "a path in quotes"));
    if (lexer_.take_if(',')) parse_literal(lexer_, "a time stamp");
    if (lexer_.take_if(',')) parse_literal(lexer_, "a file size");
    if (!file_numbers_.insert(file.number).second) {
      lexer_.fail(position, concat("there is already a .file ", file.number));
    }
    ir_.source_files.push_back(std::move(file));
  }

  std::optional<u32> parse_function_name() {
    const Token name = lexer_.expect(Token::Kind::name, "a function");
    const std::optional<Symbol> symbol = state_.scopes.find(name.text);
    if (symbol && symbol->kind == Symbol::Kind::function && !ir_.functions[symbol->id].is_kernel)
      return symbol->id;
    lexer_.fail(name.position, concat(name.describe(), " is not a .func declared above"));
    return std::nullopt;
  }

  void parse_alias() {
    const TextPosition position = lexer_.peek().position;
    const std::optional<u32> alias = parse_function_name();
    lexer_.expect(',');
    const std::optional<u32> original = parse_function_name();
    lexer_.expect(';');
    if (!alias || !original) return;
    Function& function = ir_.functions[*alias];
    // So no chain of aliases can form, and no circle.
    originals_.insert(*original);
    if (function.has_body || function.alias_of != kNone || originals_.contains(*alias) ||
        ir_.functions[*original].alias_of != kNone) {
      return lexer_.fail(position, ".alias takes a prototype, and then a function that is not an alias");
    }
    function.alias_of = *original;
    add_directive(concat(".alias ", function.name, ", ", ir_.functions[*original].name, ";"));
  }

  void parse_variables(Linkage linkage) {
    const Variable type = parse_variable_type(lexer_, linkage);
    const bool is_old_local = type.space == Space::local && ir_.version < PtxVersion{3, 0};
    if (type.space == Space::reg || type.space == Space::param ||
        (type.space == Space::local && !is_old_local)) {
      lexer_.fail(type.position, ".reg, .param and .local variables must be declared inside a function");
    }
    const std::size_t first_item = ir_.items.size();
    do {
      Declarator declarator = parse_declarator(state_, type);
      if (redeclare(declarator)) continue;
      for (u32 id = declare_variables(state_, std::move(declarator)); id < ir_.variables.size(); ++id) {
        ir_.items.push_back({Item::Kind::variable, id});
      }
    } while (lexer_.take_if(','));
    lexer_.expect(';');
    move_trailing_comments_before(first_item);
    for (std::size_t i = first_item; linkage == Linkage::external && i < ir_.items.size(); ++i) {
      if (ir_.items[i].kind == Item::Kind::variable) external_items_[ir_.items[i].index] = i;
    }
  }

  // A comment at the end of a declaration's line is about that declaration, not the next.
  void move_trailing_comments_before(std::size_t first_item) {
    std::vector<Comment>& comments = lexer_.comments();
    const auto others = std::ranges::find(comments, false, &Comment::follows_token);
    std::vector<Item> items;
    for (auto comment = comments.begin(); comment != others; ++comment) {
      items.push_back({Item::Kind::comment, append(ir_.texts, std::string(comment->text))});
    }
    comments.erase(comments.begin(), others);
    ir_.items.insert(ir_.items.begin() + static_cast<std::ptrdiff_t>(first_item), items.begin(), items.end());
  }

  // A variable may be declared `.extern` before or after it is defined; that is how two come to point at each
  // other. It stays one variable. Returns whether `declarator` is such a second declaration.
  bool redeclare(Declarator& declarator) {
    const std::optional<Symbol> symbol = state_.scopes.find(declarator.name.text);
    if (declarator.count || !symbol || symbol->kind != Symbol::Kind::variable) return false;
    const u32 id = symbol->id + symbol->number;
    Variable& earlier = ir_.variables[id];
    if (earlier.space != declarator.variable.space || earlier.type != declarator.variable.type) return false;
    if (declarator.variable.linkage == Linkage::external) return true;
    const auto item = external_items_.find(id);
    if (item == external_items_.end()) return false;
    ir_.items[item->second] = {Item::Kind::directive, append(ir_.texts, declaration_of(ir_, earlier))};
    external_items_.erase(item);
    earlier = std::move(declarator.variable);
    ir_.items.push_back({Item::Kind::variable, id});
    return true;
  }

  ParseState& state_;
  Lexer& lexer_;
  Ir& ir_;
  absl::flat_hash_set<u32> file_numbers_;
  absl::flat_hash_set<u32> originals_;                    // functions that have an alias
  absl::flat_hash_map<u32, std::size_t> external_items_;  // by variable
};

// The line at `position` and a caret under it, each after a line break; nothing if the line is not text.
std::string excerpt(std::string_view text, TextPosition position) {
  constexpr std::size_t kContext = 80;
  for (u32 line = 1; line < position.line; ++line) text.remove_prefix(text.find('\n') + 1);
  text = text.substr(0, text.find_first_of(std::string_view("\r\n\0", 3)));
  if (position.column == 0 || position.column > text.size() + 1) return "";
  const std::size_t column = std::min<std::size_t>(position.column - 1, kContext);
  std::string shown(text.substr(position.column - 1 - column, column + kContext));
  std::ranges::replace(shown, '\t', ' ');
  std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, '?');
  return shown.empty() ? "" : concat("\n  ", shown, "\n  ", std::string(column, ' '), "^");
}

// Adds an excerpt to each line of `message` that starts with a place in `text`.
absl::Status with_excerpts(std::string_view message, std::string_view text, std::string_view origin) {
  std::string result;
  while (!message.empty()) {
    std::string_view line = message.substr(0, message.find('\n'));
    message.remove_prefix(std::min(line.size() + 1, message.size()));
    result += concat(result.empty() ? "" : "\n", line);
    if (!line.starts_with(concat(origin, ":"))) continue;
    line.remove_prefix(origin.size() + 1);
    TextPosition position;
    if (consume_number(line, position.line, ":") && consume_number(line, position.column, ":")) {
      result += excerpt(text, position);
    }
  }
  return absl::FailedPreconditionError(result);
}

absl::StatusOr<Ir> parse_unverified(std::string_view text, std::string_view origin) {
  ParseState state(text);
  state.ir.origin = origin;
  ModuleParser(state).parse();
  if (const std::optional<SyntaxError>& error = state.lexer.error()) {
    return absl::FailedPreconditionError(
        concat(origin, ":", error->position.line, ":", error->position.column, ": error: ", error->message));
  }
  return std::move(state.ir);
}

}  // namespace
}  // namespace ptxkit::emit

absl::StatusOr<ptxkit::Module> ptxkit::parse_ptx(std::string_view text, std::string_view origin) {
  if (origin.empty()) origin = "<ptx>";
  if (text.size() > kMaxPtxBytes) {
    return absl::FailedPreconditionError(detail::concat(origin, ":1:1: error: the text has ", text.size(),
                                                        " bytes, and the limit is ", kMaxPtxBytes));
  }
  absl::StatusOr<detail::Ir> ir = emit::parse_unverified(text, origin);
  absl::StatusOr<Module> module = ir.ok() ? detail::verify(*std::move(ir)) : ir.status();
  if (module.ok()) return module;
  return emit::with_excerpts(std::string(module.status().message()), text, origin);
}

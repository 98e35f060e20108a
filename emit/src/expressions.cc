#include "expressions.h"

#include <bit>
#include <charconv>

#include <absl/strings/charconv.h>

#include <ptxkit/ptxir/detail/text.h>

namespace ptxkit::emit {
namespace {

using detail::concat;
using detail::Operand;
using Kind = Operand::Kind;

struct Value {
  Kind kind = Kind::integer;
  u64 bits = 0;
  bool is_unsigned = false;

  [[nodiscard]] s64 as_signed() const { return static_cast<s64>(bits); }
  [[nodiscard]] f64 as_real() const { return std::bit_cast<f64>(bits); }
};

Value real(f64 value) { return {Kind::float64, std::bit_cast<u64>(value)}; }
Value truth(bool value) { return {.bits = value}; }

// The letter of a prefix such as "0x", in lower case; 0 if there is none.
char radix_letter(std::string_view literal) {
  const char letter = literal.size() > 2 && literal[0] == '0' ? static_cast<char>(literal[1] | 0x20) : '\0';
  return letter == 'x' || letter == 'b' || letter == 'f' || letter == 'd' ? letter : '\0';
}

std::errc read_digits(std::string_view digits, int base, u64& value) {
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, base);
  return stop == end ? error : std::errc::invalid_argument;
}

std::errc read_integer(std::string_view text, Value& value) {
  const bool has_suffix = text.ends_with('U');
  if (has_suffix) text.remove_suffix(1);
  const char letter = radix_letter(text);
  const int base = letter == 'x' ? 16 : letter == 'b' ? 2 : text.starts_with('0') ? 8 : 10;
  const std::errc error = read_digits(text.substr(letter != 0 ? 2 : 0), base, value.bits);
  value.is_unsigned = has_suffix || value.as_signed() < 0;
  return error;
}

std::errc read_number(std::string_view text, Value& value) {
  const char letter = radix_letter(text);
  if (letter == 'f' || letter == 'd') {
    value.kind = letter == 'f' ? Kind::float32 : Kind::float64;
    if (text.size() != (letter == 'f' ? 10 : 18)) return std::errc::invalid_argument;
    return read_digits(text.substr(2), 16, value.bits);
  }
  if (letter != 0 || std::ranges::none_of(text, [](char c) { return c == '.' || (c | 0x20) == 'e'; })) {
    return read_integer(text, value);
  }
  f64 number = 0;
  const auto [stop, error] = absl::from_chars(text.data(), text.data() + text.size(), number);
  value = real(number);
  return stop == text.data() + text.size() ? error : std::errc::invalid_argument;
}

Value parse_number(Lexer& lexer, std::string_view what) {
  const Token token = lexer.expect(Token::Kind::number, what);
  Value value;
  const std::errc error = read_number(token.text, value);
  if (error == std::errc::result_out_of_range) {
    lexer.fail(token.position, concat(token.describe(), " does not fit in 64 bits"));
  } else if (error != std::errc{}) {
    lexer.fail(token.position, concat(token.describe(),
                                      " is not a number; PTX writes 12, 014 (octal), 0xC, "
                                      "1.5, 0f3FC00000 or 0d3FF8000000000000"));
  }
  return value;
}

// As in C; 0 for what is not a binary operator.
int precedence_of(const Token& token) {
  constexpr std::pair<std::string_view, int> kOperators[] = {
      {"||", 1}, {"&&", 2}, {"|", 3},  {"^", 4},  {"&", 5}, {"==", 6}, {"!=", 6}, {"<", 7},  {">", 7},
      {"<=", 7}, {">=", 7}, {"<<", 8}, {">>", 8}, {"+", 9}, {"-", 9},  {"*", 10}, {"/", 10}, {"%", 10}};
  if (token.kind != Token::Kind::operator_ || token.text[0] == ',' || token.text[0] == ';') return 0;
  for (const auto& [text, precedence] : kOperators) {
    if (text == token.text) return precedence;
  }
  return 0;
}

std::optional<Value> compare(std::string_view op, std::partial_ordering order) {
  if (op == "==") return truth(std::is_eq(order));
  if (op == "!=") return truth(std::is_neq(order));
  if (op == "<") return truth(std::is_lt(order));
  if (op == ">") return truth(std::is_gt(order));
  if (op == "<=") return truth(std::is_lteq(order));
  if (op == ">=") return truth(std::is_gteq(order));
  return std::nullopt;
}

std::optional<Value> apply_to_reals(std::string_view op, f64 a, f64 b) {
  if (op == "+") return real(a + b);
  if (op == "-") return real(a - b);
  if (op == "*") return real(a * b);
  if (op == "/") return real(a / b);
  return compare(op, a <=> b);
}

Value shift(std::string_view op, Value a, u64 amount) {
  amount &= 63;
  a.bits = op == "<<"      ? a.bits << amount
           : a.is_unsigned ? a.bits >> amount
                           : static_cast<u64>(a.as_signed() >> amount);
  return a;
}

// A divisor is not 0.
std::optional<Value> apply_to_integers(std::string_view op, Value a, Value b) {
  const bool is_unsigned = a.is_unsigned || b.is_unsigned;
  const auto result = [&](u64 bits) { return Value{Kind::integer, bits, is_unsigned}; };
  if (op == "+") return result(a.bits + b.bits);
  if (op == "-") return result(a.bits - b.bits);
  if (op == "*") return result(a.bits * b.bits);
  if (op == "/" && is_unsigned) return result(a.bits / b.bits);
  if (op == "/")
    return result(b.as_signed() == -1 ? -a.bits : static_cast<u64>(a.as_signed() / b.as_signed()));
  if (op == "%") return Value{Kind::integer, a.bits % b.bits, true};
  if (op == "&") return result(a.bits & b.bits);
  if (op == "|") return result(a.bits | b.bits);
  if (op == "^") return result(a.bits ^ b.bits);
  if (op == "&&") return truth(a.bits != 0 && b.bits != 0);
  if (op == "||") return truth(a.bits != 0 || b.bits != 0);
  if (op == "<<" || op == ">>") return shift(op, a, b.bits);
  return compare(op, is_unsigned ? a.bits <=> b.bits : a.as_signed() <=> b.as_signed());
}

class ExpressionParser {
 public:
  explicit ExpressionParser(Lexer& lexer) : lexer_(lexer) {}

  Value parse_conditional(int depth) {
    const Value condition = parse_binary(1, depth);
    if (!lexer_.at('?')) return condition;
    const Token op = lexer_.take();
    const Value if_true = parse_conditional(depth + 1);
    lexer_.expect(':');
    const Value if_false = parse_conditional(depth + 1);
    if (condition.kind != Kind::integer || if_true.kind != if_false.kind) return fail_on_types(op);
    return {if_true.kind, condition.bits != 0 ? if_true.bits : if_false.bits,
            if_true.is_unsigned || if_false.is_unsigned};
  }

  // Whether all that was read is one literal.
  [[nodiscard]] bool is_literal() const { return terms_ == 1; }

 private:
  Value parse_binary(int lowest, int depth) {
    Value left = parse_unary(depth);
    for (int precedence = 0; (precedence = precedence_of(lexer_.peek())) >= lowest;) {
      const Token op = lexer_.take();
      left = apply(op, left, parse_binary(precedence + 1, depth));
    }
    return left;
  }

  Value parse_unary(int depth) {
    ++terms_;
    if (depth > kMaxNesting) {
      lexer_.fail(lexer_.peek().position, concat("this expression nests more than ", kMaxNesting, " deep"));
    }
    if (lexer_.at('-') || lexer_.at('+') || lexer_.at('!') || lexer_.at('~')) {
      const Token op = lexer_.take();
      return apply(op, parse_unary(depth + 1));
    }
    if (lexer_.take_if('(')) return parse_parenthesized(depth + 1);
    if (lexer_.take_if("WARP_SZ")) return {.bits = kWarpSize};
    return parse_number(lexer_, "a constant");
  }

  Value parse_parenthesized(int depth) {
    if (lexer_.at(".s64") || lexer_.at(".u64")) {
      const Token cast = lexer_.take();
      lexer_.expect(')');
      const Value value = parse_unary(depth);
      return value.kind == Kind::integer ? Value{Kind::integer, value.bits, cast.text == ".u64"}
                                         : fail_on_types(cast);
    }
    const Value value = parse_conditional(depth);
    lexer_.expect(')');
    return value;
  }

  Value apply(const Token& op, Value a) {
    const bool is_sign = op.text == "+" || op.text == "-";
    if (a.kind == Kind::float64 && is_sign) return op.text == "-" ? real(-a.as_real()) : a;
    if (a.kind != Kind::integer) return fail_on_types(op);
    if (is_sign) return {Kind::integer, op.text == "-" ? -a.bits : a.bits, a.is_unsigned};
    return op.text == "!" ? truth(a.bits == 0) : Value{Kind::integer, ~a.bits, true};
  }

  Value apply(const Token& op, Value a, Value b) {
    if (a.kind != b.kind || a.kind == Kind::float32) return fail_on_types(op);
    const bool is_zero = a.kind == Kind::integer ? b.bits == 0 : b.as_real() == 0;
    if (is_zero && (op.text == "/" || op.text == "%")) {
      lexer_.fail(op.position, "division by zero in a constant expression");
      return {};
    }
    const std::optional<Value> result = a.kind == Kind::integer
                                            ? apply_to_integers(op.text, a, b)
                                            : apply_to_reals(op.text, a.as_real(), b.as_real());
    return result ? *result : fail_on_types(op);
  }

  Value fail_on_types(const Token& op) {
    lexer_.fail(op.position, concat(op.describe(),
                                    " cannot take these constants: integers and floats don't mix, "
                                    "and a 0f constant must stand alone"));
    return {};
  }

  Lexer& lexer_;
  std::size_t terms_ = 0;
};

}  // namespace

bool starts_constant(const Token& token) {
  if (token.kind == Token::Kind::operator_) {
    return token.text.size() == 1 && std::string_view("+-!~(").find(token.text[0]) != std::string_view::npos;
  }
  return token.kind == Token::Kind::number || token.text == "WARP_SZ";
}

Operand parse_constant(Lexer& lexer) {
  const bool starts_in_hex = radix_letter(lexer.peek().text) == 'x';
  ExpressionParser parser(lexer);
  const Value value = parser.parse_conditional(0);
  return {.kind = value.kind,
          .is_hex = parser.is_literal() && starts_in_hex,
          .is_unsigned = parser.is_literal() && value.is_unsigned,
          .value = value.as_signed()};
}

s64 parse_integer_constant(Lexer& lexer) {
  const TextPosition position = lexer.peek().position;
  const Operand constant = parse_constant(lexer);
  if (constant.kind != Kind::integer) lexer.fail(position, "expected an integer, but found a float");
  return constant.value;
}

u64 parse_literal(Lexer& lexer, std::string_view what, u64 most) {
  const TextPosition position = lexer.peek().position;
  const Value value = parse_number(lexer, what);
  if (value.kind == Kind::integer && value.bits <= most) return value.bits;
  lexer.fail(position, concat(what, " must be an integer of at most ", most));
  return 0;
}

s64 parse_offset(Lexer& lexer) {
  if (lexer.at('-'))
    lexer.fail(lexer.peek().position, "ptxas takes a negative offset only as '+-', as in [a+-4]");
  return lexer.take_if('+') ? parse_integer_constant(lexer) : 0;
}

}  // namespace ptxkit::emit

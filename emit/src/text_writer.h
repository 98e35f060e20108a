// Appends small pieces to one buffer, several times faster than `std::string` does.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include <ptxkit/ptxir/types.h>

namespace ptxkit::emit {

// A short text, padded so that writing it is one copy of a fixed size.
struct Word {
  static constexpr std::size_t kCapacity = 31;

  constexpr Word() = default;
  constexpr Word(std::string_view prefix, std::string_view rest) {
    for (const char c : prefix) text[size++] = c;
    for (const char c : rest) text[size++] = c;
  }

  std::array<char, kCapacity> text{};
  u8 size = 0;
};

struct Digits {
  std::array<char, 3> text;
  u8 size;
};

// The numbers below 1000, in decimal.
inline constexpr auto kDigits = [] {
  std::array<Digits, 1000> all{};
  for (int number = 0; Digits & digits : all) {
    for (const int place : {100, 10, 1}) {
      if (number >= place || place == 1)
        digits.text[digits.size++] = static_cast<char>('0' + number / place % 10);
    }
    ++number;
  }
  return all;
}();

class TextWriter {
 public:
  explicit TextWriter(std::size_t expected_size)
      : text_(expected_size, ' '), next_(text_.data()), end_(next_ + text_.size()) {}
  TextWriter(const TextWriter&) = delete;
  TextWriter& operator=(const TextWriter&) = delete;

  template <class... Pieces>
  void write(const Pieces&... pieces) {
    (put(pieces), ...);
  }

  // In upper case, with leading zeros up to `digits`.
  void write_hex(u64 value, int digits = 1) {
    while (digits < 16 && value >> (4 * digits) != 0) ++digits;
    char* const first = room_for(16);
    for (int i = digits - 1; i >= 0; --i, value >>= 4) first[i] = "0123456789ABCDEF"[value & 15];
    next_ = first + digits;
  }

  // A word and a number, such as a register's name. They make up most of a kernel, so small ones come from a
  // table.
  void write_numbered(const Word& word, u32 number) {
    if (number >= kDigits.size()) return write(word, number);
    char* const first = room_for(sizeof word + sizeof(Digits));
    const Digits& digits = kDigits[number];
    char* const next = first + word.size + digits.size;
    std::memcpy(first, &word, sizeof word);
    std::memcpy(next - digits.size, &digits, sizeof digits);
    next_ = next;
  }

  void write_spaces(std::size_t count) {
    constexpr std::size_t kMost = 40;
    char* const first = room_for(kMost);
    std::memset(first, ' ', kMost);
    next_ = first + std::min(count, kMost);
  }

  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(next_ - text_.data()); }
  void remove_last() { --next_; }

  [[nodiscard]] std::string finish() && {
    text_.resize(size());
    return std::move(text_);
  }

 private:
  void put(char c) {
    char* const place = room_for(1);
    *place = c;
    next_ = place + 1;
  }
  void put(std::string_view text) { next_ = std::copy(text.begin(), text.end(), room_for(text.size())); }
  void put(const Word& word) {
    char* const first = room_for(sizeof word);
    std::memcpy(first, &word, sizeof word);
    next_ = first + word.size;
  }

  template <class Number>
    requires(detail::HostInteger<Number> || std::floating_point<Number>)
  void put(Number number) {
    constexpr std::size_t kLongest = 32;
    char* const first = room_for(kLongest);
    next_ = std::to_chars(first, first + kLongest, number).ptr;
  }

  char* room_for(std::size_t count) {
    if (static_cast<std::size_t>(end_ - next_) < count) [[unlikely]]
      grow(count);
    return next_;
  }

  [[gnu::noinline]] void grow(std::size_t count) {
    const std::size_t used = size();
    text_.resize(used + used / 2 + count);
    next_ = text_.data() + used;
    end_ = text_.data() + text_.size();
  }

  std::string text_;
  char* next_;
  char* end_;
};

}  // namespace ptxkit::emit

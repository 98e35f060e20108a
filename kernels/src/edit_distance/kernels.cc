#include "edit_distance/kernels.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>
#include <vector>

namespace ptxkit::kernels {
namespace {

using Word = Val<u32>;
using Words = Tile<Word>;

// One string, read in aligned words wherever it starts. No access leaves the string; symbols outside it are
// arbitrary.
class String {
 public:
  String(KernelBuilder& k, Param<Strings> strings, Val<u64> pair, Val<bool> exists, int symbol_bytes)
      : symbol_bytes_(symbol_bytes),
        length_(length_of(strings, pair, exists)),
        start_(strings[&Strings::symbols] + pair * strings[&Strings::width] * symbol_bytes),
        skew_(symbol_bytes == 1 ? cast<u32>(start_.bits()) & 3 : Word(0)),
        words_((start_ - skew_).as<u32>().read_only()),
        first_whole_(min(skew_, 1)),
        end_whole_(symbol_bytes == 1 ? (skew_ + length_) >> 2 : length_),
        head_(k.var<u32>(0)),
        tail_(k.var<u32>(0)) {
    if (symbol_bytes > 1) return;
    head_ = gather(0U);
    tail_ = gather(end_whole_);
  }

  [[nodiscard]] Val<u32> length() const { return length_; }

  // Starts to load `count` symbols from `first` on. Both are multiples of 4; `first` may have wrapped below
  // 0.
  [[nodiscard]] Words fetch(Val<u32> first, int count) const {
    return load_words(first, 0, symbol_bytes_ == 1 ? count / 4 + 1 : count);
  }

  // The same for a step, which shares a word of bytes with the fetch of the step `before`.
  [[nodiscard]] Words fetch_step(Val<u32> first, const Words& before) const {
    if (symbol_bytes_ > 1) return fetch(first, kStepColumns);
    return {before[1], load_words(first, 1, 1)[0]};
  }

  // The symbols of a fetch, packed.
  [[nodiscard]] Words symbols(const Words& fetched) const {
    if (symbol_bytes_ > 1) return fetched;
    const Val bits = skew_ * 8;
    return {fetched.size() - 1, [&](int i) { return shf_right(fetched[i], fetched[i + 1], bits); }};
  }

 private:
  static Val<u32> length_of(Param<Strings> strings, Val<u64> pair, Val<bool> exists) {
    const Global lengths = strings[&Strings::lengths];
    const Val width = select(exists, cast<s32>(strings[&Strings::width]), 0);
    return cast<u32>(clamp(load_if(exists && lengths.bits() != 0, lengths + pair, width), 0, width));
  }

  // `count` words, from `skipped` after the one that symbol `first` would start if the string were aligned.
  [[nodiscard]] Words load_words(Val<u32> first, int skipped, int count) const {
    const Val start = symbol_bytes_ == 1 ? bit_cast<s32>(first) >> 2 : bit_cast<s32>(first);
    const Global from = words_ + start + skipped;
    return {count, [&](int i) {
              const Val index = bit_cast<u32>(start) + (skipped + i);
              if (symbol_bytes_ > 1) return load_if(index < end_whole_, from + i, 0);
              return load_if(index >= first_whole_ && index < end_whole_, from + i,
                             select(index == 0, head_, tail_));
            }};
  }

  // A word that the string fills only in part.
  [[nodiscard]] Word gather(Val<u32> index) const {
    const Global bytes = (words_ + index).as<u8>();
    const Val first = index * 4 - skew_;
    return Words(4, [&](int i) { return cast<u32>(load_if(first + i < length_, bytes + i, 0)) << (8 * i); })
        .reduce(BitOr{});
  }

  int symbol_bytes_;
  Val<u32> length_;
  Global<const u8> start_;
  Val<u32> skew_;  // bytes from the first word to the string
  Global<const u32> words_;
  Val<u32> first_whole_, end_whole_;
  Var<u32> head_, tail_;
};

// Transposes 32 packed symbols into *planes*: bit `i` of plane `p` is bit `p` of symbol `i`. Each round
// trades one bit of a word's index for one bit of the position within it.
Words bit_planes(const Words& symbols) {
  const bool is_bytes = symbols.size() == 8;
  Tile<Var<u32>> words = symbols;
  for (int shift = 16; shift > 0; shift /= 2) {
    const int partner = !is_bytes ? shift : shift >= 4 ? shift / 4 : shift * 2;
    const u32 lower = ~0U / ((1U << shift) + 1);  // 0x0000ffff, 0x00ff00ff and so on
    const auto blend = [&](Word low, Word high) {
      return lop3(low, high, lower, [](u32 a, u32 b, u32 mask) { return (a & mask) | (b & ~mask); });
    };
    for (int i = 0; i < words.size(); ++i) {
      if ((i & partner) != 0) continue;
      const Word a = words[i];
      const Word b = words[i + partner];
      words[i] = blend(a, b << shift);
      words[i + partner] = blend(a >> shift, b);
    }
  }
  return {words.size(), [&](int plane) { return Word(words[is_bytes ? plane % 4 * 2 + plane / 4 : plane]); }};
}

// A *matcher* gives the rows that hold the symbol in one column of a step, for each word of the pattern.

// Comparing plane by plane needs no table over the alphabet, so everything stays in registers.
class PlaneMatcher {
 public:
  explicit PlaneMatcher(Tile<Words> planes) : planes_(std::move(planes)) {}

  Words operator()(const Words& step_symbols, int column) const {
    const int symbol_bits = planes_[0].size();
    const Words symbol(symbol_bits, [&](int plane) {  // each bit, spread over a word
      const int bit = column * symbol_bits + plane;
      return prmt(step_symbols[bit / 32] << (7 - bit % 8), 0, 0x8888 + 0x1111 * (bit % 32 / 8));
    });
    return planes_.map([&](const Words& word) {
      Var<u32> equal = ~0U;
      for (int plane = 0; plane < symbol_bits; ++plane) {
        equal = lop3(equal, word[plane], symbol[plane],
                     [](u32 so_far, u32 a, u32 b) { return so_far & ~(a ^ b); });
      }
      return Word(equal);
    });
  }

 private:
  Tile<Words> planes_;
};

// For bytes. Each thread has a table for each nibble of a symbol, with the rows that agree in that nibble.
// An entry is split into vectors of 4, 2 and 1 words, and the threads' vectors lie side by side, so no
// lookups meet in a bank.
class TableMatcher {
 public:
  TableMatcher(KernelBuilder& k, const Tile<Words>& planes) : words_(planes.size()) {
    const Shared tables = k.shared<u32>(s64{kTableEntries} * entry_words(), {.name = "tables"});
    for (int first = 0; first < words_; first += vectors_.back().words) {
      const int words = std::min<int>(std::bit_floor<u32>(words_ - first), 4);
      vectors_.push_back({tables + k.thread_id().x * words + first * kMyersBlock, first, words});
    }
    for (int nibble = 0; nibble < 2; ++nibble) fill(nibble, planes);
  }

  Words operator()(const Words& step_symbols, int column) const {
    const Words low = look_up(0, (step_symbols[0] << 4) & 0xf0f0f0f0, column);
    return BitAnd{}(low, look_up(1, step_symbols[0] & 0xf0f0f0f0, column));
  }

 private:
  struct Vector {
    Shared<u32> place;  // in the first entry
    int first;
    int words;
  };

  [[nodiscard]] int entry_words() const { return words_ * kMyersBlock; }

  void fill(int nibble, const Tile<Words>& planes) const {
    // The rows whose planes `plane` and `plane + 1` spell `value`.
    const auto spelling = [&](int plane, int value) {
      return planes.map([&](const Words& word) {
        return lop3(word[plane], word[plane + 1], 0, [&](u32 a, u32 b, u32 /*unused*/) {
          return (value % 2 == 1 ? a : ~a) & (value / 2 == 1 ? b : ~b);
        });
      });
    };
    const Tile low(4, [&](int value) { return spelling(4 * nibble, value); });
    const Tile high(4, [&](int value) { return spelling(4 * nibble + 2, value); });
    for (int value = 0; value < 16; ++value) {
      const Words rows = BitAnd{}(low[value % 4], high[value / 4]);
      for (const Vector& vector : vectors_) {
        store_vector(vector.place + (16 * nibble + value) * entry_words(),
                     rows.slice(vector.first, vector.words));
      }
    }
  }

  // Each byte of `values` is 16 times a nibble. One dot product picks a byte, scales it and adds the address.
  [[nodiscard]] Words look_up(int nibble, Word values, int column) const {
    const u32 scale = entry_words() * sizeof(u32) / 16;
    std::vector<Word> rows;
    for (const Vector& vector : vectors_) {
      const Shared entry = Shared<u32>::from_bits(dp4a(values, scale << 8 * column, vector.place.bits()));
      for (const Word& word : load_vector(entry + 16 * nibble * entry_words(), vector.words))
        rows.push_back(word);
    }
    return {words_, [&](int i) { return rows[i]; }};
  }

  int words_;
  std::vector<Vector> vectors_;
};

using Matcher = std::function<Words(const Words& step_symbols, int column)>;

// An *edge* is how a row of the table changes over a step: from the top bit down, two bits for each column
// that say whether it falls, and whether it rises.
constexpr int kEdgeBits = 2 * kStepColumns;
constexpr u32 kTopEdge = 0x55555555;  // row 0 counts up

// A lane's rows of the current column, as the rows that are one more, and one less, than the row above.
class Column {
 public:
  Column(KernelBuilder& k, int words) : plus_(k.vars(words, ~0U)), minus_(k.vars(words, 0U)) {}

  // Moves one column to the right. The top two bits of `edge` tell of the row above this lane's, and those of
  // its own last row are shifted into `out`.
  void advance(const Words& match, Word edge, Var<u32>& out) {
    const int words = match.size();
    const Words seed = BitOr{}(match, minus_);

    // A row falls from the left just where the sum carries out of it. So the edge's top bit is the carry into
    // the lowest limb, and doubling `out` takes the carry from the highest.
    const auto between_edges = [&](const Words& rows) {
      return Words(words + 2, [&](int i) { return i == 0 ? edge : i <= words ? rows[i - 1] : Word(out); });
    };
    const Words limbs = add_limbs(between_edges(BitAnd{}(seed, plus_)), between_edges(plus_));
    const Words sum = limbs.slice(1, words);

    // The rows whose cell equals the one diagonally before it, and those that rise from the left.
    const Words level(words, [&](int i) {
      return lop3(sum[i], plus_[i], seed[i], [](u32 s, u32 plus, u32 x) { return (s ^ plus) | x; });
    });
    const Words rises(words, [&](int i) { return either_or_neither(minus_[i], level[i], plus_[i]); });

    for (int i = 0; i < words; ++i) {
      const Word above_falls =
          lop3(sum[i], plus_[i], seed[i], [](u32 s, u32 plus, u32 x) { return s ^ plus ^ (x & plus); });
      const Word above_rises = shf_left(i == 0 ? limbs[0] : rises[i - 1], rises[i], 1);
      plus_[i] = either_or_neither(above_falls, level[i], above_rises);
      minus_[i] = above_rises & level[i];
    }
    out = shf_left(rises[words - 1], limbs[words + 1], 1);
  }

  // The change over the first `rows` of these rows, or over all if there are fewer.
  [[nodiscard]] Val<u32> change(Val<u32> rows) const {
    return Words(plus_.size(),
                 [&](int i) {
                   const Word mask = ~(~0U << (max(rows, i * kWordRows) - i * kWordRows));
                   return popc(plus_[i] & mask) - popc(minus_[i] & mask);
                 })
        .reduce(Sum{});
  }

 private:
  static Word either_or_neither(Word a, Word b, Word c) {
    return lop3(a, b, c, [](u32 x, u32 y, u32 z) { return x | ~(y | z); });
  }

  Tile<Var<u32>> plus_, minus_;
};

// The lanes of a pair, each with its own rows. A lane runs a step behind the one above, which hands it an
// edge.
class Wavefront {
 public:
  Wavefront(KernelBuilder& k, Param<StringPairs> args, MyersLayout layout)
      : k_(k),
        args_(args),
        layout_(layout),
        lane_(k.thread_id().x & (layout.lanes - 1)),
        pair_(
            mad_wide(k.block_id().x, kMyersBlock / layout.lanes, cast<u64>(k.thread_id().x / layout.lanes))),
        exists_(pair_ < args[&StringPairs::batch]),
        pattern_(k, args[&StringPairs::patterns], pair_, exists_, layout.symbol_bytes),
        text_(k, args[&StringPairs::texts], pair_, exists_, layout.symbol_bytes) {}

  // The last column starts at the length of the text, and ends at the distance.
  void write_distance() const {
    Var change = k_.var<u32>(0);
    if (layout_.has_strips) {
      k_.for_(0, pattern_.length(), {.step = layout_.strip_rows(), .unroll = 1}, [&](Val<u32> first_row) {
        change += cross_strip(first_row);
        k_.sync_warp();
      });
    } else {
      change = cross_strip(0U);
    }
    const Val distance = text_.length() + warp_sum(change, {.width = layout_.lanes});
    store_if(exists_ && lane_ == 0, args_[&StringPairs::distance] + pair_, cast<s32>(distance));
  }

 private:
  // Crosses the whole text, and gives the change down this lane's rows of the last column.
  [[nodiscard]] Val<u32> cross_strip(Val<u32> strip_row) const {
    const Val first_row = strip_row + lane_ * (layout_.words * kWordRows);
    const Tile planes(layout_.words, [&](int i) {
      return bit_planes(pattern_.symbols(pattern_.fetch(first_row + i * kWordRows, kWordRows)));
    });
    const Matcher matcher = layout_.has_tables ? Matcher(TableMatcher(k_, planes)) : PlaneMatcher(planes);
    Column column(k_, layout_.words);

    // `first` is the first column of this lane's step. It wraps below 0 until the wavefront arrives.
    const Val lag = lane_ * kStepColumns;
    const Val length = text_.length();
    const Val end = layout_.lanes == 1 ? length : warp_max(length) + (layout_.lanes - 1) * kStepColumns;
    Tile fetched = k_.var(text_.fetch(0 - lag, kStepColumns));
    Var edge = k_.var(edge_above_strip(strip_row, 0U));
    k_.for_(0, end, {.step = kStepColumns, .unroll = 1}, [&](Val<u32> front) {
      const Val first = front - lag;
      const Words symbols = text_.symbols(fetched);
      fetched = text_.fetch_step(first + kStepColumns, fetched);
      const Word next_top = edge_above_strip(strip_row, front + kStepColumns);

      const Val columns = min(length - min(first, length), kStepColumns);
      const Word out =
          step(column, matcher, symbols, layout_.lanes == 1 ? Word(kTopEdge) : Word(edge), columns);
      if (layout_.has_strips) {
        store_if(lane_ == kWarpSize - 1 && columns > 0, stored_edge(strip_row + layout_.strip_rows(), first),
                 cast<u8>(out >> (32 - kEdgeBits)));
      }
      if (layout_.lanes > 1) edge = select(lane_ == 0, next_top, shuffle_up(out, 1));
    });
    return column.change(pattern_.length() - min(first_row, pattern_.length()));
  }

  // Advances by up to `kStepColumns` columns, and gives the edge below. A whole step has no branches, so its
  // columns overlap.
  [[nodiscard]] Word step(Column& column, const Matcher& matcher, const Words& symbols, Word edge,
                          Val<u32> columns) const {
    Var out = k_.var<u32>(0);
    const auto advance = [&](int i) { column.advance(matcher(symbols, i), edge << (2 * i), out); };
    k_.if_(columns == kStepColumns, [&] {
        for (int i = 0; i < kStepColumns; ++i) advance(i);
      }).else_([&] {
      for (int i = 0; i < kStepColumns - 1; ++i) k_.if_(i < columns, [&] { advance(i); });
    });
    return out << (32 - 2 * columns);
  }

  // For lane 0, at the step from column `first`.
  [[nodiscard]] Word edge_above_strip(Val<u32> strip_row, Val<u32> first) const {
    if (!layout_.has_strips) return kTopEdge;
    const Val is_stored = lane_ == 0 && strip_row > 0 && first < text_.length();
    return cast<u32>(load_if(is_stored, stored_edge(strip_row, first), kTopEdge >> (32 - kEdgeBits)))
           << (32 - kEdgeBits);
  }

  // Strips take turns with two arrays, so that none writes what it reads.
  [[nodiscard]] Global<u8> stored_edge(Val<u32> strip_row, Val<u32> first) const {
    const Val steps = (args_[&StringPairs::texts][&Strings::width] + (kStepColumns - 1)) / kStepColumns;
    const Val turn = cast<u64>((strip_row / layout_.strip_rows()) & 1);
    return args_[&StringPairs::edges] + (pair_ * 2 + turn) * steps + first / kStepColumns;
  }

  KernelBuilder& k_;
  Param<StringPairs> args_;
  MyersLayout layout_;
  Val<u32> lane_;  // within the pair
  Val<u64> pair_;
  Val<bool> exists_;
  String pattern_;
  String text_;
};

}  // namespace

absl::StatusOr<Kernel<StringPairs>> build_myers(Target target, MyersLayout layout) {
  const auto myers = [layout](KernelBuilder& k, Param<StringPairs> args) {
    k.block_size(kMyersBlock);
    Wavefront(k, args, layout).write_distance();
  };
  return build("edit_distance_myers", myers, target);
}

}  // namespace ptxkit::kernels

#include "ising/kernels.h"

#include <ptxkit/builders/random.h>
#include <ptxkit/builders/warp.h>

namespace ptxkit::kernels {
namespace {

using Words = Tile<Val<u32>>;

constexpr u32 kPadding = 0x11111111;  // a word of spins of 0
constexpr u32 kAllUp = 0x22222222;
constexpr int kColsPerWord = 2 * kIsingSitesPerWord;

// The quotient and the remainder, for `n` below 2^32 - 1.
std::pair<Val<u32>, Val<u32>> divide(Val<u32> n, Param<IsingGrid::Divisor> divisor) {
  const auto [low, high] = unpack(divisor[&IsingGrid::Divisor::reciprocal]);
  const Val next = n + 1;
  const Val quotient = unpack(mad_wide(next, high, cast<u64>(mul_hi(next, low)))).second;
  return {quotient, n - quotient * divisor[&IsingGrid::Divisor::value]};
}

struct Position {
  Val<u32> thread;  // within the grid
  Val<u32> line;    // the row, counted through all lattices
  Val<u32> lattice;
  Val<u32> row;
  Val<u32> slot;  // the thread, within its row
};

Position locate(Val<u32> thread, Param<IsingGrid> grid) {
  const auto [line, slot] = divide(thread, grid[&IsingGrid::threads_per_row]);
  const auto [lattice, row] = divide(line, grid[&IsingGrid::rows]);
  return {thread, line, lattice, row, slot};
}

// How many sites of a row lie in columns of this parity.
Val<u32> sites_in_row(Val<u32> cols, Val<u32> parity) { return (cols + 1 - parity) >> 1; }

// `word`, with padding after its first `sites`. The count may be negative, or more than a word has.
Val<u32> pad(Val<u32> word, Val<u32> sites) {
  const Val unused = ~0U << 4 * clamp(bit_cast<s32>(sites), 0, kIsingSitesPerWord);
  return lop3(unused, kPadding, word, [](u32 mask, u32 a, u32 b) { return (mask & a) | (~mask & b); });
}

// The 16 columns of spins that a word of each plane covers, as four words of bytes. They move as one vector
// where they are aligned and all within the row, and one by one elsewhere.
template <class Spin>
class SpinRun {
 public:
  SpinRun(Global<Spin> spins, const Position& at, Val<u32> cols)
      : start_(spins + mad_wide(at.line, cols, mul_wide(at.slot, kColsPerWord))),
        length_(cols - min(at.slot * kColsPerWord, cols)) {}

  [[nodiscard]] Words read(KernelBuilder& k) const {
    Tile words = k.vars(4, 0U);
    k.if_(is_vector(), [&] { words = load_vector(start_.template as<u32>(), 4); }).else_([&] {
      for (int i = 0; i < kColsPerWord; ++i) {
        const Val byte = cast<u32>(load_if(i < length_, start_.template as<u8>() + i, 0));
        words[i / 4] |= byte << 8 * (i % 4);
      }
    });
    return words;
  }

  void write(KernelBuilder& k, const Words& words) const {
    k.if_(is_vector(), [&] { store_vector(start_.template as<u32>(), words); }).else_([&] {
      for (int i = 0; i < kColsPerWord; ++i) {
        const Val byte = cast<u8>(words[i / 4] >> 8 * (i % 4));
        store_if(i < length_, start_.template as<u8>() + i, byte);
      }
    });
  }

 private:
  [[nodiscard]] Val<bool> is_vector() const {
    const Val is_aligned = (start_.bits() & 15) == 0;
    return is_aligned && length_ >= kColsPerWord;
  }

  Global<Spin> start_;
  Val<u32> length_;  // to the end of the row
};

// Adds up the neighbours of a thread's sites, which all lie in the other plane.
class Neighbourhood {
 public:
  // `parity` is that of the sites' columns.
  Neighbourhood(IsingStepKernel kernel, Global<const u32> other, Param<IsingGrid> grid, const Position& at,
                Val<u32> parity)
      : kernel_(kernel),
        centre_(other.read_only() + mul_wide(at.thread, kernel.words)),
        rows_(grid[&IsingGrid::rows][&IsingGrid::Divisor::value]),
        cols_(grid[&IsingGrid::cols]),
        slots_(grid[&IsingGrid::threads_per_row][&IsingGrid::Divisor::value]),
        at_(at),
        looks_right_(parity == 1),
        is_at_side_(at.slot == select(looks_right_, slots_ - 1, 0)) {}

  // A nibble for each site: the sum, plus 4.
  [[nodiscard]] Words sums(KernelBuilder& k) const {
    const Words above = adjacent_row(at_.row == 0, -1);
    const Words below = adjacent_row(at_.row + 1 == rows_, 1);
    const Words level = load_words(true, centre_);
    const Words beside = shifted(level);
    Tile<Var<u32>> total(kernel_.words, [&](int w) { return above[w] + below[w] + level[w] + beside[w]; });
    if (kernel_.periodic) k.if_(is_at_side_, [&] { add_far_side(total); });
    return total;
  }

 private:
  [[nodiscard]] Words load_words(Val<bool> exists, Global<const u32> from) const {
    return load_vector_if(exists, from, kernel_.words, kPadding);
  }

  [[nodiscard]] Words adjacent_row(Val<bool> is_at_end, int direction) const {
    const Val rows_on = kernel_.periodic ? select(is_at_end, 1 - rows_, 1) : Val(1U);
    const Val words_on = bit_cast<s32>(slots_) * (direction * kernel_.words);
    const Global from = centre_ + mul_wide(bit_cast<s32>(rows_on), words_on);
    return load_words(kernel_.periodic ? Val(true) : !is_at_end, from);
  }

  // Site `i` has site `i` of the other plane on one side, and on the other `i + 1` or `i - 1`.
  [[nodiscard]] Words shifted(const Words& level) const {
    const int n = kernel_.words;
    const Global next_word = centre_ + select(looks_right_, n, -1);
    const Val outer = load_if(!is_at_side_, next_word, kPadding);
    const Words window(n + 1, [&](int w) {
      return select(looks_right_, w < n ? level[w] : outer, w > 0 ? level[w - 1] : outer);
    });
    const Val bits = select(looks_right_, 4, 28);
    return {n, [&](int w) { return shf_right(window[w], window[w + 1], bits); }};
  }

  // On a torus, the site at the end of a row has met padding in place of the one at the other end.
  void add_far_side(Tile<Var<u32>>& total) const {
    const Val last = (cols_ >> 1) - 1;
    const Val far_site = select(looks_right_, 0, last);
    const Global row = centre_ - at_.slot * kernel_.words;
    const Val<u32> far_word = row[far_site / kIsingSitesPerWord];
    const Val spin = bfe(far_word, far_site % kIsingSitesPerWord * 4, 4) - 1;
    const Val bit = (last - far_site) % (kIsingSitesPerWord * kernel_.words) * 4;
    for (int w = 0; w < kernel_.words; ++w) total[w] += spin << (bit - 32 * w);  // 0 for the other words
  }

  IsingStepKernel kernel_;
  Global<const u32> centre_;
  Val<u32> rows_, cols_, slots_;
  Position at_;
  Val<bool> looks_right_;
  Val<bool> is_at_side_;
};

// Eight new spins. Lanes `s` and `s + 16` of `offsets` have minus the threshold for `s`, so a shuffle looks
// it up with no need to mask the nibble. A draw plus its offset is negative for +1, and that sign is shifted
// into place.
Val<u32> resample(KernelBuilder& k, Val<u32> sums, const Words& draws, Val<u32> offsets) {
  Var signs = k.var(0U);
  for (int i = kIsingSitesPerWord - 1; i >= 0; --i) {
    const Val offset = shuffle(offsets, sums >> 4 * i);
    signs = shf_left((draws[i] >> 1) + offset, signs, 4);
  }
  return (signs >> 2) & kAllUp;
}

}  // namespace

void IsingStepKernel::operator()(KernelBuilder& k, Global<const u32> other, Global<u32> plane,
                                 Param<IsingGrid> grid, Param<IsingStep> step) const {
  k.name_parameters({"other", "plane", "grid", "step"});
  const Val seed = step[&IsingStep::seed];
  const Val number = step[&IsingStep::number];
  const Val offsets = -step[&IsingStep::thresholds][min(k.lane_id() & 15, 8)];

  // Spare lanes repeat the last thread's work, since the others read their offsets.
  const Val thread = k.global_thread_id().x;
  const Position at = locate(min(thread, grid[&IsingGrid::threads] - 1), grid);
  const Val parity = (at.row + number) & 1;
  const Words sums = Neighbourhood(*this, other, grid, at, parity).sums(k);

  const Val first_group = at.slot * (2 * words);
  const Words spins(words, [&](int w) {
    const std::array groups = {philox4x32({first_group + 2 * w, at.row, at.lattice, number}, seed),
                               philox4x32({first_group + (2 * w + 1), at.row, at.lattice, number}, seed)};
    const Words draws(kIsingSitesPerWord, [&](int i) { return groups[i / 4][i % 4]; });
    return resample(k, sums[w], draws, offsets);
  });

  k.return_if(thread != at.thread);
  const Global target = plane + mul_wide(at.thread, words);
  const Val sites_before = 4 * first_group;
  const Val sites = sites_in_row(grid[&IsingGrid::cols], parity) - sites_before;
  k.if_(sites >= kIsingSitesPerWord * words, [&] { store_vector(target, spins); }).else_([&] {
    store_vector(target, Words(words, [&](int w) { return pad(spins[w], sites - kIsingSitesPerWord * w); }));
  });
}

void ising_pack_kernel(KernelBuilder& k, Global<const s8> spins, Global<u32> second, Param<IsingGrid> grid) {
  k.name_parameters({"spins", "second", "grid"});
  const Val thread = k.global_thread_id().x;
  k.return_if(thread >= grid[&IsingGrid::threads]);
  const Position at = locate(thread, grid);
  const Val cols = grid[&IsingGrid::cols];
  const Val parity = ~at.row & 1;
  const Words bytes = SpinRun(spins.read_only(), at, cols).read(k);

  // Each word of bytes has two sites of the colour. A product with (1, 0, 16, 0) joins their nibbles.
  Var word = k.var(0U);
  const Val sign_to_nibble = 8 * parity + 6;
  for (int i = 3; i >= 0; --i) {
    const Val nibbles = ~(bytes[i] >> sign_to_nibble) & 0x00020002U;
    word = dp4a(nibbles, 0x00100001U, word << 8);
  }
  const Val sites_before = at.slot * kIsingSitesPerWord;
  second[thread] = pad(word, sites_in_row(cols, parity) - sites_before);
}

void ising_unpack_kernel(KernelBuilder& k, Global<const u32> first, Global<const u32> second,
                         Global<s8> spins, Param<IsingGrid> grid) {
  k.name_parameters({"first", "second", "spins", "grid"});
  const Val thread = k.global_thread_id().x;
  k.return_if(thread >= grid[&IsingGrid::threads]);
  const Position at = locate(thread, grid);
  const Val is_even_row = (at.row & 1) == 0;
  const Val even_cols = load(select(is_even_row, first, second) + thread);
  const Val odd_cols = load(select(is_even_row, second, first) + thread);

  // As selectors, four nibbles pick their spins from the bytes (-1, 0, 1).
  const auto expand = [](Val<u32> word, int half) { return prmt(0x000100ffU, 0, word >> 16 * half); };
  const Tile<Words> halves(2, [&](int half) {
    const Val even = expand(even_cols, half);
    const Val odd = expand(odd_cols, half);
    return Words{prmt(even, odd, 0x5140), prmt(even, odd, 0x7362)};
  });
  const Words bytes = flatten(halves);
  SpinRun(spins, at, grid[&IsingGrid::cols]).write(k, bytes);
}

void IsingSiteKernel::operator()(KernelBuilder& k, Global<s8> spins, Val<u32> rows, Val<u32> cols,
                                 Param<IsingStep> step) const {
  k.name_parameters({"spins", "rows", "cols", "step"});
  const Coordinates at = k.global_thread_id();
  const Val number = step[&IsingStep::number];
  k.return_if(at.y >= rows || at.x >= cols);
  k.return_if(((at.y + at.x + number) & 1) != 0);

  const Global lattice = spins + cast<u64>(at.z) * mul_wide(rows, cols);
  const auto spin_at = [&](Val<u32> row, Val<u32> col) { return lattice + mul_wide(row, cols) + col; };
  const auto wrapped = [&](Val<u32> i, Val<u32> size) {
    return periodic ? select(i == size, 0, min(i, size - 1)) : i;
  };
  Var sum = k.var(0);
  for (const auto& [down, right] : {std::pair{~0U, 0U}, {1U, 0U}, {0U, ~0U}, {0U, 1U}}) {
    const Val row = wrapped(at.y + down, rows);
    const Val col = wrapped(at.x + right, cols);
    const Global neighbour = spin_at(row, col);
    sum += cast<s32>(load_if(row < rows && col < cols, neighbour, 0));
  }

  const PhiloxWords group = philox4x32({at.x >> 3, at.y, at.z, number}, step[&IsingStep::seed]);
  Var draw = k.var(group[0]);
  for (int i = 1; i < 4; ++i) draw = select((at.x >> 1 & 3) == i, group[i], draw);
  const Val threshold = step[&IsingStep::thresholds][clamp(sum + 4, 0, 8)];
  const Val spin = cast<s8>(select((draw >> 1) < threshold, 1, -1));
  store(spin_at(at.y, at.x), spin);
}

}  // namespace ptxkit::kernels

// Tensor cores. A fragment is a small matrix spread over the registers of a warp; its type carries its shape,
// so a product of shapes that don't fit, or that the hardware lacks, does not compile.
//
//   Accumulator<f32> c;
//   const auto a = load_fragment<FragmentA<f16, 16>>([&](Val<u32> m, Val<u32> k) { return as + m * 16 + k;
//   }); const auto b = load_fragment<FragmentB<f16, 16>>([&](Val<u32> n, Val<u32> k) { return bs + n * 16 +
//   k; }); mma(c, a, b); c.for_each([&](Val<u32> m, Val<u32> n, Val<f32> value) { out[m * 8 + n] = value; });
//
// All 32 lanes make each call together.
#pragma once

#include <ptxkit/builders/async.h>
#include <ptxkit/builders/kernel_builder.h>

namespace ptxkit {
namespace detail {

Raws load_matrices(Here here, Address row, int count, bool transposed);
void store_matrices(Here here, Address row, std::span<const Raw> matrices, bool transposed);
void mma(Here here, Type input, int depth, std::span<const Raw> sums, std::span<const Raw> a,
         std::span<const Raw> b);

// A row of a fragment is 16 or 32 bytes.
template <class T, int kDepth>
concept MmaInput =
    OneOf<T, f16, bf16, tf32, s8, u8> && (kDepth * sizeof(T) == 16 || kDepth * sizeof(T) == 32);

template <class T, class Sum>
concept SumsInto =
    (OneOf<T, s8, u8> ? OneOf<Sum, s32> : OneOf<Sum, f32>) || (OneOf<T, f16> && OneOf<Sum, f16x2>);

// `kRows` by `kDepth` elements: the rows of A, or the columns of B.
template <class T, int kRows, int kDepth>
  requires MmaInput<T, kDepth>
class [[nodiscard]] Fragment {
 public:
  using Element = T;
  static constexpr int kRowBlocks = kRows / 8;
  static constexpr int kRegisters = kRowBlocks * kDepth * static_cast<int>(sizeof(T)) / 16;

  // From registers that are already in the layout that the PTX manual gives for `mma`.
  explicit Fragment(const Tile<Val<u32>>& words, Here here = {}) : words_(words) {
    common_tile_size(here, kRegisters, words.size());
  }

  [[nodiscard]] const Tile<Val<u32>>& words() const { return words_; }

 private:
  Tile<Val<u32>> words_;
};

}  // namespace detail

// The 16 x `kDepth` left factor, and the `kDepth` x 8 right one. `kDepth` is 8 or 16 for halves, 4 or 8 for
// `tf32`, and 16 or 32 for bytes. On sm_75 there is only `f16` with a depth of 8.
template <class T, int kDepth>
using FragmentA = detail::Fragment<T, 16, kDepth>;
template <class T, int kDepth>
using FragmentB = detail::Fragment<T, 8, kDepth>;

// The 16 x 8 sums, which start at zero: `s32` for bytes and `f32` for the rest, or `f16x2` for `f16`.
template <detail::OneOf<f32, s32, f16x2> Sum>
class Accumulator {
 public:
  explicit Accumulator(Here here = {})
      : values_(detail::current_builder().vars(kIsPacked ? 2 : 4, Sum{}, here)) {}

  // With g = lane / 4 and c = 2 * (lane % 4), these are at (g, c), (g, c + 1), (g + 8, c) and (g + 8, c + 1).
  [[nodiscard]] Tile<Var<Sum>>& values() { return values_; }
  [[nodiscard]] const Tile<Var<Sum>>& values() const { return values_; }

  // Calls `visit(row, column, value)` for each value of this lane. An `f16x2` also covers the next column.
  template <std::invocable<Val<u32>, Val<u32>, Val<Sum>> Visit>
  void for_each(Visit&& visit, Here here = {}) const {
    const Val lane = detail::current_builder().lane_id();
    const int per_row = values_.size() / 2;
    for (int i = 0; i < values_.size(); ++i) {
      const auto [row, column] = [&] {
        const CallSite site(here);
        const Val<u32> m = (lane >> 2) + i / per_row * 8;
        return std::pair{m, (lane & 3) * 2 + i % per_row};
      }();
      visit(row, column, Val<Sum>(values_[i], here));
    }
  }

 private:
  static constexpr bool kIsPacked = std::same_as<Sum, f16x2>;
  Tile<Var<Sum>> values_;
};

// `sums += a * b`.
template <class Sum, detail::SumsInto<Sum> T, int kDepth>
void mma(Accumulator<Sum>& sums, const FragmentA<T, kDepth>& a, const FragmentB<T, kDepth>& b,
         Here here = {}) {
  using detail::raws_of;
  detail::mma(here, kTypeOf<T>, kDepth, raws_of(sums.values()), raws_of(a.words()), raws_of(b.words()));
}

enum class Transpose : u8 { no, yes };

// `ldmatrix`: loads 1, 2 or 4 matrices of 8 rows of 16 bytes, into one register each. Lane `8 * i + r` points
// to row `r` of matrix `i`, aligned to 16. Transposing treats them as 8 x 8 elements of 16 bits.
template <detail::PointerInto<detail::Space::shared> P>
Tile<Val<u32>> load_matrices(const P& row, int count, Transpose transpose = Transpose::no, Here here = {}) {
  return detail::wrap_all<u32>(
      detail::load_matrices(here, detail::Core::address(row), count, transpose == Transpose::yes));
}

// `stmatrix`, the reverse. Needs sm_90.
template <detail::PointerInto<detail::Space::shared> P, detail::ValueOf<u32> V>
  requires detail::Writable<P>
void store_matrices(const P& row, const Tile<V>& matrices, Transpose transpose = Transpose::no,
                    Here here = {}) {
  detail::store_matrices(here, detail::Core::address(row), detail::raws_of(matrices),
                         transpose == Transpose::yes);
}

// Loads a fragment from shared memory. `locate(i, k)` points to the element at depth `k` in row `i` of A or
// column `i` of B, so any padding or swizzle will do that keeps runs of 16 bytes along `k` together and
// aligned. With `Transpose::yes`, which is for halves, the runs lie along `i`.
template <class Fragment, Transpose kTranspose = Transpose::no, std::invocable<Val<u32>, Val<u32>> Locate>
  requires std::same_as<ElementOf<std::invoke_result_t<Locate, Val<u32>, Val<u32>>>, ElementOf<Fragment>> &&
           (kTranspose == Transpose::no || sizeof(ElementOf<Fragment>) == 2)
Fragment load_fragment(Locate&& locate, Here here = {}) {
  const CallSite site(here);
  const Val lane = detail::current_builder().lane_id();
  const Val matrix = (lane >> 3) & (Fragment::kRegisters - 1);
  const Val i = (matrix & (Fragment::kRowBlocks - 1)) * 8;
  const Val k = (matrix >> (Fragment::kRowBlocks - 1)) * (16 / sizeof(ElementOf<Fragment>));
  const Val row = lane & 7;
  const auto pointer = kTranspose == Transpose::yes ? locate(i, k + row) : locate(i + row, k);
  return Fragment(load_matrices(pointer, Fragment::kRegisters, kTranspose));
}

}  // namespace ptxkit

// The arithmetic of one step of a chain, which the resident and the tiled kernels share.
#pragma once

#include <limits>

#include "hmm/kernels.h"

namespace ptxkit::kernels {

inline constexpr f32 kImpossible = -std::numeric_limits<f32>::infinity();

// Peaks and tops are at least this, so that subtracting one from `kImpossible` makes no NaN.
inline constexpr f32 kLowestPeak = std::numeric_limits<f32>::lowest();

// An integer in the order of the floats, for `redux` and atomics.
inline Val<u32> peak_key(Val<f32> x) {
  return bit_cast<u32>(x) ^ (bit_cast<u32>(bit_cast<s32>(x) >> 31) | 0x80000000U);
}

// The inverse, at least `kLowestPeak`.
inline Val<f32> peak_of_key(Val<u32> key) {
  return max(bit_cast<f32>(key ^ (bit_cast<u32>(~bit_cast<s32>(key) >> 31) | 0x80000000U)), kLowestPeak);
}

// 0 for a sequence past the end of the batch.
inline Val<u32> length_of(Param<ChainArgs> args, Val<u32> sequence) {
  const Global lengths = args[&ChainArgs::lengths];
  const Val steps = bit_cast<s32>(args[&ChainArgs::steps]);
  const Val exists = sequence < args[&ChainArgs::batch];
  const Val given = load_if(exists && lengths.bits() != 0, lengths + sequence, select(exists, steps, 0));
  return bit_cast<u32>(clamp(given, 0, steps));
}

// A `ColumnSummary` in registers.
struct Column {
  Val<f32> top;
  Val<u32> first;
  Val<u32> end;
};

// The transitions into one state, which may be padding: then none is possible.
class Transitions {
 public:
  Transitions(Param<ChainArgs> args, int states, Val<u32> to)
      : states_(states), exists_(to < states), column_(args[&ChainArgs::log_trans].read_only() + to) {}

  Val<f32> from(Val<u32> i) const {
    return load_if(exists_ && i < states_, column_ + i * states_, kImpossible);
  }

  // Of those from `begin`, `begin + stride` and so on.
  [[nodiscard]] Column summarize(Val<u32> begin, int stride) const {
    KernelBuilder& k = begin.builder();
    Var top = k.var(kLowestPeak);
    Var first = k.var<u32>(states_);
    Var end = k.var(0U);
    k.for_(begin, states_, {.step = stride, .unroll = 8}, [&](Val<u32> i) {
      const Val value = from(i);
      const Val is_possible = value != kImpossible;
      top = max(top, value);
      first = select(is_possible, min(first, i), first);
      end = select(is_possible, i + 1, end);
    });
    return {top, first, end};
  }

 private:
  int states_;
  Val<bool> exists_;
  Global<const f32> column_;
};

// A step is a product of a vector of operands and a matrix of weights. For the best path, they are the
// logarithms themselves, and a transition is an addition and a maximum. For the sum, they are probabilities,
// scaled by the peak and by the top of their column, and a transition is one FMA.
class Semiring {
 public:
  explicit Semiring(Paths paths) : is_sum_(paths == Paths::sum) {}

  [[nodiscard]] bool is_sum() const { return is_sum_; }
  [[nodiscard]] f32 zero() const { return is_sum_ ? 0.0f : kImpossible; }

  // An operand or a weight, from a logarithm that is at most `scale`.
  Val<f32> lift(Val<f32> x, Val<f32> scale) const {
    return is_sum_ ? exp_approx(x - scale, Subnormals::flush) : x;
  }

  Val<f32> extend(Val<f32> total, Val<f32> operand, Val<f32> weight) const {
    return is_sum_ ? fma(operand, weight, total) : max_or_nan(total, operand + weight);
  }

  // Merges two totals.
  Val<f32> operator()(Val<f32> a, Val<f32> b) const { return is_sum_ ? a + b : max_or_nan(a, b); }

  // The logarithm of a total of operands, less their peak.
  Val<f32> lower(Val<f32> total, Val<f32> peak) const {
    return is_sum_ ? log_approx(total, Subnormals::flush) : total - peak;
  }

  // The score of reaching a state, less the peak, from its total. A sum that is tiny may have lost its
  // largest terms to underflow, as when only states far behind lead here, and is taken again from the
  // logarithms.
  template <Pointer Scores>
  Val<f32> arrive(Val<f32> total, Val<f32> peak, const Column& column, const Transitions& transitions,
                  const Scores& alpha) const {
    if (!is_sum_) return lower(total, peak);
    KernelBuilder& k = total.builder();
    Var score = k.var(lower(total, peak) + column.top);
    k.if_(total < kSmallestSafeSum && column.first < column.end && peak > kLowestPeak, [&] {
      Var top = k.var(kLowestPeak);
      Var sum = k.var(0.0f);
      k.for_(column.first, column.end, {.step = kTermsAtOnce, .unroll = 1}, [&](Val<u32> first) {
        const Tile terms(kTermsAtOnce, [&](int i) {
          const Val before = load_if(first + i < column.end, alpha + first + i, kImpossible);
          return (before - peak) + transitions.from(first + i);
        });
        const Val new_top = max(top, terms.reduce(Max{}));
        const Val added = terms.map([&](Val<f32> term) { return lift(term, new_top); }).reduce(Sum{});
        sum = fma(sum, lift(top, new_top), added);
        top = new_top;
      });
      score = lower(sum, top) + top;
    });
    return score;
  }

  // The score of a sequence, from the sum of its peaks, and the total and the peak of its last step.
  Val<f32> finish(Val<u32> length, Val<f64> peaks, Val<f32> total, Val<f32> peak) const {
    return select(length == 0, 0.0f, cast<f32>(peaks + cast<f64>(lower(total, peak))));
  }

 private:
  // 2^16 terms that each lose 2^-126 are below the rounding error of this.
  static constexpr f32 kSmallestSafeSum = 0x1p-84F;
  static constexpr int kTermsAtOnce = 4;

  bool is_sum_;
};

}  // namespace ptxkit::kernels

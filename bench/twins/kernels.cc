#include "kernels.h"

#include <limits>

namespace ptxkit::twins {

constexpr int kThreads = 256;

void saxpy(KernelBuilder& k, Val<f32> a, Global<const f32> x, Global<f32> y, Val<u32> n) {
  const Val i = k.global_thread_id().x;
  k.if_(i < n, [&] { y[i] = fma(a, x[i], y[i]); });
}

void block_totals(KernelBuilder& k, Global<const f32> x, Global<f32> totals, Val<u32> n) {
  k.block_size(kThreads);
  const Val i = k.global_thread_id().x;
  const Val total = block_sum(load_if(i < n, x + i, 0.0f));
  k.if_(k.thread_id().x == 0, [&] { totals[k.block_id().x] = total; });
}

void cached_softmax(KernelBuilder& k, Global<const f32> input, Global<f32> output, Val<u32> n) {
  constexpr int kVectors = 8;
  constexpr int kStride = 4 * kThreads;
  k.block_size(kThreads);
  const Val first = 4 * k.thread_id().x;
  const Val start = mul_wide(k.block_id().x, n) + cast<u64>(first);
  const Global x = input + start;
  const Global y = output + start;

  const Tile is_inside(kVectors, [&](int v) { return first + kStride * v < n; });
  const Tile row = flatten(Tile(kVectors, [&](int v) {
    return load_vector_if(is_inside[v], x + kStride * v, 4, -std::numeric_limits<f32>::infinity());
  }));
  const Val top = block_max(row.reduce(Max{}));
  const Tile weights = row.map([&](Val<f32> value) { return exp_approx(value - top); });
  const Val scale = rcp(block_sum(weights.reduce(Sum{})));
  const Tile shares = weights.map([&](Val<f32> weight) { return weight * scale; });
  for (int v = 0; v < kVectors; ++v) store_vector_if(is_inside[v], y + kStride * v, shares.slice(4 * v, 4));
}

PTXKIT_EXPORT(saxpy, saxpy);
PTXKIT_EXPORT(block_totals, block_totals);
PTXKIT_EXPORT(cached_softmax, cached_softmax);

}  // namespace ptxkit::twins

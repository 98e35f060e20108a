// The build compiles this file into a generator, and runs that to make the PTX and "norms.h".
#include <ptxkit/builders.h>

using namespace ptxkit;

// The Euclidean length of each row of a matrix, with a block for each row.
void row_norm(KernelBuilder& k, Global<const f32> x, Global<f32> lengths, Val<u32> cols) {
  constexpr int kThreads = 128;
  k.block_size(kThreads);
  const Global row = x + mul_wide(k.block_id().x, cols);
  Var squares = k.var(0.0f);
  k.for_(k.thread_id().x, cols, {.step = kThreads}, [&](Val<u32> col) {
    const Val<f32> value = row[col];
    squares = fma(value, value, squares);
  });
  const Val total = block_sum(squares);
  k.if_(k.thread_id().x == 0, [&] { lengths[k.block_id().x] = sqrt(total); });
}

PTXKIT_EXPORT(row_norm, row_norm);

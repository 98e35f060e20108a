// Lesson 6, the kernels. The build compiles this file into a generator and runs that, so none of it ends up
// in the program. A mistake that `build` or `ptxas` finds fails the build.
#include <ptxkit/builders.h>

using namespace ptxkit;

// A block for each row. `block_sum` brings its own shared memory and barriers.
template <class T, int kThreads>
void row_sums(KernelBuilder& k, Global<const T> x, Val<u32> cols, Global<T> sums) {
  k.block_size(kThreads);
  const Global row = x + mul_wide(k.block_id().x, cols);
  Var sum = k.var<T>(0);
  k.for_(k.thread_id().x, cols, {.step = kThreads}, [&](Val<u32> j) { sum += row[j]; });
  const Val total = block_sum(sum);
  k.if_(k.thread_id().x == 0, [&] { sums[k.block_id().x] = total; });
}

// Each is built once for each architecture. The sum of integers uses `redux` on the one that has it.
PTXKIT_EXPORT(row_sums_f32, row_sums<f32, 256>);
PTXKIT_EXPORT(row_sums_s32, row_sums<s32, 128>);

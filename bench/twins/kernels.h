// Kernels that each have a twin in CUDA C++: the .cu file of the same name, with the same algorithm.
#pragma once

#include <ptxkit/builders.h>

namespace ptxkit::twins {

void saxpy(KernelBuilder& k, Val<f32> a, Global<const f32> x, Global<f32> y, Val<u32> n);

// The sum of each 256 elements, by a block of that size.
void block_totals(KernelBuilder& k, Global<const f32> x, Global<f32> totals, Val<u32> n);

// A block of 256 threads for each row, which it keeps in registers. `n` is a multiple of 4, up to 8192.
void cached_softmax(KernelBuilder& k, Global<const f32> input, Global<f32> output, Val<u32> n);

}  // namespace ptxkit::twins

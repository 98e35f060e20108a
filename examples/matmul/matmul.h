// C = A B on tensor cores, for row-major matrices of f16, summed in f32. Needs sm_80.
#pragma once

#include <ptxkit/builders.h>

// A block computes kBlockM x kBlockN of C, and takes kBlockK of the inner dimension at a time. The sizes of
// the matrices are positive multiples of these.
inline constexpr int kBlockM = 128;
inline constexpr int kBlockN = 128;
inline constexpr int kBlockK = 64;

// While one slice of A and B is multiplied, the others are on their way to shared memory.
inline constexpr int kStages = 3;
inline constexpr int kStageElements = (kBlockM + kBlockN) * kBlockK;
inline constexpr int kSharedBytes = kStages * kStageElements * sizeof(ptxkit::f16);

// A is m x `depth`, and B is `depth` x `n`. The grid is (n / kBlockN, m / kBlockM).
void matmul(ptxkit::KernelBuilder& k, ptxkit::Global<const ptxkit::f16> a,
            ptxkit::Global<const ptxkit::f16> b, ptxkit::Global<ptxkit::f16> c, ptxkit::Val<ptxkit::u32> n,
            ptxkit::Val<ptxkit::u32> depth);

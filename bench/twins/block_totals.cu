constexpr unsigned kThreads = 256;
constexpr unsigned kWarps = kThreads / 32;

__device__ float warp_sum(float value, int width) {
#pragma unroll
  for (int distance = width / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

extern "C" __global__ void __launch_bounds__(kThreads)
    block_totals(const float* x, float* totals, unsigned n) {
  __shared__ float slots[kWarps];
  const unsigned i = blockIdx.x * kThreads + threadIdx.x;
  const float partial = warp_sum(i < n ? x[i] : 0.0f, 32);
  if (threadIdx.x % 32 == 0) slots[threadIdx.x / 32] = partial;
  __syncthreads();
  const float total = warp_sum(slots[threadIdx.x % kWarps], kWarps);
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

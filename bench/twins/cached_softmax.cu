// It includes no header, which would only cost NVRTC time.
constexpr unsigned kThreads = 256;
constexpr unsigned kWarps = kThreads / 32;
constexpr unsigned kVectors = 8;

template <class Combine>
__device__ float warp_reduce(float value, int width, Combine combine) {
#pragma unroll
  for (int distance = width / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  }
  return value;
}

template <class Combine>
__device__ float block_reduce(float value, Combine combine) {
  __shared__ float slots[kWarps];
  value = warp_reduce(value, 32, combine);
  if (threadIdx.x % 32 == 0) slots[threadIdx.x / 32] = value;
  __syncthreads();
  return warp_reduce(slots[threadIdx.x % kWarps], kWarps, combine);
}

// A balanced tree, as in `Tile::reduce`.
template <int kCount, class Combine>
__device__ float tile_reduce(const float* values, Combine combine) {
  if constexpr (kCount == 1) {
    return values[0];
  } else {
    return combine(tile_reduce<kCount / 2>(values, combine),
                   tile_reduce<kCount / 2>(values + kCount / 2, combine));
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
    cached_softmax(const float* input, float* output, unsigned n) {
  const auto larger = [](float a, float b) { return fmaxf(a, b); };
  const auto plus = [](float a, float b) { return a + b; };
  const unsigned first = 4 * threadIdx.x;
  const size_t start = size_t{blockIdx.x} * n + first;
  const float4* x = reinterpret_cast<const float4*>(input + start);
  float4* y = reinterpret_cast<float4*>(output + start);
  const float lowest = __int_as_float(0xff800000);

  float row[4 * kVectors];
#pragma unroll
  for (unsigned v = 0; v < kVectors; ++v) {
    float4 part = {lowest, lowest, lowest, lowest};
    if (first + 4 * kThreads * v < n) part = x[kThreads * v];
    row[4 * v] = part.x, row[4 * v + 1] = part.y, row[4 * v + 2] = part.z, row[4 * v + 3] = part.w;
  }
  const float top = block_reduce(tile_reduce<4 * kVectors>(row, larger), larger);
#pragma unroll
  for (float& value : row) value = __expf(value - top);
  const float scale = 1.0f / block_reduce(tile_reduce<4 * kVectors>(row, plus), plus);
#pragma unroll
  for (unsigned v = 0; v < kVectors; ++v) {
    const float4 part = {row[4 * v] * scale, row[4 * v + 1] * scale, row[4 * v + 2] * scale,
                         row[4 * v + 3] * scale};
    if (first + 4 * kThreads * v < n) y[kThreads * v] = part;
  }
}

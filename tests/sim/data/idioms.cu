// Kernels as CUDA programmers write them. Each has a `_faulty` twin that lacks one thing.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cuda/atomic>
#include <cuda/barrier>

namespace cg = cooperative_groups;

#define IDIOM(name)                                                                                \
  template <bool kFaulty>                                                                          \
  __device__ __forceinline__ void name##_body(int* data, int* flag, int* fresh);                   \
  extern "C" __global__ void name(int* a, int* b, int* c) { name##_body<false>(a, b, c); }         \
  extern "C" __global__ void name##_faulty(int* a, int* b, int* c) { name##_body<true>(a, b, c); } \
  template <bool kFaulty>                                                                          \
  __device__ __forceinline__ void name##_body(int* data, int* flag, int* fresh)

constexpr int kThreads = 64;

__device__ __forceinline__ int grid_thread() { return blockIdx.x * kThreads + threadIdx.x; }

IDIOM(last_block_done) {
  using Reduce = cub::BlockReduce<int, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ bool is_last;
  const int partial = Reduce(storage).Sum(data[grid_thread()], kThreads - 3);
  if (threadIdx.x == 0) {
    fresh[blockIdx.x] = partial;
    if (!kFaulty) __threadfence();
    is_last = atomicAdd(flag, 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (!is_last) return;
  const int total = Reduce(storage).Sum(threadIdx.x < gridDim.x ? fresh[threadIdx.x] : 0);
  if (threadIdx.x == 0) {
    flag[1] = total;
    flag[0] = 0;
  }
}

// A block publishes its own sum, looks back until it meets an inclusive prefix, and publishes its own.
IDIOM(look_back) {
  if (threadIdx.x != 0) return;
  const auto state = [&](int block) { return cuda::atomic_ref<int, cuda::thread_scope_device>(flag[block]); };
  const int own = data[blockIdx.x] + 1;
  fresh[2 * blockIdx.x] = own;
  state(blockIdx.x).store(1, cuda::memory_order_release);
  int prefix = own;
  for (int block = blockIdx.x - 1; block >= 0; --block) {
    int seen = 0;
    while (seen == 0) seen = state(block).load(cuda::memory_order_acquire);
    prefix += fresh[2 * block + seen - 1];
    if (seen == 2) break;
  }
  fresh[2 * blockIdx.x + 1] = prefix;
  state(blockIdx.x).store(2, kFaulty ? cuda::memory_order_relaxed : cuda::memory_order_release);
  // So that every schedule reads an inclusive prefix.
  if (blockIdx.x == 0) {
    while (state(1).load(cuda::memory_order_acquire) != 2) {
    }
    data[gridDim.x] = fresh[3];
  }
}

IDIOM(sort_twice) {
  using Sort = cub::BlockRadixSort<int, kThreads, 2>;
  __shared__ typename Sort::TempStorage storage;
  int keys[2] = {data[grid_thread()] - static_cast<int>(threadIdx.x), static_cast<int>(threadIdx.x)};
  Sort(storage).Sort(keys);
  if (!kFaulty) __syncthreads();
  reinterpret_cast<int*>(&storage)[threadIdx.x] = keys[0];
  __syncthreads();
  fresh[grid_thread()] = reinterpret_cast<int*>(&storage)[kThreads - 1 - threadIdx.x] + keys[1];
}

IDIOM(tiles) {
  __shared__ int staged[kThreads];
  const cg::thread_block block = cg::this_thread_block();
  const auto tile = cg::tiled_partition<8>(block);
  cg::memcpy_async(block, staged, data + blockIdx.x * kThreads, cuda::aligned_size_t<4>(sizeof(staged)));
  cg::wait(block);
  staged[threadIdx.x] = cg::reduce(tile, staged[threadIdx.x], cg::plus<int>());
  tile.sync();
  fresh[grid_thread()] = staged[threadIdx.x ^ (kFaulty ? 8 : 7)];
}

// Tiles of several warps keep their barriers in the driver's part of shared memory.
IDIOM(large_tiles) {
  __shared__ int sums[kThreads];
  const auto tile = cg::tiled_partition<kThreads>(cg::this_thread_block());
  sums[threadIdx.x] = data[grid_thread()];
  if (!kFaulty) tile.sync();
  fresh[grid_thread()] = sums[kThreads - 1 - threadIdx.x];
}

IDIOM(split_barrier) {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ int ring[kThreads];
  if (threadIdx.x == 0) init(&barrier, kThreads);
  __syncthreads();
  int value = data[grid_thread()];
#pragma unroll 1
  for (int round = 0; round < 4; ++round) {
    ring[threadIdx.x] = value;
    barrier.arrive_and_wait();
    value += ring[(threadIdx.x + 1) % kThreads];
    if (!kFaulty) barrier.arrive_and_wait();
  }
  fresh[grid_thread()] = value;
}

struct alignas(16) Padded {
  char tag;
  short low;
  int unused;
  int high;
};

__device__ __noinline__ int weigh(Padded item, bool reads_unused) {
  return item.tag + item.low + (reads_unused ? item.unused : item.high);
}

IDIOM(padding) {
  __shared__ Padded items[kThreads];
  Padded& mine = items[threadIdx.x];
  mine.tag = 1;
  mine.low = 2;
  mine.high = data[grid_thread()];
  __syncthreads();
  fresh[grid_thread()] = weigh(items[kThreads - 1 - threadIdx.x], kFaulty);
}

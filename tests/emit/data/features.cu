// Makes nvcc write calls, prototypes, relocations, inlined source lines and a texture fetch.
#include <assert.h>
#include <stdio.h>

struct Item {
  int count;
  double weight;
  char tag[3];
};
struct __attribute__((packed)) Packed {
  char first;
  int* pointer;
};

__device__ int values[4] = {1, 2};
__device__ Packed packed = {1, values + 1};
__managed__ int managed = 3;
extern __shared__ float dynamic[];

__device__ __noinline__ Item up(Item item) {
  ++item.count;
  return item;
}
__device__ __noinline__ Item down(Item item) {
  --item.count;
  return item;
}
__device__ Item (*steps[2])(Item) = {up, down};
__device__ inline int square(int x) { return x * x; }

extern "C" __global__ void __launch_bounds__(256, 2)
    features(Item item, int* out, cudaTextureObject_t texture) {
  printf("%d\n", square(steps[out[0]](item).count));
  assert(out[1] != 0);
  out[2] = *packed.pointer + managed + tex2D<float>(texture, 1.5f, dynamic[2]);
}

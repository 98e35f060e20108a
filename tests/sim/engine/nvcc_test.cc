// CUDA C++ as nvcc compiles it, optimised and for debugging.
#include "snippet.h"
#include "support/toolkit.h"

namespace ptxkit::testing {
namespace {

const char* const kSource = R"cuda(
#include <assert.h>
#include <mma.h>
#include <stdio.h>

struct Shape {
  __device__ virtual unsigned area() const = 0;
};
struct Square : Shape {
  unsigned side;
  __device__ unsigned area() const override { return side * side; }
};
struct Strip : Shape {
  unsigned length;
  __device__ unsigned area() const override { return length; }
};
__device__ __noinline__ unsigned area_of(const Shape* shape) { return shape->area(); }

extern "C" __global__ void shapes(unsigned* out) {
  Square* square = new Square;
  square->side = threadIdx.x;
  Strip strip;
  strip.length = threadIdx.x + 7;
  out[threadIdx.x] = area_of(threadIdx.x % 3 == 0 ? static_cast<Shape*>(square) : &strip);
  delete square;
}

struct Mixed {
  char tag;
  double weight;
  short counts[3];
};
__device__ __noinline__ Mixed grow(Mixed m, int depth) {
  m.counts[depth % 3] += m.tag;
  m.weight *= 2;
  return depth == 0 ? m : grow(m, depth - 1);
}

extern "C" __global__ void structs(unsigned* out) {
  const Mixed m = grow({-2, 1.0, {100, 0, 0}}, threadIdx.x % 8);
  out[threadIdx.x] = static_cast<unsigned>(m.weight) * 1000 + m.counts[0];
}

// Stores the transpose of a 16 x 16 part of a 16 x 24 matrix.
extern "C" __global__ void fragments(unsigned* out) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) int matrix[16 * 24];
  for (int i = threadIdx.x; i < 16 * 24; i += 32) matrix[i] = i;
  __syncwarp();
  fragment<accumulator, 16, 16, 16, int> part;
  load_matrix_sync(part, matrix + 8, 24, mem_row_major);
  store_matrix_sync(reinterpret_cast<int*>(out), part, 16, mem_col_major);
}

extern "C" __global__ void talks(unsigned* out) {
  if (threadIdx.x >= 2) return;
  printf("%d: %-4s|%5.2f|%llx|%c|%*u|%.2s%%\n", -int(threadIdx.x), "ab", 1.5f, 1ULL << 40, 'z', 3, 7U, "xyz");
  __syncwarp(3);
  assert(threadIdx.x != 1);
}
)cuda";

const std::string& ptx_for(bool debugs) {
  static const std::string kPtx[] = {value_of(compile_cuda(kSource, Target{75}, {"-lineinfo"})),
                                     value_of(compile_cuda(kSource, Target{75}, {"-G"}))};
  return kPtx[debugs ? 1 : 0];
}

absl::StatusOr<Words> output_of(const Device& device, bool debugs, const char* kernel, int words) {
  PTXKIT_TRY(function, device.load_ptx(ptx_for(debugs), kernel));
  PTXKIT_TRY(out, device.allocate<u32>(words));
  PTXKIT_RETURN_IF_ERROR(function.launch({.grid = 1, .block = 32}, {out}));
  return out.download();
}

TEST_CASE("nvcc's virtual calls, heap, structs and fragments run") {
  if (!has_tool("nvcc")) return;
  PTXKIT_ON_EACH_DEVICE(device);
  const bool debugs = GENERATE(false, true);
  CHECK(value_of(output_of(device, debugs, "shapes", 32)) ==
        table(32, [](u32 t) { return t % 3 == 0 ? t * t : t + 7; }));
  CHECK(value_of(output_of(device, debugs, "structs", 32)) ==
        table(32, [](u32 t) { return (2000U << t % 8) + 100 - 2 * (t % 8 / 3 + 1); }));
  CHECK(value_of(output_of(device, debugs, "fragments", 256)) ==
        table(256, [](u32 i) { return i % 16 * 24 + 8 + i / 16; }));
}

TEST_CASE("printf formats as C does, and a failed assertion is a trap") {
  if (!has_tool("nvcc")) return;
  std::string printed;
  const Device device =
      value_of(simulator({.sanitize = true, .print = [&](std::string_view text) { printed += text; }}));
  CHECK_THAT(error_of(output_of(device, GENERATE(false, true), "talks", 1)),
             Mentions("error: trap") && Mentions("assertion `threadIdx.x != 1` failed") &&
                 Mentions("thread (1, 0, 0)"));
  CHECK(printed == "0: ab  | 1.50|10000000000|z|  7|xy%\n-1: ab  | 1.50|10000000000|z|  7|xy%\n");
}

}  // namespace
}  // namespace ptxkit::testing

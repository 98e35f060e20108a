// An ordinary CUDA runtime program that turns a colour picture grey. The memory and the stream are its own,
// and only the kernel is ptxkit's. It needs a GPU, but not nvcc.
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include <cuda_runtime_api.h>

#include <ptxkit/builders.h>
#include <ptxkit/runtime.h>

using namespace ptxkit;

namespace {

// A pixel's bytes are red, green, blue and alpha, so its brightness is one dot product.
void to_grey(KernelBuilder& k, Global<const u32> pixels, Global<u8> grey, Val<u32> count) {
  constexpr u32 kWeights = 77 | 150 << 8 | 29 << 16;  // of BT.601, in 256ths
  k.block_size(256);
  const Val i = k.global_thread_id().x;
  k.if_(i < count, [&] { grey[i] = cast<u8>(dp4a(pixels[i], kWeights, 128) >> 8); });
}

// Queues the kernel on the caller's stream, as `to_grey<<<blocks, 256, 0, stream>>>` would.
absl::Status queue_to_grey(const Device& device, cudaStream_t cuda_stream, const u32* pixels, u8* grey,
                           std::size_t count) {
  PTXKIT_TRY(function, device.cached("to_grey", [&] { return build("to_grey", to_grey, device.target()); }));
  PTXKIT_TRY(stream, device.borrow_stream(cuda_stream));
  return function.launch({.grid = ceil_div(count, 256), .stream = stream}, DevicePtr(pixels), DevicePtr(grey),
                         count);
}

[[noreturn]] void fail(const char* message) {
  std::fprintf(stderr, "error: %s\n", message);
  std::exit(1);
}
void check(cudaError_t error) {
  if (error != cudaSuccess) fail(cudaGetErrorString(error));
}
void check(const absl::Status& status) {
  if (!status.ok()) fail(std::string(status.message()).c_str());
}

}  // namespace

int main() {
  constexpr std::size_t kCount = 1000 * 750;
  std::vector<u32> host_pixels(kCount);
  std::mt19937 random(1);
  for (u32& pixel : host_pixels) pixel = random();
  std::vector<u8> host_grey(kCount);

  // Both use the GPU's primary context.
  const absl::StatusOr<Device> device = open_gpu(0);
  check(device.status());
  check(cudaSetDevice(0));

  cudaStream_t stream = nullptr;
  void* pixels = nullptr;
  void* grey = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaMalloc(&pixels, kCount * sizeof(u32)));
  check(cudaMalloc(&grey, kCount));
  check(cudaMemcpyAsync(pixels, host_pixels.data(), kCount * sizeof(u32), cudaMemcpyHostToDevice, stream));
  check(queue_to_grey(*device, stream, static_cast<u32*>(pixels), static_cast<u8*>(grey), kCount));
  check(cudaMemcpyAsync(host_grey.data(), grey, kCount, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  check(cudaFree(grey));
  check(cudaFree(pixels));
  check(cudaStreamDestroy(stream));

  for (std::size_t i = 0; i < kCount; ++i) {
    const auto channel = [&](int index) { return host_pixels[i] >> 8 * index & 0xff; };
    if (host_grey[i] != (77 * channel(0) + 150 * channel(1) + 29 * channel(2) + 128) / 256)
      fail("the CPU gives another grey");
  }
  std::printf("%s: all %zu pixels are right\n", device->name().c_str(), kCount);
}

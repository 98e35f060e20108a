// As much of the CUDA runtime as examples/cuda_runtime calls, on top of the test driver.
#include <cuda.h>
#include <cuda_runtime_api.h>

namespace {

// The two APIs number their errors alike.
cudaError_t to_error(CUresult result) { return static_cast<cudaError_t>(result); }
CUdeviceptr to_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// Keeps a primary context current until the process ends.
struct CurrentContext {
  explicit CurrentContext(int index) : device(index), result(cuInit(0)) {
    if (result == CUDA_SUCCESS) result = cuDevicePrimaryCtxRetain(&context, device);
    if (result == CUDA_SUCCESS) result = cuCtxPushCurrent(context);
  }
  ~CurrentContext() {
    if (result != CUDA_SUCCESS) return;
    cuCtxPopCurrent(&context);
    cuDevicePrimaryCtxRelease(device);
  }

  CUdevice device;
  CUresult result;
  CUcontext context = nullptr;
};

}  // namespace

const char* cudaGetErrorString(cudaError_t error) {
  const char* text = "unknown error";
  cuGetErrorString(static_cast<CUresult>(error), &text);
  return text;
}

cudaError_t cudaSetDevice(int device) {
  static const CurrentContext kCurrent(device);
  return device == kCurrent.device ? to_error(kCurrent.result) : cudaErrorNotSupported;
}

cudaError_t cudaMalloc(void** pointer, size_t size) {
  CUdeviceptr address = 0;
  const CUresult result = cuMemAlloc(&address, size);
  *pointer = reinterpret_cast<void*>(address);
  return to_error(result);
}

cudaError_t cudaFree(void* pointer) { return to_error(cuMemFree(to_address(pointer))); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (kind == cudaMemcpyHostToDevice) return to_error(cuMemcpyHtoDAsync(to_address(to), from, size, stream));
  if (kind == cudaMemcpyDeviceToHost) return to_error(cuMemcpyDtoHAsync(to, to_address(from), size, stream));
  return cudaErrorNotSupported;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return to_error(cuStreamCreate(stream, flags));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return to_error(cuStreamSynchronize(stream)); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return to_error(cuStreamDestroy(stream)); }

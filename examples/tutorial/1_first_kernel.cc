// Lesson 1: write a kernel, read its PTX, and run it.
#include <iostream>
#include <vector>

#include <ptxkit/builders.h>
#include <ptxkit/emit.h>
#include <ptxkit/sim.h>

using namespace ptxkit;

// This function runs once, on the host, and each operation in it adds instructions to the kernel.
// A `Val` stands for a register, and a `Global` for a pointer to device memory.
void saxpy(KernelBuilder& k, Val<f32> a, Global<const f32> x, Global<f32> y, Val<u32> n) {
  const Val i = k.global_thread_id().x;
  k.if_(i < n, [&] { y[i] = fma(a, x[i], y[i]); });
}

// Whatever can fail returns a status. `PTXKIT_TRY` declares a variable with the result, or returns the error.
absl::Status run() {
  PTXKIT_TRY(device, gpu_or_simulator());
  PTXKIT_TRY(kernel, build("saxpy", saxpy, device.target()));
  PTXKIT_TRY(function, device.load(kernel));

  // The launch knows the parameters' types: `2.0`, or a buffer of integers, would not compile.
  PTXKIT_TRY(x, device.upload(std::vector<f32>(1000, 3.0f)));
  PTXKIT_TRY(y, device.upload(std::vector<f32>(1000, 1.0f)));
  PTXKIT_RETURN_IF_ERROR(function.launch({.grid = 4, .block = 256}, 2.0f, x, y, y.size()));
  PTXKIT_TRY(result, y.download());  // waits for the kernel, and reports its faults

  std::cout << emit_ptx(kernel) << "\n2 * 3 + 1 = " << result[0] << " on " << device.name() << "\n";
  if (result != std::vector<f32>(1000, 7.0f)) return absl::InternalError("the result is wrong");
  return absl::OkStatus();
}

int main() {
  const absl::Status status = run();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}

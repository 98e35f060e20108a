// What a kind of device implements. The public handles check every call first, so a back end sees no empty
// range or grid, no launch past a limit and no misuse of a capture. Any thread may call it.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include <ptxkit/runtime/device.h>

namespace ptxkit::detail {

// The kernel to load. Its target runs on the device. All of this is borrowed for the call.
struct Program {
  std::string_view text;    // with no closing NUL
  std::string_view origin;  // the name for messages that cite lines of `text`
  const Signature& signature;
  const Module* parsed = nullptr;  // `parse_ptx(text)`, if the runtime had to do that anyway
};

// A back end derives its loaded kernels from this. They are destroyed before it.
struct LoadedKernel {
  virtual ~LoadedKernel() = default;

  FunctionAttributes attributes;
  CUfunc_st* native_handle = nullptr;
};

struct Launch {
  LoadedKernel& kernel;
  const Signature& signature;
  Dim3 grid;
  Dim3 block;
  std::optional<Dim3> cluster;  // from the launch or from the kernel; it divides `grid`
  std::size_t dynamic_shared_bytes = 0;
  std::span<const void* const> arguments;  // the value of each of `signature.parameters`
};

// A back end's stream, event or graph. Dropping the last copy destroys it, and that is before the back end.
using Handle = std::shared_ptr<void>;

class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual const DeviceProperties& properties() const = 0;
  [[nodiscard]] virtual CUctx_st* native_context() const { return nullptr; }

  // Aligned to 256 bytes. Too little memory is `kResourceExhausted`.
  virtual absl::StatusOr<u64> allocate(std::size_t bytes) = 0;
  virtual void release(u64 address) = 0;

  virtual absl::StatusOr<std::unique_ptr<LoadedKernel>> load(const Program& program) = 0;
  virtual absl::StatusOr<int> resident_blocks_per_sm(LoadedKernel& kernel, const Signature& signature,
                                                     int threads, std::size_t dynamic_shared_bytes) = 0;

  // Each `stream` is what a `Handle` from `create_stream` points to, or else a caller's `CUstream`.
  virtual absl::StatusOr<Handle> create_stream() = 0;
  virtual absl::Status launch(void* stream, const Launch& launch) = 0;
  virtual absl::Status copy(void* stream, u64 to, u64 from, std::size_t bytes) = 0;
  // `size` is 1, 2 or 4, and `to` is aligned to it.
  virtual absl::Status fill(void* stream, u64 to, u32 bits, std::size_t size, std::size_t count) = 0;

  // These wait, and so report a kernel's fault, as `kAborted`.
  virtual absl::Status write(void* stream, u64 to, std::span<const std::byte> from) = 0;
  virtual absl::Status read(void* stream, std::span<std::byte> to, u64 from) = 0;
  virtual absl::Status synchronize_stream(void* stream) = 0;
  virtual absl::Status synchronize_event(void* event) = 0;
  virtual absl::Status synchronize() = 0;

  virtual absl::StatusOr<Handle> record_event(void* stream) = 0;
  virtual absl::Status wait_for_event(void* stream, void* event) = 0;
  virtual absl::StatusOr<f64> seconds_between(void* start, void* stop) = 0;  // of two that have passed

  virtual absl::Status begin_capture(void* stream) = 0;
  virtual absl::StatusOr<Handle> end_capture(void* stream) = 0;
  virtual absl::Status launch_graph(void* stream, void* graph) = 0;
};

absl::StatusOr<Device> make_device(std::unique_ptr<Backend> backend);

// For a back end's own public functions, which then `dynamic_cast` it.
Backend& backend_of(const Device& device);

}  // namespace ptxkit::detail

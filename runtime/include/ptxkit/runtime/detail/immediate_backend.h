// The streams, events and graphs of a device that does each piece of work as soon as it is queued, as the
// simulator does. What derives from this has only memory and kernels left to implement.
#pragma once

#include <functional>
#include <mutex>

#include <ptxkit/runtime/detail/backend.h>

namespace ptxkit::detail {

// Implement `properties`, `load`, which may be called at any time, and the protected functions.
class ImmediateBackend : public Backend {
 public:
  absl::StatusOr<u64> allocate(std::size_t bytes) final;
  void release(u64 address) final;
  absl::StatusOr<int> resident_blocks_per_sm(LoadedKernel& kernel, const Signature& signature, int threads,
                                             std::size_t dynamic_shared_bytes) final;
  absl::StatusOr<Handle> create_stream() final;
  absl::Status launch(void* stream, const Launch& launch) final;
  absl::Status copy(void* stream, u64 to, u64 from, std::size_t bytes) final;
  absl::Status fill(void* stream, u64 to, u32 bits, std::size_t size, std::size_t count) final;
  absl::Status write(void* stream, u64 to, std::span<const std::byte> from) final;
  absl::Status read(void* stream, std::span<std::byte> to, u64 from) final;
  absl::Status synchronize_stream(void* stream) final;
  absl::Status synchronize_event(void* event) final;
  absl::Status synchronize() final;
  absl::StatusOr<Handle> record_event(void* stream) final;
  absl::Status wait_for_event(void* stream, void* event) final;
  absl::StatusOr<f64> seconds_between(void* start, void* stop) final;
  absl::Status begin_capture(void* stream) final;
  absl::StatusOr<Handle> end_capture(void* stream) final;
  absl::Status launch_graph(void* stream, void* graph) final;

 protected:
  // These are called one at a time. A range that is not within one allocation is an error.
  virtual absl::StatusOr<u64> allocate_now(std::size_t bytes) = 0;
  virtual void release_now(u64 address) = 0;
  virtual absl::Status write_now(u64 to, std::span<const std::byte> from) = 0;
  virtual absl::Status read_now(std::span<std::byte> to, u64 from) = 0;
  virtual absl::Status copy_now(u64 to, u64 from, std::size_t bytes) = 0;

  // Runs a kernel to its end. `kAborted` is held back until the host next waits, and the launches until
  // then are skipped, as on a GPU; after that the device works again. Other errors are returned at once.
  virtual absl::Status run_now(const Launch& launch) = 0;

 private:
  // These need `mutex_`.
  absl::Status submit(void* stream, std::function<absl::Status()> work);
  absl::Status run_unless_faulted(const Launch& launch);

  std::mutex mutex_;
  absl::Status fault_;
};

}  // namespace ptxkit::detail

#include <ptxkit/runtime/detail/immediate_backend.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <vector>

namespace ptxkit::detail {
namespace {

using Clock = std::chrono::steady_clock;
using Recording = std::vector<std::function<absl::Status()>>;

struct ImmediateStream {
  std::shared_ptr<Recording> recording;  // while it is being captured
};

ImmediateStream& as_stream(void* stream) { return *static_cast<ImmediateStream*>(stream); }

// A launch with its own copy of the arguments.
class SavedLaunch {
 public:
  explicit SavedLaunch(const Launch& launch) : launch_(launch) {
    values_.reserve(launch.arguments.size());
    for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
      const auto* bytes = static_cast<const std::byte*>(launch.arguments[i]);
      pointers_.push_back(values_.emplace_back(bytes, bytes + launch.signature.parameters[i].size).data());
    }
    launch_.arguments = pointers_;
  }
  SavedLaunch(const SavedLaunch&) = delete;

  [[nodiscard]] const Launch& get() const { return launch_; }

 private:
  Launch launch_;
  std::vector<std::vector<std::byte>> values_;
  std::vector<const void*> pointers_;
};

}  // namespace

absl::StatusOr<u64> ImmediateBackend::allocate(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  return allocate_now(bytes);
}

void ImmediateBackend::release(u64 address) {
  const std::lock_guard lock(mutex_);
  release_now(address);
}

// As far as threads and shared memory decide it on the GPU that the properties describe.
absl::StatusOr<int> ImmediateBackend::resident_blocks_per_sm(LoadedKernel& /*kernel*/,
                                                             const Signature& signature, int threads,
                                                             std::size_t dynamic_shared_bytes) {
  constexpr int kMaxResidentBlocks = 32;
  const DeviceProperties& device = properties();
  const int warps = (threads + kWarpSize - 1) / kWarpSize;
  const int blocks = std::min(kMaxResidentBlocks, device.threads_per_sm / kWarpSize / warps);

  // What no block can ask for is what the GPU sets aside for each.
  const std::size_t reserved = device.shared_bytes_per_sm - device.shared_bytes_per_block;
  const std::size_t shared = signature.static_shared_bytes + dynamic_shared_bytes + reserved;
  return shared == 0 ? blocks : std::min(blocks, static_cast<int>(device.shared_bytes_per_sm / shared));
}

absl::StatusOr<Handle> ImmediateBackend::create_stream() { return std::make_shared<ImmediateStream>(); }

absl::Status ImmediateBackend::submit(void* stream, std::function<absl::Status()> work) {
  Recording* recording = as_stream(stream).recording.get();
  if (recording == nullptr) return work();
  recording->push_back(std::move(work));
  return absl::OkStatus();
}

absl::Status ImmediateBackend::run_unless_faulted(const Launch& launch) {
  if (!fault_.ok()) return absl::OkStatus();
  absl::Status status = run_now(launch);
  if (absl::IsAborted(status)) std::swap(status, fault_);
  return status;
}

absl::Status ImmediateBackend::launch(void* stream, const Launch& launch) {
  const std::lock_guard lock(mutex_);
  return submit(stream, [this, saved = std::make_shared<SavedLaunch>(launch)] {
    return run_unless_faulted(saved->get());
  });
}

absl::Status ImmediateBackend::copy(void* stream, u64 to, u64 from, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  return submit(stream, [=, this] { return copy_now(to, from, bytes); });
}

absl::Status ImmediateBackend::fill(void* stream, u64 to, u32 bits, std::size_t size, std::size_t count) {
  const std::lock_guard lock(mutex_);
  return submit(stream, [=, this] {
    constexpr std::size_t kChunkBytes = 1 << 16;
    const std::size_t bytes = size * count;
    std::vector<std::byte> chunk(std::min(bytes, kChunkBytes));
    for (std::size_t i = 0; i < chunk.size(); i += size) std::memcpy(&chunk[i], &bits, size);
    for (std::size_t done = 0; done < bytes; done += chunk.size()) {
      PTXKIT_RETURN_IF_ERROR(write_now(to + done, {chunk.data(), std::min(chunk.size(), bytes - done)}));
    }
    return absl::OkStatus();
  });
}

absl::Status ImmediateBackend::write(void* /*stream*/, u64 to, std::span<const std::byte> from) {
  PTXKIT_RETURN_IF_ERROR(synchronize());
  const std::lock_guard lock(mutex_);
  return write_now(to, from);
}

absl::Status ImmediateBackend::read(void* /*stream*/, std::span<std::byte> to, u64 from) {
  PTXKIT_RETURN_IF_ERROR(synchronize());
  const std::lock_guard lock(mutex_);
  return read_now(to, from);
}

absl::Status ImmediateBackend::synchronize_stream(void* /*stream*/) { return synchronize(); }

absl::Status ImmediateBackend::synchronize_event(void* /*event*/) { return synchronize(); }

absl::Status ImmediateBackend::synchronize() {
  const std::lock_guard lock(mutex_);
  return std::exchange(fault_, absl::OkStatus());
}

absl::StatusOr<Handle> ImmediateBackend::record_event(void* /*stream*/) {
  return std::make_shared<Clock::time_point>(Clock::now());
}

absl::Status ImmediateBackend::wait_for_event(void* /*stream*/, void* /*event*/) { return absl::OkStatus(); }

absl::StatusOr<f64> ImmediateBackend::seconds_between(void* start, void* stop) {
  const auto time_of = [](void* event) { return *static_cast<Clock::time_point*>(event); };
  return std::chrono::duration<f64>(time_of(stop) - time_of(start)).count();
}

absl::Status ImmediateBackend::begin_capture(void* stream) {
  const std::lock_guard lock(mutex_);
  as_stream(stream).recording = std::make_shared<Recording>();
  return absl::OkStatus();
}

absl::StatusOr<Handle> ImmediateBackend::end_capture(void* stream) {
  const std::lock_guard lock(mutex_);
  return std::exchange(as_stream(stream).recording, nullptr);
}

absl::Status ImmediateBackend::launch_graph(void* /*stream*/, void* graph) {
  const std::lock_guard lock(mutex_);
  for (const auto& work : *static_cast<const Recording*>(graph)) PTXKIT_RETURN_IF_ERROR(work());
  return absl::OkStatus();
}

}  // namespace ptxkit::detail

// What is behind the public handles.
//
// A `Context` is the open back end, and everything shares in owning it. A `DeviceState` adds the cache of
// functions. Functions own only the context, so the cache makes no cycle.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include <ptxkit/runtime/detail/backend.h>

namespace ptxkit::detail {

using Owners = std::vector<std::shared_ptr<const void>>;

// The calls of `Stream::capture` that are under way on a device. While there is none, asking costs one load.
class Captures {
 public:
  absl::Status begin(void* stream);
  Owners end(void* stream);  // returns what the graph must keep

  [[nodiscard]] bool any() const { return count_.load(std::memory_order_relaxed) != 0; }
  [[nodiscard]] bool on_stream(void* stream);
  [[nodiscard]] bool on_this_thread();

  void keep_for_stream(void* stream, const std::shared_ptr<const void>& owner);
  void keep_for_this_thread(const std::shared_ptr<const void>& owner);

 private:
  struct Capture {
    void* stream;
    std::thread::id thread;
    Owners owners;
  };

  std::atomic<std::size_t> count_ = 0;
  std::mutex mutex_;
  std::vector<Capture> captures_;
};

struct Context {
  std::unique_ptr<Backend> backend;
  Handle default_stream;
  Captures captures;

  absl::Status synchronize();
};

struct Allocation {
  Allocation(std::shared_ptr<Context> owner, u64 start, std::size_t bytes)
      : context(std::move(owner)), address(start), size(bytes) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { context->backend->release(address); }

  std::shared_ptr<Context> context;
  u64 address;
  std::size_t size;
};

struct FunctionState {
  std::shared_ptr<Context> context;
  Signature signature;
  std::unique_ptr<LoadedKernel> kernel;
};

struct EventState {
  std::shared_ptr<Context> context;
  Handle event;
};

struct GraphState {
  std::shared_ptr<Context> context;
  Owners owners;
  Handle graph;
};

// Whatever owns one of these owns `device` too.
struct StreamState {
  DeviceState* device = nullptr;
  Context* context = nullptr;
  void* handle = nullptr;
};

class FunctionCache {
 public:
  struct Key {
    const void* tag;
    std::string_view name;
    std::array<u64, CacheKey::kMaxValues> values;
    std::size_t size;

    friend bool operator==(const Key&, const Key&) = default;
    template <class H>
    friend H AbslHashValue(H hash, const Key& key) {  // NOLINT(readability-identifier-naming)
      hash = H::combine_contiguous(std::move(hash), key.name.data(), key.name.size());
      return H::combine_contiguous(std::move(hash), key.values.data(), key.size);
    }
  };

  absl::StatusOr<UntypedFunction> find_or_load(Key key, Callback<absl::StatusOr<UntypedFunction>> load);

 private:
  // Each has its own lock, so that different kernels compile at the same time.
  struct Entry {
    std::string name;  // what its key views
    std::mutex mutex;
    std::optional<UntypedFunction> function;
  };

  Entry& entry_for(Key key);

  std::mutex mutex_;
  absl::flat_hash_map<Key, std::unique_ptr<Entry>> entries_;
};

struct DeviceState : std::enable_shared_from_this<DeviceState> {
  std::shared_ptr<Context> context;
  StreamState default_stream;
  FunctionCache cache;
};

struct RuntimeAccess {
  template <class PublicHandle, class State>
  static PublicHandle make(std::shared_ptr<State> state) {
    return PublicHandle(std::move(state));
  }

  template <class PublicHandle>
  static auto& state(const PublicHandle& handle) {
    return *handle.state_;
  }
};

// The bytes of `count` elements, unless that is negative or absurd. `verb` is for the message.
absl::StatusOr<std::size_t> byte_size(std::string_view verb, Count count, std::size_t element_size);

}  // namespace ptxkit::detail

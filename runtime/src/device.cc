#include <ptxkit/runtime/device.h>

#include <algorithm>

#include <absl/strings/str_join.h>

#include <ptxkit/emit.h>
#include <ptxkit/emit/detail/source_lines.h>
#include <ptxkit/ptxir/detail/text.h>

#include "state.h"

namespace ptxkit {
namespace {

using detail::concat;
using detail::Context;
using detail::RuntimeAccess;

absl::StatusOr<const Signature*> find_kernel(const Module& module, std::string_view name,
                                             std::string_view origin) {
  const std::span<const Signature> kernels = module.kernels();
  if (kernels.empty()) return absl::InvalidArgumentError(concat(origin, " defines no kernel (.entry)"));
  if (name.empty() && kernels.size() == 1) return &kernels.front();
  for (const Signature& kernel : kernels) {
    if (kernel.name == name) return &kernel;
  }
  const std::string names =
      absl::StrJoin(kernels, ", ", [](std::string* out, const Signature& kernel) { *out += kernel.name; });
  if (name.empty())
    return absl::InvalidArgumentError(concat(origin, " has several kernels; name one of ", names));
  return absl::InvalidArgumentError(concat(origin, " has no kernel named '", name, "'; it has ", names));
}

absl::Status cannot_run(std::string_view kernel, std::string_view targets, const DeviceProperties& device) {
  return absl::UnimplementedError(concat(kernel, " is built for ", targets, ", which ", device.name,
                                         " cannot run; build it for ", device.target.name()));
}

absl::StatusOr<UntypedFunction> load_program(const std::shared_ptr<Context>& context, Target target,
                                             const detail::Program& program) {
  const DeviceProperties& device = context->backend->properties();
  if (!target.runs_on(device.sm)) return cannot_run(program.signature.name, target.name(), device);
  PTXKIT_TRY(kernel, context->backend->load(program));
  return RuntimeAccess::make<UntypedFunction>(std::make_shared<const detail::FunctionState>(
      detail::FunctionState{context, program.signature, std::move(kernel)}));
}

// The newest, and of those the one with the most features.
const EmbeddedPtx* best_variant(std::span<const EmbeddedPtx> variants, int gpu_sm) {
  const auto rank = [](Target target) { return std::pair(target.sm, target.features); };
  const EmbeddedPtx* best = nullptr;
  for (const EmbeddedPtx& variant : variants) {
    if (!variant.target.runs_on(gpu_sm)) continue;
    if (best == nullptr || rank(variant.target) > rank(best->target)) best = &variant;
  }
  return best;
}

Stream make_stream(const std::shared_ptr<detail::DeviceState>& device, void* handle, detail::Handle owner) {
  struct Holder {
    std::shared_ptr<detail::DeviceState> device;
    detail::Handle owner;
    detail::StreamState state;
  };
  const auto holder = std::make_shared<Holder>(
      Holder{device, std::move(owner), {device.get(), device->context.get(), handle}});
  return RuntimeAccess::make<Stream>(std::shared_ptr<detail::StreamState>(holder, &holder->state));
}

}  // namespace

const DeviceProperties& Device::properties() const { return state_->context->backend->properties(); }

CUctx_st* Device::native_handle() const { return state_->context->backend->native_context(); }

absl::Status Device::synchronize() const { return state_->context->synchronize(); }

absl::StatusOr<detail::Bytes> Device::allocate_elements(detail::Count count, std::size_t size) const {
  PTXKIT_TRY(bytes, detail::byte_size("allocate", count, size));
  if (bytes == 0) return detail::Bytes();
  const std::shared_ptr<Context>& context = state_->context;
  PTXKIT_TRY(address, context->backend->allocate(bytes));
  auto allocation = std::make_shared<const detail::Allocation>(context, address, bytes);
  if (context->captures.any()) context->captures.keep_for_this_thread(allocation);
  return detail::Bytes(std::move(allocation));
}

absl::StatusOr<UntypedFunction> Device::load_untyped(const Module& module, std::string_view kernel) const {
  PTXKIT_TRY(signature, find_kernel(module, kernel, "the module"));
  std::string text =
      properties().is_simulator ? detail::emit_ptx_with_source_lines(module) : emit_ptx(module);
  return load_program(state_->context, module.target(),
                      {.text = std::move(text), .origin = signature->name + ".ptx", .signature = *signature});
}

absl::StatusOr<UntypedFunction> Device::load_ptx(std::string_view ptx, std::string_view kernel,
                                                 std::string_view origin) const {
  while (ptx.ends_with('\0')) ptx.remove_suffix(1);
  PTXKIT_TRY(module, parse_ptx(ptx, origin));
  PTXKIT_TRY(signature, find_kernel(module, kernel, origin));
  return load_program(state_->context, module.target(),
                      {.text = ptx, .origin = origin, .signature = *signature, .parsed = &module});
}

absl::StatusOr<UntypedFunction> Device::load_embedded(
    std::string_view name, std::span<const EmbeddedPtx> variants,
    std::initializer_list<std::size_t> parameter_sizes) const {
  const EmbeddedPtx* variant = best_variant(variants, properties().sm);
  if (variant == nullptr) {
    const auto append_target = [](std::string* out, const EmbeddedPtx& ptx) { *out += ptx.target.name(); };
    return cannot_run(name, absl::StrJoin(variants, " and ", append_target), properties());
  }
  PTXKIT_TRY(function, load_ptx(variant->text, name, concat(name, ".", variant->target.name(), ".ptx")));

  // A typed launch trusts its types, and a handle can also be written by hand.
  const std::vector<Parameter>& parameters = function.signature().parameters;
  if (!std::equal(parameters.begin(), parameters.end(), parameter_sizes.begin(), parameter_sizes.end(),
                  [](const Parameter& parameter, std::size_t size) { return parameter.size == size; })) {
    return absl::InvalidArgumentError(concat("the parameter types of the handle for ", name,
                                             " do not match its PTX; generate both from the same source"));
  }
  return function;
}

absl::StatusOr<UntypedFunction> Device::find_or_load(
    const CacheKey& key, const void* tag, detail::Callback<absl::StatusOr<UntypedFunction>> load) const {
  return state_->cache.find_or_load({tag, key.name_, key.values_, key.size_}, load);
}

Stream Device::default_stream() const {
  return RuntimeAccess::make<Stream>(std::shared_ptr<detail::StreamState>(state_, &state_->default_stream));
}

absl::StatusOr<Stream> Device::create_stream() const {
  PTXKIT_TRY(stream, state_->context->backend->create_stream());
  return make_stream(state_, stream.get(), stream);
}

absl::StatusOr<Stream> Device::borrow_stream(CUstream_st* stream) const {
  if (native_handle() == nullptr) {
    return absl::InvalidArgumentError(concat(name(), " cannot use a CUDA stream; call create_stream()"));
  }
  return make_stream(state_, stream, nullptr);
}

namespace detail {

absl::StatusOr<Device> make_device(std::unique_ptr<Backend> backend) {
  auto context = std::make_shared<Context>();
  context->backend = std::move(backend);
  PTXKIT_TRY(stream, context->backend->create_stream());
  context->default_stream = std::move(stream);

  auto state = std::make_shared<DeviceState>();
  state->default_stream = {state.get(), context.get(), context->default_stream.get()};
  state->context = std::move(context);
  return RuntimeAccess::make<Device>(std::move(state));
}

Backend& backend_of(const Device& device) { return *RuntimeAccess::state(device).context->backend; }

absl::Status Context::synchronize() {
  if (captures.any()) {
    return absl::InvalidArgumentError(
        "cannot wait for the whole device while one of its streams is being captured; wait, or copy to or "
        "from the host, after capture() returns");
  }
  return backend->synchronize();
}

absl::StatusOr<std::size_t> byte_size(std::string_view verb, Count count, std::size_t element_size) {
  constexpr u64 kMaxBytes = u64{1} << 56;  // more than an address space holds
  if (count.value < 0) {
    return absl::InvalidArgumentError(
        concat("cannot ", verb, " ", count.value, " elements: a negative count"));
  }
  if (static_cast<u64>(count.value) > kMaxBytes / element_size) {
    return absl::ResourceExhaustedError(concat("cannot ", verb, " ", count.value, " elements of ",
                                               element_size, " bytes: no device has that much memory"));
  }
  return static_cast<std::size_t>(count.value) * element_size;
}

u64 Bytes::address() const { return allocation_ ? allocation_->address : 0; }

std::size_t Bytes::size() const { return allocation_ ? allocation_->size : 0; }

absl::Status Bytes::read(std::span<std::byte> to) const {
  if (!allocation_) return absl::OkStatus();
  Context& context = *allocation_->context;
  PTXKIT_RETURN_IF_ERROR(context.synchronize());
  return context.backend->read(context.default_stream.get(), to, address());
}

absl::Status Bytes::write(std::span<const std::byte> from) const {
  if (from.size() != size()) {
    return absl::InvalidArgumentError(concat("cannot upload ", from.size(), " bytes to a buffer of ", size(),
                                             "; to write a part of it, use Stream::upload"));
  }
  if (!allocation_) return absl::OkStatus();
  Context& context = *allocation_->context;
  PTXKIT_RETURN_IF_ERROR(context.synchronize());
  return context.backend->write(context.default_stream.get(), address(), from);
}

FunctionCache::Entry& FunctionCache::entry_for(Key key) {
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end()) return *found->second;
  auto entry = std::make_unique<Entry>();
  entry->name = key.name;
  key.name = entry->name;
  return *entries_.emplace(key, std::move(entry)).first->second;
}

absl::StatusOr<UntypedFunction> FunctionCache::find_or_load(Key key,
                                                            Callback<absl::StatusOr<UntypedFunction>> load) {
  Entry& entry = entry_for(key);
  const std::lock_guard lock(entry.mutex);
  if (!entry.function) {
    PTXKIT_TRY(function, load());
    entry.function = std::move(function);
  }
  return *entry.function;
}

}  // namespace detail
}  // namespace ptxkit

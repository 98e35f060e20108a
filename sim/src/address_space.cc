#include "address_space.h"

#include <ptxkit/ptxir/detail/text.h>

namespace ptxkit::sim {

Bytes allocate_bytes(u64 size, int fill) {
  constexpr u64 kCacheLine = 64;
  Bytes bytes(static_cast<std::byte*>(std::aligned_alloc(kCacheLine, round_up(size + 1, kCacheLine))));
  if (bytes) std::memset(bytes.get(), fill, size);
  return bytes;
}

u64 Layout::add(std::string name, u64 size, u64 alignment, u64 packing) {
  const u64 address = round_up(next_address_, alignment);
  const u64 offset = round_up(next_offset_, packing);
  regions_.push_back({address, size, offset, std::move(name)});
  next_address_ = round_up(address + size + kGap, 1024);
  next_offset_ = offset + size;
  storage_size_ = std::max(storage_size_, round_up(next_offset_, 16));
  return address;
}

const Region* Layout::nearest(u64 address) const {
  const Region* region = find(address + kGap / 2);
  if (region == nullptr) return regions_.empty() ? nullptr : regions_.data();
  const bool is_last = region == &regions_.back();
  return is_last && address > next_address_ + (u64{1} << 20) ? nullptr : region;
}

const Region* Layout::at_offset(u64 offset) const {
  for (const Region& region : regions_) {
    if (offset - region.offset < region.size) return &region;
  }
  return nullptr;
}

absl::StatusOr<Allocation*> GlobalMemory::allocate(u64 size, std::string name) {
  if (size > limit_ - used_ || size > kLargestAllocation) {
    return absl::ResourceExhaustedError(detail::concat(
        "the simulator is out of memory: ", size, " bytes were asked for, and ", limit_ - used_, " of its ",
        limit_, " are free; use smaller arrays, or raise SimulatorOptions::memory_limit"));
  }
  auto allocation = std::make_unique<Allocation>();
  allocation->bytes = allocate_bytes(size);
  if (!allocation->bytes) {
    return absl::ResourceExhaustedError(detail::concat("the host is out of memory: it refused the simulator ",
                                                       size, " bytes; use smaller arrays"));
  }
  if (spare_windows_.empty()) add_windows(1024);
  const u64 window = spare_windows_.front();
  spare_windows_.pop_front();
  windows_used_ = std::max(windows_used_, window);
  used_ += size;

  allocation->data = allocation->bytes.get();
  allocation->size = size;
  allocation->address = (window << kWindowBits) + kLargestAllocation;
  allocation->name = std::move(name);
  if (instrument_ != nullptr) instrument_->allocate(*allocation);
  windows_[window] = std::move(allocation);
  return windows_[window].get();
}

std::unique_ptr<Allocation> GlobalMemory::release(u64 address) {
  const Allocation* allocation = find(address);
  if (allocation == nullptr || allocation->address != address) return nullptr;
  used_ -= allocation->size;
  spare_windows_.push_back(static_cast<u32>(address >> kWindowBits));
  return std::move(windows_[address >> kWindowBits]);
}

void GlobalMemory::reserve_windows() {
  constexpr std::size_t kWanted = std::size_t{1} << 18;
  if (spare_windows_.size() < kWanted) add_windows(kWanted - spare_windows_.size());
}

bool GlobalMemory::was_freed(u64 address) const {
  const u64 window = address >> kWindowBits;
  return window != 0 && window <= windows_used_ && windows_[window] == nullptr;
}

void GlobalMemory::add_windows(std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) spare_windows_.push_back(static_cast<u32>(windows_.size() + i));
  windows_.resize(windows_.size() + count);
}

}  // namespace ptxkit::sim

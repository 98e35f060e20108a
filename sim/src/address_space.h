// Where things are in the simulated address spaces. Everything that can be addressed has unmapped space on
// both sides, so that an access that strays is noticed, and can be blamed on its nearest neighbour.
#pragma once

#include <cstdlib>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "observer.h"

namespace ptxkit::sim {

// What memory holds before anything writes it: a huge integer or float, and a NaN as a half.
inline constexpr int kPoisonByte = 0x7f;
inline constexpr u32 kPoisonWord = 0x7f7f7f7f;

// A generic address is the window of a 32-bit space plus an address in it, or else a global address.
inline constexpr u64 kSharedWindow = u64{0x10} << 32;
inline constexpr u64 kLocalWindow = u64{0x11} << 32;
inline constexpr u64 kConstantWindow = u64{0x12} << 32;
inline constexpr u64 kParamWindow = u64{0x13} << 32;
inline constexpr u64 kFunctionWindow = u64{0x14} << 32;  // plus an index in `Ir::functions`

// Above these bits, a shared address has the rank of its block in the cluster.
inline constexpr int kSharedAddressBits = 24;

// Shared variables are stored at multiples of this, which keeps each byte in the bank of its address.
inline constexpr u64 kSharedPacking = 128;

constexpr u64 window_of(Space space) {
  switch (space) {
    case Space::shared:
    case Space::shared_cluster: return kSharedWindow;
    case Space::local: return kLocalWindow;
    case Space::constant: return kConstantWindow;
    case Space::param: return kParamWindow;
    default: return 0;
  }
}

constexpr Space space_of(u64 generic_address) {
  switch (generic_address >> 32 << 32) {
    case kSharedWindow: return Space::shared_cluster;
    case kLocalWindow: return Space::local;
    case kConstantWindow: return Space::constant;
    case kParamWindow: return Space::param;
    default: return Space::global;
  }
}

constexpr u64 round_up(u64 value, u64 multiple) { return (value + multiple - 1) / multiple * multiple; }

// Host memory, aligned for any vector.
struct FreeBytes {
  void operator()(std::byte* bytes) const { std::free(bytes); }
};
using Bytes = std::unique_ptr<std::byte[], FreeBytes>;

// Null if the host has no room.
Bytes allocate_bytes(u64 size, int fill = kPoisonByte);

// A variable of a 32-bit space.
struct Region {
  u64 address = 0;
  u64 size = 0;
  u64 offset = 0;    // in storage, which has no gaps
  std::string name;  // "shared variable 'tile'"
};

// The variables of one such space, in the order of their addresses.
class Layout {
 public:
  // Returns the address, which is a multiple of 1024 and of `alignment`. Storage is aligned to `packing`.
  u64 add(std::string name, u64 size, u64 alignment, u64 packing = 16);

  // Lets the variables that follow share the storage from `offset` on.
  void reuse_storage_from(u64 offset) { next_offset_ = offset; }

  // The last variable that starts at or before `address`, or else null.
  [[nodiscard]] const Region* find(u64 address) const {
    constexpr std::size_t kFew = 8;
    auto after = regions_.end();
    if (regions_.size() > kFew) after = std::ranges::upper_bound(regions_, address, {}, &Region::address);
    while (after != regions_.begin()) {
      if ((--after)->address <= address) return &*after;
    }
    return nullptr;
  }

  // Null if all are far from `address`.
  [[nodiscard]] const Region* nearest(u64 address) const;
  [[nodiscard]] const Region* at_offset(u64 offset) const;

  [[nodiscard]] const std::vector<Region>& regions() const { return regions_; }
  [[nodiscard]] u64 next_offset() const { return next_offset_; }
  [[nodiscard]] u64 storage_size() const { return storage_size_; }
  [[nodiscard]] u64 address_span() const { return next_address_; }

 private:
  static constexpr u64 kGap = 4096;

  std::vector<Region> regions_;
  u64 next_address_ = kGap;
  u64 next_offset_ = 0;
  u64 storage_size_ = 0;
};

struct Allocation : Memory {
  u64 address = 0;
  std::string name;  // "global variable 'table'"; empty for a buffer of the host's
  Bytes bytes;
};

// Global memory. Each allocation is in the middle of a window of its own, so the top bits of an address find
// it. A window stays empty long after its allocation is freed.
class GlobalMemory {
 public:
  GlobalMemory(u64 limit, Instrument* instrument) : limit_(limit), instrument_(instrument) {}

  absl::StatusOr<Allocation*> allocate(u64 size, std::string name = {});

  // Null unless an allocation starts at `address`.
  std::unique_ptr<Allocation> release(u64 address);

  // Makes sure that `find` may run while other threads allocate, for as long as `has_spare_window`.
  void reserve_windows();
  [[nodiscard]] bool has_spare_window() const { return !spare_windows_.empty(); }

  // The allocation nearest to `address`, or null.
  [[nodiscard]] Allocation* find(u64 address) const {
    const u64 window = address >> kWindowBits;
    return window < windows_.size() ? windows_[window].get() : nullptr;
  }
  [[nodiscard]] bool was_freed(u64 address) const;

 private:
  static constexpr int kWindowBits = 38;
  static constexpr u64 kLargestAllocation = u64{1} << (kWindowBits - 1);

  void add_windows(std::size_t count);

  u64 limit_;
  u64 used_ = 0;
  Instrument* instrument_;
  std::vector<std::unique_ptr<Allocation>> windows_{1};  // the first holds the other spaces
  std::deque<u32> spare_windows_;
  u64 windows_used_ = 0;
};

}  // namespace ptxkit::sim

// The accesses of one launch to one memory, as far as a later access could race with them.
//
// Each sector of 32 bytes has a list of records, and a record stands for all that neighbouring lanes of one
// instruction did there. A sector that is accessed once costs 32 bytes, and pages are made on first use.
#pragma once

#include <atomic>
#include <mutex>

#include <absl/container/inlined_vector.h>

#include "sanitizer/ordering.h"

namespace ptxkit::sim::sanitizer {

inline constexpr u32 kSectorSize = 32;

// Bit `i` stands for byte `i` of a sector.
using ByteMask = u32;

// Needs `0 < size <= kSectorSize - first`.
constexpr ByteMask byte_range(u32 first, u32 size) { return ~ByteMask{0} >> (kSectorSize - size) << first; }

struct Record {
  static constexpr u8 kNoStride = 0xff;

  ByteMask bytes = 0;
  // With a stride, byte `i` belongs to lane `lanes + (i >> stride_log2)`, modulo 2^32. Without, `lanes` is
  // the mask of those that each accessed all of `bytes`.
  u32 lanes = 0;
  Time time = 0;
  u32 instruction = 0;
  u32 block = 0;
  u8 warp = 0;
  u8 copier = 0;
  u8 stride_log2 = kNoStride;
  bool writes : 1 = false;
  bool is_spare : 1 = false;     // kept only for being the latest of its instruction
  bool is_observed : 1 = false;  // a strong write that a forgotten strong read has seen

  [[nodiscard]] Actor actor() const { return {block, warp, copier}; }
  [[nodiscard]] bool has_stride() const { return stride_log2 != kNoStride; }
  [[nodiscard]] LaneMask lanes_at(int byte) const {
    return has_stride() ? LaneMask{1} << (lanes + (byte >> stride_log2)) : lanes;
  }
};

// Oldest first.
using Records = absl::InlinedVector<Record, 1>;

class History : public Shadow {
 public:
  static constexpr u32 kPageSize = 1024;

  struct Page {
    std::mutex mutex;
    std::array<Records, kPageSize / kSectorSize> sectors;
  };

  explicit History(u64 size) : pages_((size + kPageSize - 1) / kPageSize) {}
  History(const History&) = delete;
  History& operator=(const History&) = delete;
  ~History() override {
    for (const std::atomic<Page*>& page : pages_) delete page.load();
  }

  // The page that holds `offset`. Any host thread may call this.
  Page& page_at(u64 offset) {
    std::atomic<Page*>& slot = pages_[offset / kPageSize];
    Page* page = slot.load(std::memory_order_acquire);
    if (page != nullptr) return *page;
    auto fresh = std::make_unique<Page>();
    return slot.compare_exchange_strong(page, fresh.get()) ? *fresh.release() : *page;
  }

  // The engine makes strong accesses one at a time.
  ReleaseSequences release_sequences;

 private:
  std::vector<std::atomic<Page*>> pages_;
};

}  // namespace ptxkit::sim::sanitizer

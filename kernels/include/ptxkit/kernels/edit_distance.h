// Levenshtein distances of pairs of strings: the fewest insertions, deletions and substitutions that turn one
// into the other.
//
//   PTXKIT_TRY(plan, EditDistancePlan::create(device, {.batch = 100000, .a_width = 24, .b_width = 24}));
//   PTXKIT_RETURN_IF_ERROR(plan.run(stream, a, b, a_lengths, b_lengths, distance, workspace));
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include <ptxkit/kernels/workspace.h>
#include <ptxkit/runtime.h>

namespace ptxkit {

namespace kernels {
class EditDistanceLaunch;
}

// `a` is `[batch, a_width]` and `b` is `[batch, b_width]`, with widths below 2^31. Lengths and distances are
// `[batch]`. A string is the start of its row, and the rest is never read; without lengths, it is the whole
// row.
struct EditDistanceShape {
  s64 batch = 1;
  s64 a_width = 0;
  s64 b_width = 0;
  Type type = Type::u8;  // of the symbols: `u8` or `s32`
};

class EditDistancePlan {
 public:
  static absl::StatusOr<EditDistancePlan> create(const Device& device, const EditDistanceShape& shape);

  [[nodiscard]] std::size_t workspace_bytes() const;

  // Neither allocates nor synchronises. Either lengths may be null; they are clamped to their rows.
  absl::Status run(const Stream& stream, DevicePtr<const u8> a, DevicePtr<const u8> b,
                   DevicePtr<const s32> a_lengths, DevicePtr<const s32> b_lengths, DevicePtr<s32> distance,
                   Workspace workspace) const;
  absl::Status run(const Stream& stream, DevicePtr<const s32> a, DevicePtr<const s32> b,
                   DevicePtr<const s32> a_lengths, DevicePtr<const s32> b_lengths, DevicePtr<s32> distance,
                   Workspace workspace) const;

 private:
  explicit EditDistancePlan(std::shared_ptr<const kernels::EditDistanceLaunch> launch)
      : launch_(std::move(launch)) {}

  std::shared_ptr<const kernels::EditDistanceLaunch> launch_;
};

// Plans, runs and waits.
absl::Status edit_distance(const Stream& stream, const EditDistanceShape& shape, DevicePtr<const u8> a,
                           DevicePtr<const u8> b, DevicePtr<const s32> a_lengths,
                           DevicePtr<const s32> b_lengths, DevicePtr<s32> distance);
absl::Status edit_distance(const Stream& stream, const EditDistanceShape& shape, DevicePtr<const s32> a,
                           DevicePtr<const s32> b, DevicePtr<const s32> a_lengths,
                           DevicePtr<const s32> b_lengths, DevicePtr<s32> distance);

// Either lengths may be empty. One that is out of range is an error.
absl::Status edit_distance_reference(const EditDistanceShape& shape, std::span<const u8> a,
                                     std::span<const u8> b, std::span<const s32> a_lengths,
                                     std::span<const s32> b_lengths, std::span<s32> distance);
absl::Status edit_distance_reference(const EditDistanceShape& shape, std::span<const s32> a,
                                     std::span<const s32> b, std::span<const s32> a_lengths,
                                     std::span<const s32> b_lengths, std::span<s32> distance);

}  // namespace ptxkit

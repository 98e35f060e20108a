// Levenshtein distances of pairs of strings: the fewest insertions, deletions and substitutions that turn one
// into the other.
//
//   PTXKIT_TRY(plan, EditDistancePlan<u8>::create(device, {.batch = 100000, .a_width = 24, .b_width = 24}));
//   PTXKIT_RETURN_IF_ERROR(plan.run(stream, a, b, a_lengths, b_lengths, distance, workspace));
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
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
};

template <class T>
concept EditDistanceSymbol = detail::OneOf<T, u8, s32>;

template <EditDistanceSymbol T = u8>
class EditDistancePlan {
 public:
  [[nodiscard]] static absl::StatusOr<EditDistancePlan> create(const Device& device,
                                                               const EditDistanceShape& shape);

  [[nodiscard]] std::size_t workspace_bytes() const;

  // Neither allocates nor synchronises. Either lengths may be null; they are clamped to their rows.
  absl::Status run(const Stream& stream, DevicePtr<const T> a, DevicePtr<const T> b,
                   DevicePtr<const s32> a_lengths, DevicePtr<const s32> b_lengths, DevicePtr<s32> distance,
                   Workspace workspace) const;

 private:
  explicit EditDistancePlan(std::shared_ptr<const kernels::EditDistanceLaunch> launch)
      : launch_(std::move(launch)) {}

  std::shared_ptr<const kernels::EditDistanceLaunch> launch_;
};

// Plans, runs and waits. For wide symbols, name the type: `edit_distance<s32>(...)`.
template <EditDistanceSymbol T = u8>
absl::Status edit_distance(const Stream& stream, const EditDistanceShape& shape,
                           std::type_identity_t<DevicePtr<const T>> a,
                           std::type_identity_t<DevicePtr<const T>> b, DevicePtr<const s32> a_lengths,
                           DevicePtr<const s32> b_lengths, DevicePtr<s32> distance);

// Either lengths may be empty. One that is out of range is an error.
template <EditDistanceSymbol T = u8>
absl::Status edit_distance_reference(const EditDistanceShape& shape,
                                     std::type_identity_t<std::span<const T>> a,
                                     std::type_identity_t<std::span<const T>> b,
                                     std::span<const s32> a_lengths, std::span<const s32> b_lengths,
                                     std::span<s32> distance);

}  // namespace ptxkit

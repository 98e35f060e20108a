// What is behind `EditDistancePlan`, with the choice of kernel left open for tuning.
#pragma once

#include <vector>

#include "edit_distance/kernels.h"
#include "edit_distance/shapes.h"

namespace ptxkit::kernels {

struct EditDistanceTuning {
  MyersLayout layout;
  bool b_is_pattern = false;
};

// The ways to run a shape that has passed its check, with the one that should be fastest first.
[[nodiscard]] std::vector<EditDistanceTuning> tunings_for(const Device& device,
                                                          const EditDistanceShape& shape, Type symbol);

class EditDistanceLaunch {
 public:
  static absl::StatusOr<EditDistanceLaunch> create(const Device& device, const EditDistanceShape& shape,
                                                   EditDistanceTuning tuning);

  [[nodiscard]] std::size_t workspace_bytes() const;

  template <class Symbol>
  absl::Status run(const Stream& stream, DevicePtr<const Symbol> a, DevicePtr<const Symbol> b,
                   DevicePtr<const s32> a_lengths, DevicePtr<const s32> b_lengths, DevicePtr<s32> distance,
                   Workspace workspace) const {
    return launch(stream, {a.template as<u8>(), a_lengths, static_cast<u64>(shape_.a_width)},
                  {b.template as<u8>(), b_lengths, static_cast<u64>(shape_.b_width)}, distance, workspace);
  }

 private:
  EditDistanceLaunch(const EditDistanceShape& shape, EditDistanceTuning tuning,
                     Function<StringPairs> function)
      : shape_(shape), tuning_(tuning), function_(std::move(function)) {}

  absl::Status launch(const Stream& stream, const Strings& a, const Strings& b, DevicePtr<s32> distance,
                      Workspace workspace) const;

  EditDistanceShape shape_;
  EditDistanceTuning tuning_;
  Function<StringPairs> function_;
};

}  // namespace ptxkit::kernels

#include <algorithm>

#include <ptxkit/kernels/q6k.h>
#include <ptxkit/ptxir/detail/text.h>

#include "common/planning.h"
#include "q6k/kernels.h"

namespace ptxkit {

struct Q6kGemvPlan::Kernels {
  Q6kGemvShape shape;
  Function<DevicePtr<const u8>, DevicePtr<const f32>, DevicePtr<f32>, u64, u32, u32> function;
  int shared_bytes;
  s64 rows_per_block;
};

namespace kernels {
namespace {

constexpr s64 kMaxRows = s64{1} << 35;
constexpr s64 kMaxColumns = s64{1} << 39;

// With fewer rows to a thread block, loading x costs more than they do.
constexpr s64 kLeastRows = 8;

// As few warps as take the strips of a row in as few turns as `most` would.
int warps_for(const Q6kGemvShape& shape, int most) {
  const s64 strips = ceil_div(std::max<s64>(shape.columns, 1), s64{kQ6kStripBlocks} * kQ6kBlockWeights);
  return static_cast<int>(ceil_div(strips, ceil_div(strips, most)));
}

// Shares the rows evenly among whole waves of thread blocks.
s64 share_of_rows(s64 rows, s64 wave_blocks, s64 most) {
  const s64 waves = std::max<s64>(ceil_div(rows, wave_blocks * most), 1);
  return std::max(ceil_div(rows, waves * wave_blocks), kLeastRows);
}

}  // namespace

absl::Status check_q6k_shape(const Q6kGemvShape& shape) {
  PTXKIT_RETURN_IF_ERROR(check_size("rows", shape.rows, kMaxRows));
  PTXKIT_RETURN_IF_ERROR(check_size("columns", shape.columns, kMaxColumns));
  if (shape.columns % kQ6kBlockWeights != 0) {
    return absl::InvalidArgumentError(
        detail::concat("columns is ", shape.columns, ", but must be a multiple of ", kQ6kBlockWeights));
  }
  return checked_product("w", {shape.rows, shape.columns}).status();
}

Q6kLayout Q6kPlanner::choose(Target target, const Q6kGemvShape& shape) {
  return {.warps = warps_for(shape, 8), .stages = target.sm >= 80 ? 4 : 2};
}

std::vector<Q6kLayout> Q6kPlanner::candidates(Target target, const Q6kGemvShape& shape) {
  std::vector<Q6kLayout> layouts;
  for (const int most_rows : {8, 16, 32}) {
    for (const int stages : {2, 3, 4, 6, 8}) {
      if (target.sm >= 80 || stages == 2) layouts.push_back({warps_for(shape, 8), stages, most_rows});
    }
  }
  return layouts;
}

absl::StatusOr<Q6kGemvPlan> Q6kPlanner::create(const Device& device, const Q6kGemvShape& shape,
                                               const Q6kLayout& layout) {
  PTXKIT_RETURN_IF_ERROR(check_q6k_shape(shape));
  PTXKIT_TRY(function, device.cached({"q6k_gemv", layout.warps, layout.stages},
                                     [&] { return build_q6k_gemv(layout, device.target()); }));
  PTXKIT_TRY(resident, function.resident_blocks_per_sm(layout.warps * kWarpSize, layout.shared_bytes()));
  const s64 wave_blocks = s64{std::max(resident, 1)} * device.properties().sm_count;
  return Q6kGemvPlan(std::make_shared<Q6kGemvPlan::Kernels>(Q6kGemvPlan::Kernels{
      shape, function, layout.shared_bytes(), share_of_rows(shape.rows, wave_blocks, layout.most_rows)}));
}

}  // namespace kernels

absl::StatusOr<Q6kGemvPlan> Q6kGemvPlan::create(const Device& device, const Q6kGemvShape& shape) {
  return kernels::Q6kPlanner::create(device, shape, kernels::Q6kPlanner::choose(device.target(), shape));
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): every plan has this member
std::size_t Q6kGemvPlan::workspace_bytes() const { return 0; }

absl::Status Q6kGemvPlan::run(const Stream& stream, DevicePtr<const u8> w, DevicePtr<const f32> x,
                              DevicePtr<f32> y, Workspace /*workspace*/) const {
  const Kernels& plan = *kernels_;
  const auto [rows, columns] = plan.shape;
  PTXKIT_RETURN_IF_ERROR(kernels::check_pointer("w", w, rows * columns));
  PTXKIT_RETURN_IF_ERROR(kernels::check_pointer("x", x, columns));
  PTXKIT_RETURN_IF_ERROR(kernels::check_pointer("y", y, rows));
  return plan.function.launch({.grid = ceil_div(rows, plan.rows_per_block),
                               .shared_bytes = plan.shared_bytes,
                               .stream = stream},
                              w, x, y, rows, columns / kQ6kBlockWeights, plan.rows_per_block);
}

absl::Status q6k_gemv(const Stream& stream, const Q6kGemvShape& shape, DevicePtr<const u8> w,
                      DevicePtr<const f32> x, DevicePtr<f32> y) {
  return kernels::run_once(Q6kGemvPlan::create(stream.device(), shape), stream, w, x, y);
}

}  // namespace ptxkit

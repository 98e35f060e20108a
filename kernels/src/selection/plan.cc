#include "selection/plan.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include <ptxkit/ptxir/detail/text.h>

namespace ptxkit {
namespace kernels {
namespace {

constexpr s64 kMinGroupedRow = 4096;  // below it, a second launch costs more than it saves
constexpr int kMaxBatch = 8;

// The power of two that covers `count`, within limits.
int covering(s64 count, int least, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<u64>(std::clamp<s64>(count, least, most))));
}

// The second kernel reads n / group maxima and k * group members, so it is quickest where these are equal.
int group_for(s64 n, s64 k) {
  if (n < kMinGroupedRow || 4 * k * kMinGroup > n) return 0;
  const f64 balanced = std::sqrt(static_cast<f64>(n) / static_cast<f64>(k));
  return covering(static_cast<s64>(balanced), kMinGroup, 1 << 15);
}

bool warps_fill(const Device& device, s64 rows) { return rows >= s64{4} * device.properties().sm_count; }

RowTeam team_for(const SelectionSteps& steps, SelectionTuning tuning) {
  const s64 items = std::max(steps.first_pass_items(), steps.shape().k * tuning.group);
  return {tuning.threads, covering(items / tuning.threads, 1, kMaxBatch), tuning.group};
}

s64 blocks_for(s64 rows, int threads) {
  return threads > kWarpSize ? rows : ceil_div(rows, kSelectionBlock / threads);
}

absl::Status add_warp_queue(SelectionSteps& steps, const Device& device) {
  const int batch = team_for(steps, {.threads = kWarpSize}).batch;
  return steps.add(
      device.cached({"topk_warp_queue", batch}, [&] { return build_warp_queue(device.target(), batch); }),
      blocks_for(steps.shape().rows, kWarpSize));
}

absl::Status add_global_sort(SelectionSteps& steps, const Device& device) {
  const auto [rows, n, k] = steps.shape();
  steps.reserve_keys();
  PTXKIT_RETURN_IF_ERROR(
      steps.add(device.cached({"topk_sort_runs"}, [&] { return build_sort_runs(device.target()); }),
                rows * ceil_div(k, kMaxSortedKeys)));
  const auto merge = device.cached({"topk_merge_runs"}, [&] { return build_merge_runs(device.target()); });
  for (s64 run = kMaxSortedKeys; run < k; run *= 2) {
    PTXKIT_RETURN_IF_ERROR(steps.add(merge, rows * ceil_div(k, kSelectionBlock), run));
  }
  return absl::OkStatus();
}

absl::Status add_radix_select(SelectionSteps& steps, const Device& device, SelectionTuning tuning) {
  PTXKIT_RETURN_IF_ERROR(steps.add_group_maxima(device, tuning.group));
  const s64 k = steps.shape().k;
  const RowTeam team = team_for(steps, tuning);
  const int capacity = k > kMaxSortedKeys ? 0 : covering(k + k / 2, kWarpSize, kMaxSortedKeys);
  PTXKIT_RETURN_IF_ERROR(
      steps.add(device.cached({"topk_radix_select", team.threads, team.batch, team.group, capacity},
                              [&] { return build_radix_select(device.target(), team, capacity); }),
                steps.shape().rows));
  return capacity > 0 ? absl::OkStatus() : add_global_sort(steps, device);
}

}  // namespace

absl::Status check_shape(const TopkShape& shape) {
  PTXKIT_RETURN_IF_ERROR(check_size("rows", shape.rows));
  PTXKIT_RETURN_IF_ERROR(check_size("n", shape.n, std::numeric_limits<s32>::max()));
  if (shape.k < 0 || shape.k > shape.n) {
    return absl::InvalidArgumentError(
        detail::concat("k is ", shape.k, ", but must be from 0 to ", shape.n, ", the length of a row of x"));
  }
  return checked_product("x", {shape.rows, shape.n}).status();
}

absl::Status check_shape(const ArgmaxShape& shape) {
  if (shape.n == 0)
    return absl::InvalidArgumentError("the rows of x are empty, so they have no largest element");
  return check_shape(TopkShape{shape.rows, shape.n, 1});
}

SelectionTuning default_tuning(const Device& device, const TopkShape& shape) {
  const auto [rows, n, k] = shape;
  const int group = group_for(n, std::max<s64>(k, 1));
  if (k <= kWarpSize && group == 0 && (n <= kWarpSize * kMaxBatch || warps_fill(device, rows))) return {};
  const s64 items = group > 0 ? std::max(n / group, k * group) : n;
  return {covering(std::max(items / (group > 0 ? 2 : 4), k), 64, kMaxRadixThreads), group};
}

SelectionTuning default_tuning(const Device& device, const ArgmaxShape& shape) {
  // Groups beyond a warp's load would leave too few warps for a few rows.
  const int group = std::min(group_for(shape.n, 1), shape.n < (1 << 22) ? 128 : 1024);
  if (group > 0) return {covering(shape.n / group / kMaxBatch, kWarpSize, 512), group};
  return {covering(shape.n / kMaxBatch, 1, warps_fill(device, shape.rows) ? kWarpSize : 512)};
}

absl::Status SelectionSteps::add(absl::StatusOr<Function<Selection>> function, s64 blocks, s64 run) {
  if (function.ok()) steps_.push_back({*std::move(function), blocks, run});
  return function.status();
}

absl::Status SelectionSteps::add_group_maxima(const Device& device, int group) {
  if (group == 0) return absl::OkStatus();
  constexpr int kSectorGroups = 8;  // so that each row's maxima start on a sector of 32 bytes
  groups_ = round_up(ceil_div(shape_.n + kSelectionVector - 1, group), kSectorGroups);
  maxima_ = layout_.add<u32>(shape_.rows * groups_);
  return add(
      device.cached({"group_maxima", group}, [&] { return build_group_maxima(device.target(), group); }),
      shape_.rows * ceil_div(groups_ * group, group_maxima_span(group)));
}

void SelectionSteps::reserve_keys() {
  keys_ = layout_.add<u64>(shape_.rows * shape_.k);
  spare_ = layout_.add<u64>(shape_.rows * shape_.k);
}

absl::Status SelectionSteps::run(const Stream& stream, DevicePtr<const f32> x, DevicePtr<f32> values,
                                 DevicePtr<s32> indices, Workspace workspace) const {
  PTXKIT_RETURN_IF_ERROR(check_pointer("x", x, shape_.rows * shape_.n));
  PTXKIT_RETURN_IF_ERROR(check_pointer("indices", indices, shape_.rows * shape_.k));
  PTXKIT_RETURN_IF_ERROR(check_workspace(workspace, workspace_bytes()));
  Selection arguments{.x = x,
                      .maxima = maxima_.in(workspace),
                      .keys = keys_.in(workspace),
                      .spare = spare_.in(workspace),
                      .values = values,
                      .indices = indices,
                      .rows = static_cast<u64>(shape_.rows),
                      .n = static_cast<u32>(shape_.n),
                      .k = static_cast<u32>(shape_.k),
                      .groups = static_cast<u32>(groups_)};
  for (const Step& step : steps_) {
    arguments.run = static_cast<u32>(step.run);
    PTXKIT_RETURN_IF_ERROR(step.function.launch({.grid = step.blocks, .stream = stream}, arguments));
    if (step.run > 0) std::swap(arguments.keys, arguments.spare);
  }
  return absl::OkStatus();
}

absl::StatusOr<TopkLaunch> TopkLaunch::create(const Device& device, const TopkShape& shape,
                                              SelectionTuning tuning) {
  SelectionSteps steps(shape);
  if (shape.rows > 0 && shape.k > 0) {
    PTXKIT_RETURN_IF_ERROR(tuning.threads == 0 ? add_warp_queue(steps, device)
                                               : add_radix_select(steps, device, tuning));
  }
  return TopkLaunch(std::move(steps));
}

absl::Status TopkLaunch::run(const Stream& stream, DevicePtr<const f32> x, DevicePtr<f32> values,
                             DevicePtr<s32> indices, Workspace workspace) const {
  PTXKIT_RETURN_IF_ERROR(check_pointer("values", values, steps_.shape().rows * steps_.shape().k));
  return steps_.run(stream, x, values, indices, workspace);
}

absl::StatusOr<ArgmaxLaunch> ArgmaxLaunch::create(const Device& device, const ArgmaxShape& shape,
                                                  SelectionTuning tuning) {
  SelectionSteps steps({shape.rows, shape.n, 1});
  PTXKIT_RETURN_IF_ERROR(steps.add_group_maxima(device, tuning.group));
  const RowTeam team = team_for(steps, tuning);
  PTXKIT_RETURN_IF_ERROR(steps.add(device.cached({"argmax", team.threads, team.batch, team.group},
                                                 [&] { return build_argmax(device.target(), team); }),
                                   blocks_for(shape.rows, team.threads)));
  return ArgmaxLaunch(std::move(steps));
}

}  // namespace kernels

absl::StatusOr<TopkPlan> TopkPlan::create(const Device& device, const TopkShape& shape) {
  PTXKIT_RETURN_IF_ERROR(kernels::check_shape(shape));
  PTXKIT_TRY(launch, kernels::TopkLaunch::create(device, shape, kernels::default_tuning(device, shape)));
  return TopkPlan(std::make_shared<const kernels::TopkLaunch>(std::move(launch)));
}

std::size_t TopkPlan::workspace_bytes() const { return launch_->workspace_bytes(); }

absl::Status TopkPlan::run(const Stream& stream, DevicePtr<const f32> x, DevicePtr<f32> values,
                           DevicePtr<s32> indices, Workspace workspace) const {
  return launch_->run(stream, x, values, indices, workspace);
}

absl::Status topk(const Stream& stream, const TopkShape& shape, DevicePtr<const f32> x, DevicePtr<f32> values,
                  DevicePtr<s32> indices) {
  return kernels::run_once(TopkPlan::create(stream.device(), shape), stream, x, values, indices);
}

absl::StatusOr<ArgmaxPlan> ArgmaxPlan::create(const Device& device, const ArgmaxShape& shape) {
  PTXKIT_RETURN_IF_ERROR(kernels::check_shape(shape));
  PTXKIT_TRY(launch, kernels::ArgmaxLaunch::create(device, shape, kernels::default_tuning(device, shape)));
  return ArgmaxPlan(std::make_shared<const kernels::ArgmaxLaunch>(std::move(launch)));
}

std::size_t ArgmaxPlan::workspace_bytes() const { return launch_->workspace_bytes(); }

absl::Status ArgmaxPlan::run(const Stream& stream, DevicePtr<const f32> x, DevicePtr<s32> indices,
                             Workspace workspace) const {
  return launch_->run(stream, x, indices, workspace);
}

absl::Status argmax(const Stream& stream, const ArgmaxShape& shape, DevicePtr<const f32> x,
                    DevicePtr<s32> indices) {
  return kernels::run_once(ArgmaxPlan::create(stream.device(), shape), stream, x, indices);
}

}  // namespace ptxkit

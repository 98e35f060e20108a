#include "common/planning.h"

#include <ptxkit/ptxir/detail/text.h>

namespace ptxkit::kernels {

using detail::concat;

absl::Status check_size(std::string_view name, s64 size, s64 limit) {
  if (size >= 0 && size <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(concat(name, " is ", size, ", but must be from 0 to ", limit));
}

absl::StatusOr<s64> checked_product(std::string_view what, std::span<const s64> factors) {
  s64 product = 1;
  bool is_empty = false;
  for (const s64 factor : factors) {
    if (factor < 0) return absl::InvalidArgumentError(concat(what, " has the negative size ", factor));
    if (factor > kMaxSize / product) {
      return absl::InvalidArgumentError(concat(what, " is too large: the limit is 2^52"));
    }
    is_empty = is_empty || factor == 0;
    if (factor > 0) product *= factor;
  }
  return is_empty ? 0 : product;
}

absl::Status check_address(std::string_view name, u64 address, std::size_t alignment, s64 count) {
  if (count == 0) return absl::OkStatus();
  if (address == 0)
    return absl::InvalidArgumentError(concat(name, " is null, but must point to device memory"));
  if (address % alignment == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      concat(name, " is at 0x", absl::Hex(address), ", but must be aligned to ", alignment, " bytes"));
}

absl::Status check_count(std::string_view name, std::size_t size, s64 count) {
  if (std::cmp_equal(size, count)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      concat(name, " has ", size, " elements, but the shape calls for ", count));
}

absl::Status check_workspace(Workspace workspace, std::size_t bytes) {
  return check_address("the workspace", workspace.address(), kWorkspaceAlignment, static_cast<s64>(bytes));
}

}  // namespace ptxkit::kernels

// Every family's operations and kernels.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "registry/operation.h"

namespace ptxkit::registry {

[[nodiscard]] std::span<const Operation> operations();
[[nodiscard]] std::span<const NamedKernel> named_kernels();

// The error for an unknown name suggests the nearest.
absl::StatusOr<const Operation*> find_operation(std::string_view name);
absl::StatusOr<const NamedKernel*> find_kernel(std::string_view name);

// "there is no <kind> 'name'; did you mean 'x'?", or with all the choices if none is near.
absl::Status unknown_name(std::string_view kind, std::string_view name,
                          const std::vector<std::string>& choices);

}  // namespace ptxkit::registry

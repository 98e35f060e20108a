// Scratch memory for one run of a plan. The caller owns it, so that running allocates nothing.
//
//   PTXKIT_TRY(scratch, device.allocate<std::byte>(plan.workspace_bytes()));
//   PTXKIT_RETURN_IF_ERROR(plan.run(stream, x, y, scratch));
#pragma once

#include <cstddef>

#include <ptxkit/ptxir/signature.h>

namespace ptxkit {

// At least the plan's `workspace_bytes()`, aligned to `kWorkspaceAlignment`, with any contents. It may be
// null when the plan needs none. Runs that can overlap need a workspace each.
using Workspace = DevicePtr<std::byte>;

inline constexpr std::size_t kWorkspaceAlignment = 16;

}  // namespace ptxkit

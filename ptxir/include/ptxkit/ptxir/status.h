// Errors are values. Every call that can fail returns an `absl::Status` or an `absl::StatusOr`, whose
// message names the cause and the cure, and whose code says who is at fault:
//
//   kFailedPrecondition   the kernel or the PTX is invalid
//   kUnimplemented        the PTX is valid, but this device cannot run it
//   kAborted              the kernel faulted while it ran
//   any other             the call: a wrong argument, too little memory, no driver
//
//   PTXKIT_TRY(kernel, build("saxpy", saxpy, target));  // declares `kernel`, or returns the error
//   PTXKIT_RETURN_IF_ERROR(device.synchronize());
#pragma once

#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

// Declares `name` with the value of a `StatusOr`, or returns its error from the enclosing function.
#define PTXKIT_TRY(name, ...)                                                \
  auto ptxkit_try_##name = (__VA_ARGS__);                                    \
  if (!ptxkit_try_##name.ok()) return std::move(ptxkit_try_##name).status(); \
  auto name = *std::move(ptxkit_try_##name) /* NOLINT(bugprone-macro-parentheses): a declaration */

// Returns a `Status` from the enclosing function, unless it is OK.
#define PTXKIT_RETURN_IF_ERROR(...)                                                            \
  do {                                                                                         \
    if (absl::Status ptxkit_status = (__VA_ARGS__); !ptxkit_status.ok()) return ptxkit_status; \
  } while (false)

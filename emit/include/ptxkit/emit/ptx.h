// Modules to PTX text, and back. Printing, parsing and printing again changes nothing.
//
//   std::string ptx = emit_ptx(kernel);
//   PTXKIT_TRY(module, parse_ptx(text, "saxpy.ptx"));
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <ptxkit/ptxir/module.h>
#include <ptxkit/ptxir/status.h>

namespace ptxkit {

// The longest text that `parse_ptx` reads.
inline constexpr std::size_t kMaxPtxBytes = std::size_t{1} << 30;

// Pure ASCII, and the same on every run and in every locale.
[[nodiscard]] std::string emit_ptx(const Module& module);

// Reads and verifies anyone's PTX, in time linear in its length. Lines may end in CRLF, and the text in NUL.
// An error has the code `kFailedPrecondition`, and reads "origin:line:column: error: ...".
[[nodiscard]] absl::StatusOr<Module> parse_ptx(std::string_view text, std::string_view origin = "<ptx>");

}  // namespace ptxkit

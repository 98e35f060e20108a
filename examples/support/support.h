// What the examples share on the host: reading a user's text file, and ending with a status.
#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include <ptxkit/ptxir/status.h>

// The lines of a text file or a pipe, without a byte order mark and without their ends: LF, CRLF or CR.
absl::StatusOr<std::vector<std::string>> read_lines(const std::string& path);

// Prints an error. As for the command, the result is 2 if the call or an input is at fault, and otherwise 1.
inline int exit_code(const absl::Status& status) {
  if (status.ok()) return 0;
  std::fprintf(stderr, "error: %s\n", std::string(status.message()).c_str());
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

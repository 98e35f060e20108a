// PTX for the simulator, whose findings name C++ lines whether or not the kernel was built with line info.
#pragma once

#include <string>

#include <ptxkit/ptxir/module.h>

namespace ptxkit::detail {

[[nodiscard]] std::string emit_ptx_with_source_lines(const Module& module);

}  // namespace ptxkit::detail

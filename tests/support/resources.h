// Checks what ptxas makes of a kernel. Ask `has_tool("ptxas")` first.
#pragma once

#include <ptxkit/emit.h>

#include "support/catch.h"
#include "support/toolkit.h"

namespace ptxkit::testing {

inline void check_no_spills(const Module& module, Target target) {
  const Assembly assembly = value_of(assemble(emit_ptx(module), target));
  for (const auto& [name, used] : assembly.resources) {
    INFO(name << " for sm_" << target.sm);
    CHECK(used.spill_bytes == 0);
    CHECK(used.stack_bytes == 0);
  }
}

}  // namespace ptxkit::testing

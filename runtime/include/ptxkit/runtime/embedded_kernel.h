// A kernel whose PTX was generated at build time. The headers that `ptxkit_add_kernels()` writes define
// these, and a program that uses them needs no builder.
//
//   #include "my_kernels.h"
//   PTXKIT_TRY(function, device.load(my_kernels::saxpy));
#pragma once

#include <span>
#include <string_view>

#include <ptxkit/ptxir/signature.h>
#include <ptxkit/ptxir/target.h>

namespace ptxkit {

struct EmbeddedPtx {
  Target target;
  std::string_view text;
};

// `Params` are as for `Kernel`. A device loads the newest variant that it can run.
template <class... Params>
struct EmbeddedKernel {
  std::string_view name;
  std::span<const EmbeddedPtx> variants;
};

}  // namespace ptxkit

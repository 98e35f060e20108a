// What a `Module` holds: its IR, and what the verifier derived from it.
#pragma once

#include <vector>

#include <ptxkit/ptxir/detail/ir.h>

namespace ptxkit::detail {

struct VerifiedIr {
  Ir ir;
  std::vector<Signature> kernels;
  std::vector<std::string> notes;
};

// Its shared memory counts the variables that the kernel, or a function that it may call, uses.
Signature signature_of(const Ir& ir, const Function& kernel);

// The size of the block that holds all the parameters, with their padding. Saturates.
u64 parameter_bytes(const Signature& signature);

}  // namespace ptxkit::detail

// What `decode_arithmetic` shares with the handlers that do not go lane by lane.
#pragma once

#include "alu/scalar.h"
#include "arithmetic.h"

namespace ptxkit::sim {

Rounding rounding_of(const detail::Modifiers& modifiers);

// A handler that works on many lanes at once; null unless the form is a common one.
Semantics find_vectorized(const Operation& operation, const Opcode& opcode);

// `mma` and `wmma.mma`.
void multiply_matrices(Registers& registers, const Instruction& instruction, LaneMask mask);

// `movmatrix`.
void transpose_matrix(Registers& registers, const Instruction& instruction, LaneMask mask);

}  // namespace ptxkit::sim

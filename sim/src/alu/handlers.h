// The kinds of handler that `decode_arithmetic` chooses among.
#pragma once

#include "alu/scalar.h"
#include "arithmetic.h"

namespace ptxkit::sim {

Rounding rounding_of(const detail::Modifiers& modifiers);

// The handler that calls scalar.h for each lane; null for video and matrix instructions.
Semantics find_lane_by_lane(const Opcode& opcode);

// A handler that works on many lanes at once; null unless the form is a common one.
Semantics find_vectorized(const Operation& operation, const Opcode& opcode);
Handler find_vectorized_float(const Operation& operation);

// `mma` and `wmma.mma`.
void multiply_matrices(Registers& registers, const Instruction& instruction, LaneMask mask);

// `movmatrix`.
void transpose_matrix(Registers& registers, const Instruction& instruction, LaneMask mask);

}  // namespace ptxkit::sim

// The kernels of the HMM family.
#pragma once

#include <ptxkit/builders.h>

#include "hmm/layout.h"

namespace ptxkit::kernels {

// One step of the forward algorithm, with a thread for each state.
void forward_pass_kernel(KernelBuilder& k, Global<const f32> alpha_prev, Global<f32> alpha_next,
                         Global<const f32> log_a, Global<const f32> log_b_o, Val<u32> n_states);

// One step of Viterbi's. `psi[j]` is the lowest best predecessor of `j`, or -1 if it has none.
void viterbi_step_kernel(KernelBuilder& k, Global<const f32> delta_prev, Global<f32> delta_next,
                         Global<const f32> log_a, Global<const f32> log_b_o, Global<s32> psi,
                         Val<u32> n_states);

using ChainKernel = absl::StatusOr<Kernel<ChainArgs>>;

// Writes `score`, and for the best path `trellis`, with a pitch of the number of states. Any grid will do.
ChainKernel build_resident_chain(Paths paths, TeamLayout layout, Target target);

// The same in three launches: one with a warp for each column of each column tile, one with any grid, and one
// with a block for each sequence.
ChainKernel build_tile_weights(Paths paths, TileLayout layout, Target target);
ChainKernel build_tiled_chain(Paths paths, TileLayout layout, Target target);
ChainKernel build_tiled_score(Paths paths, TileLayout layout, Target target);

// Writes `incoming`, with a block for each of its rows.
ChainKernel build_incoming(int states, Target target);

// Writes `path`, from `score`, `incoming`, and a trellis of this pitch. Any grid will do.
ChainKernel build_backtrace(TeamLayout layout, int pitch, Target target);

}  // namespace ptxkit::kernels

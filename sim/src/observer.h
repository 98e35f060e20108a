// What the sanitizer and the profile see of a run. The engine tells an `Instrument` about the device, and an
// `Observer` about each step of the blocks that one host thread runs. Without them it runs a loop that has
// no such calls.
//
// Blocks, warps and frames are reused, with their shadows; a `begin_` event says that one starts afresh. A
// cluster stays on one host thread, but that thread may switch between clusters while some of them spin.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ptxkit/ptxir/detail/ir.h>
#include <ptxkit/sim/simulator.h>

#include "instruction.h"

namespace ptxkit::sim {

using detail::Space;

class Layout;

// Whatever an observer wants to keep with a part of the machine. The engine only destroys it.
struct Shadow {
  virtual ~Shadow() = default;
};

// One piece of storage:
//   global     an allocation, or a module's variable
//   shared     all of a block's variables; an offset is in the same bank as its address
//   local      all variables of one call, `.param` included, for 32 lanes, one lane after the other
//   constant   a module's `.const` variables; always defined, and never written by a kernel
//   param      a launch's arguments; likewise
struct Memory {
  Space space = Space::global;
  std::byte* data = nullptr;
  u64 size = 0;
  const Layout* layout = nullptr;     // its variables, unless it is global
  std::unique_ptr<Shadow> shadow{};   // of its contents
  std::unique_ptr<Shadow> history{};  // of the accesses to it
};

// A block or cluster barrier, or an `mbarrier`.
struct Barrier {
  std::unique_ptr<Shadow> shadow{};  // null again whenever the barrier starts afresh
};

struct BlockState {
  u64 index = 0;    // in the grid, with x running fastest
  u64 cluster = 0;  // likewise; a launch without clusters has clusters of one block
  u32 rank = 0;     // in its cluster
  Memory shared{Space::shared};
  std::unique_ptr<Shadow> shadow{};
};

// One call of a function, by some lanes of a warp. Arguments and results travel through local memory, as
// loads and stores. Registers that are never live together share a slot.
struct FrameState {
  u32 slot_count = 0;                  // bounds `Operand::slot`
  std::span<const u32> unset_slots{};  // those that the function may read before it writes them
  Memory local{Space::local};
  std::unique_ptr<Shadow> shadow{};
};

struct WarpState : Registers {
  BlockState* block = nullptr;
  FrameState* frame = nullptr;  // of the lanes that are running
  u32 index = 0;                // in its block; lane `i` is thread `32 * index + i`
  LaneMask live = 0;            // threads that exist and have not exited
  bool is_traced = true;        // an observer clears this for as long as it wants no `step`
  std::unique_ptr<Shadow> shadow{};
};

// What some lanes of one instruction do to one `Memory`. It is in bounds and aligned. An instruction whose
// lanes reach several variables makes an access for each, and matrix loads and stores one for each register
// or element. Kernel parameters that are read by name make none: such an `ld` has no source, like a `mov`
// from a special register.
struct Access {
  enum class Kind : u8 {
    load,
    store,
    update,  // `atom` and `red`
  };

  Kind kind = Kind::load;
  Memory* memory = nullptr;
  LaneMask mask = 0;
  LaneMask written = 0;          // of an update: `mask`, less the lanes whose `cas` failed
  int first_in_line = 0;         // of an update: lanes take their turns from this one on, and round
  u32 size = 0;                  // bytes for each lane
  const u64* offsets = nullptr;  // in `memory`, by lane
  bool is_contiguous = false;    // if set, all lanes are active and each starts where the one before ends

  // Each register holds `element_size` bytes of the access in turn, from its byte `first_byte` on.
  std::span<const Operand> loaded{};
  std::span<const Operand> stored{};  // of an update: all its value operands
  u32 element_size = 0;
  u32 first_byte = 0;
  bool is_transposed = false;  // `ldmatrix.trans`, `stmatrix.trans`: the data belongs to other lanes
};

// Lanes that take part in a warp operation from one place in the program.
struct Participant {
  const Instruction* instruction = nullptr;
  FrameState* frame = nullptr;
  LaneMask mask = 0;
};

// One run of a kernel. Its functions may be called from any host thread.
class LaunchState {
 public:
  std::string kernel;
  Dim3 grid;
  Dim3 block;
  Dim3 cluster;
  std::span<const Instruction> code;  // of the kernel and all that it calls; events refer into it
  std::string_view ptx;               // of its module
  u64 shared_bytes = 0;               // of a block, static and dynamic

  [[nodiscard]] virtual CodeLocation locate(const Instruction& instruction) const = 0;

  // `block_index` and `thread_index` are linear.
  [[nodiscard]] virtual Finding::Site site(std::string action, u64 block_index, u32 thread_index,
                                           const Instruction& instruction) const = 0;

  // "byte 16 of shared variable 'tile' (256 bytes)", "byte 0 of the buffer 'out' (512 bytes)".
  [[nodiscard]] virtual std::string describe(const Memory& memory, u64 offset) const = 0;

 protected:
  ~LaunchState() = default;
};

class Observer {
 public:
  virtual ~Observer() = default;

  // All blocks of a cluster begin, with their warps and first frames, before any runs, and end together.
  virtual void begin_block(BlockState& block) = 0;
  virtual void begin_warp(WarpState& warp) = 0;
  virtual void begin_frame(WarpState& warp, FrameState& frame) = 0;
  virtual void end_block(BlockState& block) = 0;

  // Before each instruction, hidden ones included, and once only, even if it then has to wait. `active` are
  // the lanes that have reached it, and `mask` those among them whose guard holds, which may be none. Fences
  // and exits have no other event. The sources of `bra`, `brx.idx` and `call` are only what picks the target.
  virtual void step(WarpState& warp, const Instruction& instruction, LaneMask active, LaneMask mask) = 0;

  // Before the access takes effect. If the launch has several host threads, updates of global memory, and
  // `volatile` or stronger accesses to it, happen together with their event under one lock.
  virtual void access(WarpState& warp, const Instruction& instruction, const Access& access) = 0;

  // An asynchronous copy is issued. `to.size - from.size` bytes are zeros; `from.memory` is null if all are.
  // A bulk copy has one lane; if it reduces, `to` is an update. Returns a ticket for `end_copy`.
  virtual u64 begin_copy(WarpState& warp, const Instruction& instruction, const Access& from,
                         const Access& to) = 0;

  // The copy lands for the lanes in `mask`, once it is waited for. `warp` issued it, and may have exited.
  virtual void end_copy(WarpState& warp, const Instruction& instruction, LaneMask mask, u64 ticket) = 0;

  // `shfl`, `vote`, `match`, `redux`, `elect` or `bar.warp.sync` takes effect, since all its lanes are there.
  // For `shfl`, lane `i` reads `source(0)` of lane `source_lanes[i]`, which may be no participant.
  virtual void exchange(WarpState& warp, std::span<const Participant> participants,
                        const u32* source_lanes) = 0;

  // Lanes arrive at a barrier; its phase completes; lanes that waited learn of the last completed phase.
  // A copy that signals an `mbarrier` arrives as the lane that issued it, right after `end_copy` or `access`.
  // Results of these instructions (`bar.red`, `mbarrier`) have no event but their `step`.
  virtual void arrive(WarpState& warp, const Instruction& instruction, LaneMask mask, Barrier& barrier) = 0;
  virtual void complete(Barrier& barrier) = 0;
  virtual void pass(WarpState& warp, const Instruction& instruction, LaneMask mask, Barrier& barrier) = 0;
};

// Lives as long as its device. Calls never overlap, except that kernels' `malloc` calls `allocate` (under a
// lock) while observers run.
class Instrument {
 public:
  virtual ~Instrument() = default;

  // Global memory. It starts undefined; a module's variables get a `host_write` at once.
  virtual void allocate(Memory& memory) = 0;
  virtual void host_write(Memory& memory, u64 offset, u64 size) = 0;
  virtual void host_copy(Memory& to, u64 to_offset, Memory& from, u64 from_offset, u64 size) = 0;

  // Returns an observer for each host thread that the launch is to use: from 1 to `threads` of them. They
  // stay valid until `end_launch`. Launches never overlap, and each is ordered after all before it.
  virtual std::vector<Observer*> begin_launch(const LaunchState& launch, int threads) = 0;

  // Also after a fault, when blocks may not have ended. Adds what the launch showed to `report`.
  virtual void end_launch(const LaunchState& launch, SimulatorReport& report) = 0;
};

// For `options.sanitize`, `options.profile` or both.
std::unique_ptr<Instrument> make_instrument(const SimulatorOptions& options);

}  // namespace ptxkit::sim

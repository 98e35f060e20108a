// The state of a running kernel: a launch has clusters, of blocks, of warps, whose lanes are on paths.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "program.h"

namespace ptxkit::sim {

struct Block;
struct Cluster;
class Launch;
struct Warp;

struct Frame : FrameState {
  explicit Frame(const Routine& routine);

  const Routine& routine;
  Bytes registers;
  Bytes local_bytes;
  LaneMask lanes = 0;  // that have not returned or exited
  u32 depth = 0;
  u64 local_base = 0;   // the local address from which its variables count
  u64 stack_bytes = 0;  // local memory of each thread, that of the callers included
  Frame* caller = nullptr;
  const Instruction* call = nullptr;
};

// Lanes of a warp that stand together, and are not running.
struct Path {
  enum class State : u8 {
    ready,
    yielded,      // ready again once all else in the cluster has had its turn
    at_exchange,  // waits for the other `members` of a warp operation
    at_barrier,   // waits for the rest of its warp to reach a block barrier
    in_barrier,   // waits for other warps
    at_cluster_barrier,
  };

  const Instruction* next = nullptr;
  Frame* frame = nullptr;
  LaneMask lanes = 0;
  LaneMask members = 0;
  State state = State::ready;

  [[nodiscard]] bool is_waiting() const { return state > State::yielded; }
  [[nodiscard]] const Instruction& waits_at() const { return next[-1]; }
};

// An asynchronous copy that has not landed yet.
struct PendingCopy {
  enum class Groups : u8 { plain, bulk, none };

  const Instruction* instruction = nullptr;
  u64 number = 0;  // counts the warp's copies
  u64 ticket = 0;  // the observer's
  LaneMask lanes = 0;
  Groups groups = Groups::plain;
  u32 size = 0;
  u32 source_size = 0;
  Memory* from = nullptr;
  Memory* to = nullptr;
  Lanes<u64> from_offsets;
  Lanes<u64> to_offsets;
  Lanes<u32> group;
};

struct CopyQueue {
  std::vector<PendingCopy> pending;
  u64 issued = 0;
  std::array<Lanes<u32>, 2> committed{};  // how many plain and bulk groups each lane has
};

// A warp runs the path that is deepest in calls, and earliest in the code. The decoder lays code out so that
// this makes diverged lanes meet again as soon as they can.
struct Warp : WarpState {
  // A loop gives way to others after this many turns, and much sooner if it seems to wait for them.
  static constexpr s32 kFullFuel = 1 << 18;

  Warp(Block& owner, u32 number);

  // Starts the kernel afresh.
  void reset();

  // Runs until no path is ready. False if none was.
  bool run();

  [[nodiscard]] Block& home() const;
  [[nodiscard]] Frame& current_frame() const { return static_cast<Frame&>(*frame); }
  [[nodiscard]] std::span<Path> paths() { return {parked.data(), parked_count}; }
  [[nodiscard]] Registers registers_of(const Frame& other) const {
    return {{other.registers.get(), banks[1]}};
  }

  // Takes the lanes of `path` out of the running ones.
  void park(const Path& path);
  void wait(LaneMask lanes, Path::State state, LaneMask members = 0) {
    park({next, &current_frame(), lanes, members, state});
    reschedule();
  }

  // Has the next path chosen anew after this instruction.
  void reschedule() { stop = first_instruction; }

  // Notes a look at memory that others may change. To see the same thing again is a sign of waiting, and
  // returns false.
  bool poll(const Instruction& instruction, u64 seen);

  // `lanes` have seen something new in global memory. Clusters that spin get to see it too, before these go
  // on.
  void let_spinners_look(LaneMask lanes);

  // Pays for a turn of a loop or a return. True if that was one too many, and the lanes must yield.
  [[nodiscard]] bool burn_fuel() {
    if (--fuel > 0) [[likely]]
      return false;
    refuel();
    return true;
  }
  void refuel();

  // Ends the launch with a finding about one lane.
  void fail(Finding::Kind kind, const Instruction& instruction, int lane, std::string action,
            std::string message);
  [[nodiscard]] Finding::Site site(std::string action, int lane, const Instruction& instruction) const;

  // The running lanes go on while `next < stop`. At `stop`, others wait for them.
  const Instruction* next = nullptr;
  const Instruction* stop = nullptr;
  LaneMask active = 0;
  s32 fuel = kFullFuel;

  Cluster& cluster;
  Launch& launch;
  Observer* observer;
  const Instruction* first_instruction;
  Frame kernel_frame;

  std::size_t parked_count = 0;
  std::array<Path, kWarpSize> parked;
  std::array<u64, 8> recent_polls{};
  bool saw_no_change = false;  // since it last yielded

  LaneMask at_cluster_barrier = 0;    // have arrived in this phase
  LaneMask past_cluster_barrier = 0;  // arrived in a phase that is complete, and have yet to wait
  std::unique_ptr<CopyQueue> copies;  // made on first use
};

struct NamedBarrier : Barrier {
  u32 arrived_warps = 0;  // a bit for each
  u32 waiting_warps = 0;
  u32 arrivals = 0;
  u32 expected_threads = 0;  // 0 for the whole block
  u32 votes = 0;             // of `bar.red`
  u32 voters = 0;
  const Instruction* first_instruction = nullptr;  // and the thread that ran it
  u32 first_thread = 0;
};

struct Mbarrier : Barrier {
  // What happens to the barrier once a warp's copies with numbers from `first` up to `last` have landed.
  struct Signal {
    Warp* warp = nullptr;
    const Instruction* instruction = nullptr;
    LaneMask lanes = 0;
    u64 first = 0;
    u64 last = 0;
    u32 arrivals = 0;
    u32 bytes = 0;
  };

  u32 phase = 0;
  s64 expected = 0;
  s64 pending = 0;
  s64 pending_bytes = 0;
  std::deque<Signal> signals;
};

struct Block : BlockState {
  static constexpr int kBarrierCount = 16;

  Block(Cluster& owner, u32 number);

  Cluster& parent;
  Dim3 id;
  u32 shared_base = 0;  // the rank's part of a shared address
  Bytes shared_bytes;
  std::vector<std::unique_ptr<Warp>> warps;
  u32 live_warps = 0;  // a bit for each
  std::array<NamedBarrier, kBarrierCount> barriers;
  std::map<u64, Mbarrier> mbarriers;  // by offset in `shared`
};

inline Block& Warp::home() const { return static_cast<Block&>(*block); }

// Blocks that run together, on one host thread. Without clusters, each block is one.
struct Cluster {
  enum class Outcome : u8 { finished, yielded, failed };

  Cluster(Launch& owner, Observer* its_observer);

  // Starts the cluster with this linear index afresh.
  void reset(u64 cluster_index);

  // Runs to the end, or until its threads seem to wait for another cluster.
  Outcome run();

  // Whether it yielded because it waits for a change in memory.
  [[nodiscard]] bool is_spinning() const {
    return this_round.has_polled_memory && !this_round.has_computed && !this_round.gives_way;
  }

  // Changes with anything that its threads can see, apart from global memory.
  [[nodiscard]] u64 fingerprint() const;

  // Some places where its threads wait or spin.
  [[nodiscard]] std::vector<Finding::Site> waiting_sites() const;

  void fail(Finding::Kind kind, std::string message, std::vector<Finding::Site> sites);

  Frame& take_frame(const Routine& routine);
  void give_back(Frame& frame);

  Launch& launch;
  Observer* observer;
  u64 index = 0;
  Dim3 id;
  std::vector<std::unique_ptr<Block>> blocks;
  std::vector<Warp*> warps;                       // of all blocks, in the order of their turns
  std::vector<std::vector<Frame*>> spare_frames;  // by routine
  std::vector<std::unique_ptr<Frame>> frames;

  u32 live_threads = 0;
  u32 threads_at_barrier = 0;
  Barrier barrier;

  u64 random = 0;  // 0 without a seed
  u64 clock = 0;
  u64 clock_reads = 0;
  u64 activity = 0;  // counts what may end a wait within the cluster
  u64 idle_rounds = 0;
  struct {
    bool has_computed = false;  // a loop yielded without a sign of waiting
    bool has_polled_memory = false;
    bool has_polled_mbarrier = false;
    bool gives_way = false;
  } this_round;
  bool wrote_global = false;
  bool has_failed = false;
};

// Memory that kernels get from `malloc`. It outlasts launches.
struct Heap {
  std::mutex mutex;
  u64 used = 0;
  std::vector<std::unique_ptr<Allocation>> freed;  // kept until the launch ends, for those who refer to them
  u64 freed_bytes = 0;
};

// What a launch needs of its device.
struct Environment {
  const SimulatorOptions& options;
  GlobalMemory& memory;
  Heap& heap;
  Instrument* instrument = nullptr;
  u64 sm_count = 0;
  u64 warps_per_sm = 0;
};

struct LaunchShape {
  Dim3 grid;
  Dim3 block;
  std::optional<Dim3> cluster;
  u64 dynamic_shared_bytes = 0;
  u64 resident_blocks = 0;  // as many as the GPU would hold at a time
  u64 number = 0;           // counts the device's launches
};

class Launch final : public LaunchState {
 public:
  Launch(const Environment& its_device, const Program& its_program, const LaunchShape& its_shape,
         std::span<const void* const> arguments);

  [[nodiscard]] CodeLocation locate(const Instruction& instruction) const override;
  [[nodiscard]] Finding::Site site(std::string action, u64 block_index, u32 thread_index,
                                   const Instruction& instruction) const override;
  [[nodiscard]] std::string describe(const Memory& memory, u64 offset) const override;

  // "the buffer of parameter 1 'out'".
  [[nodiscard]] std::string name_of(const Allocation& allocation) const;

  // Keeps the fault of the lowest cluster, so that the host's threads have no say in which is reported.
  void record_fault(u64 cluster_index, Finding finding);

  // Held around an access that synchronises through global memory, so that observers learn of such accesses
  // in the order in which they happen.
  [[nodiscard]] std::unique_lock<std::mutex> lock_for(const Memory& memory) {
    if (!has_concurrent_observers || memory.space != Space::global) return {};
    return std::unique_lock(order_mutex);
  }

  const Environment& device;
  const Program& program;
  const LaunchShape shape;
  Dim3 clusters;  // in the grid
  Layout shared;
  Bytes parameter_bytes;
  Memory parameters{Space::param};
  Memory constants{Space::constant};
  std::vector<std::array<Lanes<u32>, 3>> thread_ids;  // by warp

  bool is_concurrent = false;
  bool has_concurrent_observers = false;
  std::mutex order_mutex;
  std::mutex mutex;  // for faults, printing and the widest atomics
  std::atomic<u64> steps = 0;
  std::atomic<u32> spinning_clusters = 0;  // those that wait for a turn, and `is_spinning()`
  std::atomic<bool> has_failed = false;
  std::optional<Finding> fault;
  u64 faulting_cluster = 0;
};

// The point with this linear index.
constexpr Dim3 point_in(Dim3 extent, u64 index) {
  if (extent.y == 1 && extent.z == 1) return {index, 0, 0};
  const auto linear = static_cast<s64>(index);
  return {linear % extent.x, linear / extent.x % extent.y, linear / extent.x / extent.y};
}

// Runs all clusters, and adds what they show to `report`.
void run_launch(Launch& launch, SimulatorReport& report);

}  // namespace ptxkit::sim

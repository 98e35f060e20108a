// Runs the warps of one cluster in turn, and says what they wait for if none can go on.
#include <ptxkit/ptxir/detail/text.h>

#include "handlers/handlers.h"
#include "machine.h"

namespace ptxkit::sim {
namespace {

// A cluster whose threads keep signalling each other still lets others run after this many rounds.
constexpr int kRoundsInATurn = 256;

// Only a timeout can end a wait for an `mbarrier` that nothing signals. It gets this many rounds to do so.
constexpr u64 kRoundsForATimeout = 1 << 16;

u64 mix_bytes(u64 hash, const std::byte* bytes, u64 size) {
  for (u64 offset = 0; offset + sizeof(u64) <= size; offset += sizeof(u64)) {
    hash = mix(hash, *reinterpret_cast<const u64*>(bytes + offset));
  }
  return hash;
}

u64 fingerprint_of(const Path& path) {
  u64 hash =
      mix(reinterpret_cast<std::uintptr_t>(path.next), u64{path.lanes} << 8 | static_cast<u8>(path.state));
  for (const Frame* frame = path.frame; frame != nullptr; frame = frame->caller) {
    hash = mix(hash, reinterpret_cast<std::uintptr_t>(frame->call));
    hash = mix_bytes(hash, frame->registers.get(), frame->routine.register_bytes);
    hash = mix_bytes(hash, frame->local.data, frame->local.size);
  }
  return hash;
}

void shuffle_warps(Cluster& cluster) {
  for (std::size_t count = cluster.warps.size(); count > 1; --count) {
    cluster.random = mix(cluster.random, count) | 1;
    std::swap(cluster.warps[count - 1], cluster.warps[(cluster.random >> 8) % count]);
  }
}

// Until each thread has exited, waits or has yielded.
void run_round(Cluster& cluster) {
  for (bool has_run = true; has_run && cluster.live_threads != 0;) {
    has_run = false;
    if (cluster.random != 0) shuffle_warps(cluster);
    for (Warp* warp : cluster.warps) has_run |= warp->run();
  }
}

bool wake_yielded(Cluster& cluster) {
  bool any = false;
  for (Warp* warp : cluster.warps) {
    for (Path& path : warp->paths()) {
      if (path.state != Path::State::yielded) continue;
      path.state = Path::State::ready;
      any = true;
    }
  }
  return any;
}

std::string lanes_text(LaneMask lanes) { return detail::concat("0x", absl::Hex(lanes, absl::kZeroPad8)); }

// Lanes that wait for others of their own warp are a wrong mask or a divergent barrier, not just a deadlock.
bool fail_if_split(Warp& warp) {
  const auto paths = warp.paths();
  auto stuck = std::ranges::find(paths, Path::State::at_exchange, &Path::state);
  if (stuck == paths.end()) stuck = std::ranges::find(paths, Path::State::at_barrier, &Path::state);
  if (stuck == paths.end()) return false;

  const bool is_exchange = stuck->state == Path::State::at_exchange;
  const LaneMask missing = (is_exchange ? stuck->members : kAllLanes) & warp.live & ~stuck->lanes;
  std::vector<Finding::Site> sites = {warp.site("waits", first_lane(stuck->lanes), stuck->waits_at())};
  for (const Path& path : paths) {
    if ((path.lanes & missing) == 0 || sites.size() == 4) continue;
    sites.push_back(warp.site("waits", first_lane(path.lanes & missing), path.waits_at()));
  }
  warp.cluster.fail(Finding::Kind::barrier,
                    is_exchange ? detail::concat("a warp operation waits for the lanes ", lanes_text(missing),
                                                 " of its member mask ", lanes_text(stuck->members),
                                                 ", which never join it with the same operation and mask")
                                : detail::concat("divergent barrier: the lanes ", lanes_text(missing),
                                                 " of the warp never reach it"),
                    std::move(sites));
  return true;
}

void fail_as_stuck(Cluster& cluster) {
  for (const auto& block : cluster.blocks) {
    for (const auto& warp : block->warps) {
      if (fail_if_split(*warp)) return;
    }
  }
  cluster.fail(Finding::Kind::deadlock,
               "every thread that has not exited waits at a barrier that cannot complete",
               cluster.waiting_sites());
}

void finish(Cluster& cluster) {
  for (Warp* warp : cluster.warps) {
    if (warp->copies) land_all_copies(*warp);
  }
  if (cluster.observer == nullptr) return;
  for (const auto& block : cluster.blocks) cluster.observer->end_block(*block);
}

void reset_block(Block& block) {
  const Cluster& cluster = block.parent;
  const Launch& launch = cluster.launch;
  const Dim3 within = point_in(launch.cluster, block.rank);
  block.id = {cluster.id.x * launch.cluster.x + within.x, cluster.id.y * launch.cluster.y + within.y,
              cluster.id.z * launch.cluster.z + within.z};
  block.index = static_cast<u64>(block.id.x + launch.grid.x * (block.id.y + launch.grid.y * block.id.z));
  block.cluster = cluster.index;
  block.live_warps = static_cast<u32>((u64{1} << block.warps.size()) - 1);
  std::memset(block.shared.data, kPoisonByte, block.shared.size);
  for (NamedBarrier& barrier : block.barriers) {
    if (barrier.first_instruction != nullptr) barrier = {};
  }
  block.mbarriers.clear();
  if (cluster.observer != nullptr) cluster.observer->begin_block(block);
  for (const auto& warp : block.warps) warp->reset();
}

}  // namespace

Block::Block(Cluster& owner, u32 number)
    : parent(owner), shared_bytes(allocate_bytes(owner.launch.shared.storage_size())) {
  rank = number;
  shared_base = owner.launch.program.has_cluster_addresses ? rank << kSharedAddressBits : 0;
  shared.layout = &owner.launch.shared;
  shared.data = shared_bytes.get();
  shared.size = owner.launch.shared.storage_size();
  for (u32 i = 0; i < owner.launch.thread_ids.size(); ++i) warps.push_back(std::make_unique<Warp>(*this, i));
}

Cluster::Cluster(Launch& owner, Observer* its_observer)
    : launch(owner), observer(its_observer), spare_frames(owner.program.routines.size()) {
  for (u32 rank = 0; rank < launch.cluster.count(); ++rank) {
    blocks.push_back(std::make_unique<Block>(*this, rank));
  }
}

void Cluster::reset(u64 cluster_index) {
  index = cluster_index;
  id = point_in(launch.clusters, index);
  live_threads = static_cast<u32>(launch.cluster.count() * launch.block.count());
  threads_at_barrier = 0;
  barrier = {};
  const std::optional<u64>& seed = launch.device.options.schedule_seed;
  random = seed ? mix(*seed + 1, index) | 1 : 0;
  clock = idle_rounds = 0;
  warps.clear();
  for (const auto& block : blocks) {
    reset_block(*block);
    for (const auto& warp : block->warps) warps.push_back(warp.get());
  }
}

Cluster::Outcome Cluster::run() {
  for (int round = 1;; ++round) {
    const u64 earlier_activity = activity;
    this_round = {};
    run_round(*this);
    if (has_failed) return Outcome::failed;
    if (live_threads == 0) {
      finish(*this);
      return Outcome::finished;
    }
    if (!wake_yielded(*this)) {
      fail_as_stuck(*this);
      return Outcome::failed;
    }
    const bool was_active = activity != earlier_activity;
    idle_rounds = was_active || this_round.has_computed ? 0 : idle_rounds + 1;
    if (idle_rounds != 0 && this_round.has_polled_mbarrier && !this_round.has_polled_memory) {
      if (idle_rounds < kRoundsForATimeout) continue;
      fail(Finding::Kind::deadlock,
           "threads wait for a phase of an mbarrier that no arrival or copy will complete", waiting_sites());
      return Outcome::failed;
    }
    if (!was_active || this_round.gives_way || round >= kRoundsInATurn) return Outcome::yielded;
  }
}

u64 Cluster::fingerprint() const {
  u64 hash = mix(clock_reads, threads_at_barrier);
  for (const auto& block : blocks) {
    hash = mix_bytes(hash, block->shared.data, block->shared.size);
    for (const NamedBarrier& named : block->barriers) hash = mix(hash, named.arrivals);
    for (const auto& [offset, mbarrier] : block->mbarriers) {
      hash = mix(mix(hash, mbarrier.phase), mix(mbarrier.pending, mbarrier.pending_bytes));
    }
    for (const auto& warp : block->warps) {
      u64 sum = 0;  // since paths are in no order
      for (const Path& path : warp->paths()) sum += fingerprint_of(path);
      hash = mix(hash, sum);
    }
  }
  return hash;
}

std::vector<Finding::Site> Cluster::waiting_sites() const {
  constexpr std::size_t kMaxSites = 4;
  std::vector<Finding::Site> sites;
  std::vector<const Instruction*> seen;
  for (const bool is_waiting : {false, true}) {
    for (const auto& block : blocks) {
      for (const auto& warp : block->warps) {
        for (const Path& path : warp->paths()) {
          if (path.is_waiting() != is_waiting || std::ranges::count(seen, path.next) != 0) continue;
          if (sites.size() == kMaxSites) return sites;
          seen.push_back(path.next);
          sites.push_back(warp->site(is_waiting ? "waits" : "spins", first_lane(path.lanes),
                                     is_waiting ? path.waits_at() : *path.next));
        }
      }
    }
  }
  return sites;
}

void Cluster::fail(Finding::Kind kind, std::string message, std::vector<Finding::Site> sites) {
  if (std::exchange(has_failed, true)) return;
  launch.record_fault(index, {kind, launch.kernel, std::move(message), std::move(sites)});
}

Frame& Cluster::take_frame(const Routine& routine) {
  std::vector<Frame*>& spare = spare_frames[&routine - launch.program.routines.data()];
  if (spare.empty()) return *frames.emplace_back(std::make_unique<Frame>(routine));
  Frame& frame = *spare.back();
  spare.pop_back();
  std::memset(frame.local.data, kPoisonByte, frame.local.size);
  return frame;
}

void Cluster::give_back(Frame& frame) {
  spare_frames[&frame.routine - launch.program.routines.data()].push_back(&frame);
}

}  // namespace ptxkit::sim

// Spreads the clusters of a launch over host threads. A thread runs each to its end, unless it yields: then
// the thread takes on more, as long as a GPU would have room for them, and gives each a turn.
#include <cfenv>
#include <chrono>
#include <numeric>
#include <thread>

#include "machine.h"

namespace ptxkit::sim {
namespace {

// Notices that a cluster cannot go on unless global memory changes.
class StallWatch {
 public:
  // Call it after each turn. `epoch` counts the changes of global memory.
  bool is_stalled(Cluster& cluster, u64 epoch) {
    if (epoch != epoch_) {
      *this = {};
      epoch_ = epoch;
      cluster.idle_rounds = 0;
    }
    if (!has_cycled_) look_for_cycle(cluster);
    return has_cycled_ || cluster.idle_rounds > kHopelessRounds;
  }

 private:
  // A loop that counts its tries never repeats its state, so it is given up on after millions of them.
  static constexpr u64 kHopelessRounds = u64{1} << 21;
  static constexpr u64 kTurnsOfGrace = 16;
  static constexpr u64 kLongestCycle = 6;

  // A fingerprint is dear, so they are taken ever more seldom.
  void look_for_cycle(const Cluster& cluster) {
    if (++turns_ < kTurnsOfGrace) return;
    const u64 since_sample = turns_ - std::bit_floor(turns_);
    if (since_sample == 0) {
      sample_ = cluster.fingerprint();
    } else if (since_sample <= kLongestCycle) {
      has_cycled_ = cluster.fingerprint() == sample_;
    }
  }

  u64 epoch_ = 0;
  u64 turns_ = 0;
  u64 sample_ = 0;
  bool has_cycled_ = false;
};

// What the host threads of a launch share.
class Dispatcher {
 public:
  Dispatcher(const Launch& launch, std::size_t workers)
      : count_(static_cast<u64>(launch.clusters.count())),
        capacity_(std::max<u64>(1, launch.shape.resident_blocks / static_cast<u64>(launch.cluster.count()))),
        seed_(launch.device.options.schedule_seed),
        stalled_at_(workers, 0) {}

  // The next cluster to start, if there is one and there is room for it.
  std::optional<u64> admit() {
    if (resident_.fetch_add(1) < capacity_) {
      if (const u64 ticket = next_ticket_.fetch_add(1); ticket < count_) return cluster_for(ticket);
    }
    resident_.fetch_sub(1);
    return std::nullopt;
  }

  void retire() { resident_.fetch_sub(1); }
  [[nodiscard]] bool can_admit() const { return resident_ < capacity_ && next_ticket_ < count_; }

  void note_change() { epoch_.fetch_add(1); }
  [[nodiscard]] u64 epoch() const { return epoch_; }

  // All of a worker's clusters have stalled since `epoch` began. True if that holds for every worker.
  bool note_stall(std::size_t worker, u64 epoch) {
    const std::lock_guard lock(mutex_);
    stalled_at_[worker] = epoch;
    return epoch == epoch_ && !can_admit() &&
           std::ranges::all_of(stalled_at_, [&](u64 other) { return other == epoch || other == kDone; });
  }

  void note_done(std::size_t worker) {
    note_change();
    const std::lock_guard lock(mutex_);
    stalled_at_[worker] = kDone;
  }

 private:
  static constexpr u64 kDone = ~u64{0};

  // A seed shuffles only among as many clusters as are resident together, since kernels may rely, as a
  // look-back scan does, on a GPU starting earlier blocks no later than that.
  [[nodiscard]] u64 cluster_for(u64 ticket) const {
    if (!seed_) return ticket;
    const u64 first = ticket / capacity_ * capacity_;
    const u64 size = std::min(capacity_, count_ - first);
    const u64 random = mix(*seed_ + 1, first + 1);
    u64 stride = (random >> 32) % size;
    while (std::gcd(stride, size) != 1) ++stride;
    return first + ((ticket - first) * stride + static_cast<u32>(random)) % size;
  }

  const u64 count_;
  const u64 capacity_;
  const std::optional<u64> seed_;
  std::atomic<u64> next_ticket_ = 0;
  std::atomic<u64> resident_ = 0;
  std::atomic<u64> epoch_ = 1;
  std::mutex mutex_;
  std::vector<u64> stalled_at_;  // by worker
};

class Worker {
 public:
  Worker(Launch& launch, Dispatcher& dispatcher, std::size_t number, Observer* observer)
      : launch_(launch), dispatcher_(dispatcher), number_(number), observer_(observer) {}

  void run() {
    // The caller's thread may be set to flush subnormals, or to round otherwise.
    std::fenv_t environment;
    std::fegetenv(&environment);
    std::fesetenv(FE_DFL_ENV);
    for (start_clusters(); !residents_.empty() && !launch_.has_failed;) {
      const std::size_t before = residents_.size();
      give_turns();
      if (residents_.empty() || residents_.size() == before) start_clusters();
      if (residents_.size() == before) check_for_deadlock();
    }
    dispatcher_.note_done(number_);
    std::fesetenv(&environment);
  }

 private:
  struct Resident {
    std::unique_ptr<Cluster> cluster;
    StallWatch watch{};
  };

  // True if the cluster is still to be run.
  bool give_turn(std::unique_ptr<Cluster>& cluster) {
    const Cluster::Outcome outcome = cluster->run();
    if (outcome == Cluster::Outcome::finished) {
      has_unnoted_change_ = true;
      dispatcher_.retire();
      spare_.push_back(std::move(cluster));
      return false;
    }
    if (cluster->is_spinning()) ++launch_.spinning_clusters;
    if (std::exchange(cluster->wrote_global, false) || has_unnoted_change_) dispatcher_.note_change();
    has_unnoted_change_ = false;
    return true;
  }

  // Runs new clusters until the number that have yielded has doubled.
  void start_clusters() {
    const std::size_t wanted = std::max<std::size_t>(1, 2 * residents_.size());
    while (residents_.size() < wanted && !launch_.has_failed) {
      const std::optional<u64> index = dispatcher_.admit();
      if (!index) return;
      if (spare_.empty()) spare_.push_back(std::make_unique<Cluster>(launch_, observer_));
      std::unique_ptr<Cluster> cluster = std::move(spare_.back());
      spare_.pop_back();
      cluster->reset(*index);
      if (give_turn(cluster)) residents_.push_back({std::move(cluster)});
    }
  }

  void give_turns() {
    for (Resident& resident : residents_) {
      if (resident.cluster->is_spinning()) --launch_.spinning_clusters;
      if (!launch_.has_failed) give_turn(resident.cluster);
    }
    std::erase_if(residents_, [](const Resident& resident) { return resident.cluster == nullptr; });
  }

  void check_for_deadlock() {
    if (launch_.has_failed) return;
    if (std::exchange(has_unnoted_change_, false)) dispatcher_.note_change();
    const u64 epoch = dispatcher_.epoch();
    bool all_stalled = true;
    for (Resident& resident : residents_) all_stalled &= resident.watch.is_stalled(*resident.cluster, epoch);
    if (!all_stalled) return launch_.is_concurrent ? std::this_thread::yield() : void();
    if (!dispatcher_.note_stall(number_, epoch))
      return std::this_thread::sleep_for(std::chrono::microseconds(50));

    Cluster& cluster = *residents_.front().cluster;
    std::string message = "threads loop without end: they wait for a change that no running thread will make";
    const u64 room = launch_.shape.resident_blocks;
    if (static_cast<u64>(launch_.grid.count()) > room) {
      message += "; only " + std::to_string(room) + " of the grid's blocks fit on the GPU at a time";
    }
    cluster.fail(Finding::Kind::deadlock, std::move(message), cluster.waiting_sites());
  }

  Launch& launch_;
  Dispatcher& dispatcher_;
  std::size_t number_;
  Observer* observer_;
  std::vector<Resident> residents_;
  std::vector<std::unique_ptr<Cluster>> spare_;
  bool has_unnoted_change_ = false;  // a cluster has finished since the epoch last moved
};

}  // namespace

void run_launch(Launch& launch, SimulatorReport& report) {
  const Environment& device = launch.device;
  const int threads = static_cast<int>(std::min<s64>(device.options.threads, launch.clusters.count()));
  const std::vector<Observer*> observers = device.instrument != nullptr
                                               ? device.instrument->begin_launch(launch, threads)
                                               : std::vector<Observer*>(threads, nullptr);
  launch.is_concurrent = observers.size() > 1;
  launch.has_concurrent_observers = launch.is_concurrent && device.instrument != nullptr;
  if (launch.program.uses_heap) device.memory.reserve_windows();

  // The workers own the blocks, which observers may refer to until the launch ends.
  Dispatcher dispatcher(launch, observers.size());
  std::deque<Worker> workers;
  for (Observer* observer : observers) workers.emplace_back(launch, dispatcher, workers.size(), observer);
  std::vector<std::thread> helpers;
  for (std::size_t i = 1; i < workers.size(); ++i) helpers.emplace_back(&Worker::run, &workers[i]);
  workers.front().run();
  for (std::thread& helper : helpers) helper.join();

  if (launch.fault) report.findings.push_back(*std::move(launch.fault));
  if (device.instrument != nullptr) device.instrument->end_launch(launch, report);
  device.heap.freed.clear();
  device.heap.freed_bytes = 0;
}

}  // namespace ptxkit::sim

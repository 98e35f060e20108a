#include "selection/kernels.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>

namespace ptxkit::kernels {
namespace {

using Arguments = Param<Selection>;
using Key = Val<u64>;

constexpr f32 kLowest = -std::numeric_limits<f32>::infinity();

int log2_of(int power_of_two) { return std::countr_zero(static_cast<u32>(power_of_two)); }

// An integer that orders as `topk` orders values. It is never near 0, which therefore stands for no element.
Val<u32> order_of(Val<f32> value) {
  const Val bits = bit_cast<s32>(value + 0.0f);  // -0 becomes +0
  const Val flip = bit_cast<u32>(bits >> 31) | 0x80000000U;
  return select(is_nan(value), ~0U, bit_cast<u32>(bits) ^ flip);
}

Key make_key(Val<u32> order, Val<u32> index) { return pack(~index, order); }
Val<u32> index_of(Key key) { return ~unpack(key).first; }

// A list of keys, any of which may be 0. `key(i, is_in_list)` touches memory only if `is_in_list`.
struct Keys {
  Val<u32> count;
  std::function<Key(Val<u32>, Val<bool>)> key;
};

// One row of each array.
class Row {
 public:
  Row(Arguments args, Val<u64> row)
      : args_(args), row_(row), n_(args[&Selection::n]), x_(part(&Selection::x, n_)) {}

  template <class T>
  [[nodiscard]] Global<T> part(DevicePtr<T> Selection::* array, Val<u32> width) const {
    return args_[array] + row_ * cast<u64>(width);
  }

  // How many elements after a 16-byte boundary the row starts.
  [[nodiscard]] Val<u32> skew() const { return (cast<u32>(x_.bits()) >> 2) & (kSelectionVector - 1); }

  [[nodiscard]] Keys elements() const {
    return {n_, [*this](Val<u32> i, Val<bool> is_in_list) { return element(i, is_in_list); }};
  }

  // The index in each of these keys is that of the group.
  [[nodiscard]] Keys maxima() const {
    const Val groups = args_[&Selection::groups];
    return {groups, [maxima = part(&Selection::maxima, groups)](Val<u32> i, Val<bool> is_in_list) {
              return make_key(load_if(is_in_list, maxima + i, 0), i);
            }};
  }

  // The elements of some groups.
  [[nodiscard]] Keys members(const Keys& groups, int group) const {
    const int bits = log2_of(group);
    return {groups.count << bits, [=, *this, skew = skew()](Val<u32> i, Val<bool> is_in_list) {
              const Val index =
                  (index_of(groups.key(i >> bits, is_in_list)) << bits) + (i & (group - 1)) - skew;
              return element(index, is_in_list && index < n_);
            }};
  }

  // Reports the element of `key` as the one in that place.
  void write_result(Val<u32> place, Key key) const {
    const Val wanted = args_[&Selection::k];
    const Val index = index_of(key);
    part(&Selection::indices, wanted)[place] = cast<s32>(index);
    part(&Selection::values, wanted)[place] = x_[index];
  }

 private:
  [[nodiscard]] Key element(Val<u32> index, Val<bool> exists) const {
    return make_key(select(exists, order_of(load_if(exists, x_ + index, 0.0f)), 0U), index);
  }

  Arguments args_;
  Val<u64> row_;
  Val<u32> n_;
  Global<const f32> x_;
};

// Deals the keys out to a team, whose threads all make the same number of calls. Past the end of the list,
// the upper half of a key is 0.
void for_each_batch(KernelBuilder& k, RowTeam team, const Keys& keys,
                    absl::FunctionRef<void(const Tile<Key>&)> visit) {
  const Val thread = k.thread_id().x & (team.threads - 1);
  k.for_(0, keys.count, {.step = team.threads * team.batch, .unroll = 1}, [&](Val<u32> first) {
    const Val mine = first + thread;
    const Tile batch(team.batch, [&](int i) {
      const Val index = mine + i * team.threads;
      return keys.key(index, index < keys.count);
    });
    visit(batch);
  });
}

void for_each_key(KernelBuilder& k, RowTeam team, const Keys& keys, absl::FunctionRef<void(Key)> visit) {
  for_each_batch(k, team, keys, [&](const Tile<Key>& batch) {
    for (const Key& key : batch) visit(key);
  });
}

// A grid that gives each row `parts` blocks.
struct RowPart {
  Val<u64> row;
  Val<u32> first;  // of the `span` items that this block takes
};

RowPart row_part(KernelBuilder& k, Val<u32> items, s64 span) {
  const Val parts = (items + (span - 1)) / span;
  const Val row = k.block_id().x / parts;
  return {cast<u64>(row), (k.block_id().x - row * parts) * span};
}

// The maxima of groups

constexpr int kWarpVectors = 8;  // the loads that a lane has in flight, each for a group of its own
constexpr int kWarpLoad = kWarpSize * kSelectionVector;

// The maximum of each of `kWarpVectors` vectors, `stride` apart. `first` may have wrapped below 0.
Tile<Val<f32>> vector_maxima(KernelBuilder& k, Global<const f32> x, Val<u32> n, Val<u32> first, int stride) {
  const auto maximum = [](Val<f32> a, Val<f32> b) { return max_or_nan(a, b); };
  Tile maxima = k.vars(kWarpVectors, kLowest);
  const Val is_inside = first < n && first + (stride * (kWarpVectors - 1) + kSelectionVector) <= n;
  k.if_(is_inside, [&] {
     const Global start = x + first;
     const Tile vectors(kWarpVectors,
                        [&](int i) { return load_vector(start + i * stride, kSelectionVector); });
     maxima = vectors.map([&](const Tile<Val<f32>>& vector) { return vector.reduce(maximum); });
   }).else_([&] {
    for (int i = 0; i < kWarpVectors; ++i) {
      const Tile vector(kSelectionVector, [&](int j) {
        const Val index = first + (i * stride + j);
        return load_if(index < n, x + index, kLowest);
      });
      maxima[i] = vector.reduce(maximum);
    }
  });
  return maxima;
}

void group_maxima(KernelBuilder& k, Arguments args, int group) {
  k.block_size(kSelectionBlock);
  const int stride = std::max(group, kWarpLoad);
  const int lanes = std::min(group, kWarpLoad) / kSelectionVector;  // that share a group
  const Val n = args[&Selection::n];
  const Val groups = args[&Selection::groups];
  const RowPart block = row_part(k, groups, group_maxima_span(group) / group);
  const Row row(args, block.row);
  const Val first_group = block.first + k.warp_id() * (kWarpVectors * stride / group);
  k.return_if(first_group >= groups);

  const Global x = row.part(&Selection::x, n).read_only();
  const Val first = first_group * group + k.lane_id() * kSelectionVector - row.skew();
  Tile maxima = k.vars(kWarpVectors, kLowest);
  k.for_(0, stride, {.step = kWarpLoad, .unroll = 1}, [&](Val<u32> offset) {
    const Tile more = vector_maxima(k, x, n, first + offset, stride);
    for (int i = 0; i < kWarpVectors; ++i) maxima[i] = max_or_nan(maxima[i], more[i]);
  });

  // Each result goes to a lane of its own, so that one store writes them all.
  const Val member = k.lane_id() & (lanes - 1);
  Var result = k.var<u32>(0);
  for (int i = 0; i < kWarpVectors; ++i) {
    const Val maximum = warp_max(order_of(maxima[i]), {.width = lanes});
    result = select(member == i, maximum, result);
  }
  const Val mine = first_group + member * (kWarpSize / lanes) + (k.lane_id() >> log2_of(lanes));
  store_if(member < kWarpVectors && mine < groups, row.part(&Selection::maxima, groups) + mine, result);
}

// The one best key

Key best_key(KernelBuilder& k, RowTeam team, const Keys& keys) {
  Var best = k.var<u64>(0);
  for_each_key(k, team, keys, [&](Key key) { best = max(best, key); });
  return team.threads > kWarpSize ? block_max(best) : warp_max(best, {.width = team.threads});
}

// The row of this thread's team. Teams past the last row repeat it, to keep their warps whole.
struct TeamRow {
  Row row;
  Val<bool> exists;
};

TeamRow team_row(KernelBuilder& k, Arguments args, int threads) {
  const int block = threads > kWarpSize ? threads : kSelectionBlock;
  k.block_size(block);
  const Val rows = args[&Selection::rows];
  const Val row = mad_wide(k.block_id().x, block / threads, cast<u64>(k.thread_id().x >> log2_of(threads)));
  return {Row(args, min(row, rows - 1)), row < rows};
}

void argmax(KernelBuilder& k, Arguments args, RowTeam team) {
  const TeamRow mine = team_row(k, args, team.threads);
  const auto members_of_best_group = [&] {
    const Key group = best_key(k, team, mine.row.maxima());
    return mine.row.members({1U, [group](Val<u32>, Val<bool>) { return group; }}, team.group);
  };
  const Key best = best_key(k, team, team.group > 0 ? members_of_best_group() : mine.row.elements());
  const Val is_leader = (k.thread_id().x & (team.threads - 1)) == 0;
  store_if(mine.exists && is_leader, mine.row.part(&Selection::indices, 1U), cast<s32>(index_of(best)));
}

// The best keys, up to one for each lane

// A bar that the `wanted` best of the warp's keys beat, and few others, judging by each lane's best.
Key estimate_bar(KernelBuilder& k, const Tile<Key>& keys, Val<u32> wanted) {
  Var order = k.var(keys.map([](Key key) { return unpack(key).second; }).reduce(Max{}));
  k.for_(1, wanted, {.unroll = 1}, [&](Val<u32>) { order = select(order == warp_max(order), 0U, order); });
  return pack(0U, warp_max(order));
}

void warp_queue(KernelBuilder& k, Arguments args, int batch) {
  const TeamRow mine = team_row(k, args, kWarpSize);
  k.return_if(!mine.exists);
  const Val wanted = args[&Selection::k];
  constexpr u64 kNoElement = 0xffffffff;  // the highest such key
  Var queue = k.var<u64>(0);              // in descending order, along the lanes
  Var bar = k.var(kNoElement);            // what a key must beat to enter
  const auto offer = [&](Key key) {
    Var entrants = k.var(ballot(key > bar));
    k.while_([&] { return entrants != 0; },
             [&] {
               // From the last lane down, so that an ascending row lets in only k of each 32.
               const Val lane = last_lane(entrants);
               const Key entrant = shuffle(key, lane);
               const Key above = shuffle_up(queue, 1);
               queue = max(queue, select(k.lane_id() == 0, entrant, min(entrant, above)));
               bar = max(bar, shuffle(queue, wanted - 1));
               entrants = ballot(key > bar && k.lane_id() < lane);
             });
  };
  for_each_batch(k, {.batch = batch}, mine.row.elements(), [&](const Tile<Key>& keys) {
    k.if_(bar == kNoElement, [&] { bar = max(bar, estimate_bar(k, keys, wanted)); });
    for (const Key& key : keys) offer(key);
  });
  k.if_(k.lane_id() < wanted, [&] { mine.row.write_result(k.lane_id(), queue); });
}

// Sorting, by merging runs of 1, 2, 4 and so on

// Where `keys[i]` belongs once its descending run and the neighbouring one are merged.
template <Pointer P>
Val<u32> merged_place(KernelBuilder& k, const P& keys, Val<u32> count, Val<u32> run, Val<u32> i, Key key) {
  const Val within = i & (run - 1);
  const Val neighbour = (i - within) ^ run;
  const Val end = min(neighbour + run, count);
  Var next = k.var(neighbour);  // ends up at its first key that is below `key`
  Var step = k.var(run);
  k.loop([&] {
    const Val probe = next + step - 1;
    next = select(load_if(probe < end, keys + probe, 0) > key, probe + 1, next);
    step >>= 1;
    k.break_if(step == 0);
  });
  return (neighbour & ~run) + within + (next - neighbour);
}

// Sorts `keys`, which the whole block can see, and tells in which of the two arrays they end up.
Shared<u64> block_sort(KernelBuilder& k, int threads, Shared<u64> keys, Shared<u64> spare, Val<u32> count) {
  Var from = k.var(keys);
  Var to = k.var(spare);
  Var run = k.var<u32>(1);
  k.while_([&] { return run < count; },
           [&] {
             k.for_(k.thread_id().x, count, {.step = threads, .unroll = 1}, [&](Val<u32> i) {
               const Key key = from[i];
               to[merged_place(k, Shared(from), count, run, i, key)] = key;
             });
             k.sync_block();
             const Shared merged = to;
             to = from;
             from = merged;
             run <<= 1;
           });
  return from;
}

void sort_runs(KernelBuilder& k, Arguments args) {
  k.block_size(kMaxRadixThreads);
  const Val wanted = args[&Selection::k];
  const RowPart block = row_part(k, wanted, kMaxSortedKeys);
  const Global keys = Row(args, block.row).part(&Selection::keys, wanted) + block.first;
  const Val count = min(wanted - block.first, kMaxSortedKeys);
  const Shared unsorted = k.shared<u64>(2 * kMaxSortedKeys, {.name = "keys"});
  k.for_(k.thread_id().x, count, {.step = kMaxRadixThreads}, [&](Val<u32> i) { unsorted[i] = keys[i]; });
  k.sync_block();
  const Shared sorted = block_sort(k, kMaxRadixThreads, unsorted, unsorted + kMaxSortedKeys, count);
  k.for_(k.thread_id().x, count, {.step = kMaxRadixThreads}, [&](Val<u32> i) { keys[i] = sorted[i]; });
}

void merge_runs(KernelBuilder& k, Arguments args) {
  k.block_size(kSelectionBlock);
  const Val wanted = args[&Selection::k];
  const Val run = args[&Selection::run];
  const RowPart block = row_part(k, wanted, kSelectionBlock);
  const Val i = block.first + k.thread_id().x;
  k.return_if(i >= wanted);

  const Row row(args, block.row);
  const Global keys = row.part(&Selection::keys, wanted);
  const Key key = keys[i];
  const Val place = merged_place(k, keys, wanted, run, i, key);
  k.if_(2 * run >= wanted, [&] { row.write_result(place, key); }).else_([&] {
    row.part(&Selection::spare, wanted)[place] = key;
  });
}

// The best keys, any number of them

// A block's shared memory for selecting. Both methods end in a barrier.
class RadixSelector {
 public:
  RadixSelector(KernelBuilder& k, RowTeam team, Val<u32> wanted)
      : k_(k),
        team_(team),
        wanted_(wanted),
        bins_(team.threads * kThreadBins),
        histogram_(k.shared<u32>(bins_, {.name = "histogram"})),
        crossing_(k.shared<u32>(4, {.name = "crossing"})),
        collected_(k.shared<u32>(1, {.name = "collected"})) {
    clear_histogram();
    store_if(k.thread_id().x == 0, collected_, 0);
    k.sync_block();
  }

  // A bar that from `wanted` to `most` of the keys reach. It is found digit by digit, from the top.
  [[nodiscard]] Key find_bar(const Keys& keys, Val<u32> most) const {
    const int digit_bits = log2_of(bins_);
    Var bar = k_.var<u64>(0);
    Var known = k_.var<u64>(0);  // a mask of the digits so far
    Var shift = k_.var<u32>(64 - digit_bits);
    Var above = k_.var<u32>(0);  // the keys whose known digits exceed the bar's
    k_.loop([&] {
      for_each_key(k_, team_, keys, [&](Key key) {
        const Val bin = ~cast<u32>(key >> shift) & (bins_ - 1);  // the highest digit comes first
        k_.if_((key & known) == bar, [&] { atomic_add(histogram_ + bin, 1, {.scope = Scope::block}); });
      });
      k_.sync_block();
      const Crossing crossing = find_crossing(above);
      bar |= cast<u64>(crossing.bin ^ (bins_ - 1)) << shift;
      k_.break_if(crossing.through <= most);
      above = crossing.before;
      known = Key(~u64{0}) << shift;
      shift = max(shift, digit_bits) - digit_bits;
    });
    return bar;
  }

  // Counts the keys that reach the bar, and copies them in any order, as far as they fit.
  [[nodiscard]] Val<u32> collect(const Keys& keys, Key bar, Generic<u64> to, Val<u32> room) {
    for_each_key(k_, team_, keys, [&](Key key) {
      k_.if_(key >= bar, [&] {
        const Val slot = fetch_add(collected_, 1, {.scope = Scope::block}) - earlier_;
        store_if(slot < room, to + slot, key);
      });
    });
    k_.sync_block();
    const Val count = collected_[0] - earlier_;
    earlier_ += count;
    k_.sync_block();
    return count;
  }

 private:
  static constexpr int kThreadBins = 4;

  // The bin that holds the last key that is wanted, and the numbers of keys up to its start and its end.
  struct Crossing {
    Val<u32> bin, before, through;
  };

  [[nodiscard]] Val<u32> first_bin() const { return k_.thread_id().x * kThreadBins; }

  void clear_histogram() const {
    store_vector(histogram_ + first_bin(), Tile(kThreadBins, [](int) { return Val<u32>(0); }));
  }

  // Leaves the histogram empty.
  [[nodiscard]] Crossing find_crossing(Val<u32> above) const {
    const Tile counts = load_vector(histogram_ + first_bin(), kThreadBins);
    clear_histogram();
    Var before = k_.var(above + block_scan(counts.reduce(Sum{}), Val<u32>(0), Sum{}).exclusive);
    for (int i = 0; i < kThreadBins; ++i) {
      const Val through = before + counts[i];
      store_vector_if(before < wanted_ && through >= wanted_, crossing_,
                      Tile<Val<u32>>{first_bin() + i, before, through, 0U});
      before = through;
    }
    k_.sync_block();
    const Tile found = load_vector(crossing_, 4);
    return {found[0], found[1], found[2]};
  }

  KernelBuilder& k_;
  RowTeam team_;
  Val<u32> wanted_;
  int bins_;
  Shared<u32> histogram_;
  Shared<u32> crossing_;
  Shared<u32> collected_;  // by all calls together
  Var<u32> earlier_ = 0U;
};

// Copies the `wanted` best keys of the row to `best`, with others up to `room` in all, and counts them.
// `spare` is as large.
Val<u32> select_keys(KernelBuilder& k, const Row& row, RowTeam team, Val<u32> wanted, Generic<u64> best,
                     Generic<u64> spare, Val<u32> room) {
  RadixSelector selector(k, team, wanted);
  const auto select_from = [&](const Keys& keys) {
    return selector.collect(keys, selector.find_bar(keys, room), best, room);
  };
  if (team.group == 0) return select_from(row.elements());

  // A few groups too many cost less than another digit.
  const Keys maxima = row.maxima();
  const Key group_bar = selector.find_bar(maxima, min(wanted + (wanted >> 3) + 1, room));
  const Val groups = selector.collect(maxima, group_bar, spare, room);
  const auto group_key = [&](Val<u32> i, Val<bool> is_in_list) { return load_if(is_in_list, spare + i, 0); };
  const Keys members = row.members({groups, group_key}, team.group);

  // The maxima of those groups reach their bar's value, and seldom do many of their other members.
  Var count = k.var(selector.collect(members, pack(0U, unpack(group_bar).second), best, room));
  k.if_(count > room, [&] { count = select_from(members); });
  return count;
}

void radix_select(KernelBuilder& k, Arguments args, RowTeam team, int capacity) {
  k.block_size(team.threads);
  k.min_blocks_per_sm(1024 / team.threads);  // left to itself, ptxas spills to fit more
  const Row row(args, cast<u64>(k.block_id().x));
  const Val wanted = args[&Selection::k];
  if (capacity == 0) {
    const Global best = row.part(&Selection::keys, wanted);
    const Global spare = row.part(&Selection::spare, wanted);
    static_cast<void>(select_keys(k, row, team, wanted, best.generic(), spare.generic(), wanted));
    return;
  }
  const Shared best = k.shared<u64>(2 * capacity, {.name = "keys"});
  const Shared spare = best + capacity;
  const Val count = select_keys(k, row, team, wanted, best.generic(), spare.generic(), capacity);
  const Shared sorted = block_sort(k, team.threads, best, spare, count);
  k.for_(k.thread_id().x, wanted, {.step = team.threads, .unroll = 1},
         [&](Val<u32> place) { row.write_result(place, sorted[place]); });
}

}  // namespace

s64 group_maxima_span(int group) {
  return s64{kSelectionBlock / kWarpSize} * kWarpVectors * std::max(group, kWarpLoad);
}

SelectionKernel build_group_maxima(Target target, int group) {
  return build(
      "group_maxima", [=](KernelBuilder& k, Arguments args) { group_maxima(k, args, group); }, target);
}

SelectionKernel build_argmax(Target target, RowTeam team) {
  return build("argmax", [=](KernelBuilder& k, Arguments args) { argmax(k, args, team); }, target);
}

SelectionKernel build_warp_queue(Target target, int batch) {
  return build(
      "topk_warp_queue", [=](KernelBuilder& k, Arguments args) { warp_queue(k, args, batch); }, target);
}

SelectionKernel build_radix_select(Target target, RowTeam team, int capacity) {
  return build(
      "topk_radix_select", [=](KernelBuilder& k, Arguments args) { radix_select(k, args, team, capacity); },
      target);
}

SelectionKernel build_sort_runs(Target target) { return build("topk_sort_runs", sort_runs, target); }

SelectionKernel build_merge_runs(Target target) { return build("topk_merge_runs", merge_runs, target); }

}  // namespace ptxkit::kernels

// Chains with more transitions than a block's registers hold. A step is then a matrix product, of the batch's
// scores and the transitions, and is cut into tiles.
//
// One launch takes all the steps. Blocks draw tiles in order of time, and wait until the step before is done
// for their sequences. Every earlier tile belongs to a block that is running, so this cannot deadlock,
// however few blocks are resident.
#include "hmm/step.h"

namespace ptxkit::kernels {
namespace {

constexpr int kVector = 4;
constexpr int kChunk = TileLayout::kChunk;

// A row of a tile has 32 slots, a vector for each group of columns. Unused slots have no state.
Val<u32> state_in_slot(TileLayout layout, Val<u32> column_tile, Val<u32> slot) {
  const Val item = slot % kVector;
  const Val state = column_tile * layout.columns() + slot / kVector * layout.columns_per_lane + item;
  return select(item < layout.columns_per_lane, state, ~0U);
}

// What the steps so far have left in the workspace.
class History {
 public:
  History(Param<ChainArgs> args, Semiring semiring, TileLayout layout)
      : args_(args), keeps_all_(!semiring.is_sum()), pitch_(layout.pitch()) {}

  Global<f32> alpha(Val<u32> sequence, Val<u32> t) const {
    const Val row = keeps_all_ ? step_index(sequence, t) : mad_wide(sequence, 2, cast<u64>(t % 2));
    return args_[&ChainArgs::trellis] + row * pitch_;
  }
  Global<u32> peak(Val<u32> sequence, Val<u32> t) const {
    return args_[&ChainArgs::peaks] + step_index(sequence, t);
  }
  Val<u64> step_index(Val<u32> sequence, Val<u32> t) const {
    return mad_wide(sequence, args_[&ChainArgs::steps], cast<u64>(t));
  }

 private:
  Param<ChainArgs> args_;
  bool keeps_all_;
  int pitch_;
};

struct TilePosition {
  Val<u32> t;
  Val<u32> batch_tile;
  Val<u32> column_tile;
};

// A warp's part of a tile's product. It stages its own chunks, so the warps don't wait for each other.
class WarpProduct {
 public:
  WarpProduct(KernelBuilder& k, Param<ChainArgs> args, Semiring semiring, TileLayout layout,
              const TilePosition& tile)
      : k_(k),
        semiring_(semiring),
        layout_(layout),
        operands_(k.dynamic_shared<f32>() + k.warp_id() * layout.floats_per_warp()),
        weights_(operands_ + layout.rows() * TileLayout::kChunkPitch),
        all_weights_(args[&ChainArgs::weights].read_only() +
                     mul_wide(tile.column_tile, layout.padded_states() * kWarpSize) + kVector * k.lane_id()),
        sources_(layout.rows() / kRowsPerLoad, [&](int i) {
          const History history(args, semiring, layout);
          const Val sequence = tile.batch_tile * layout.rows() + staged_row() + i * kRowsPerLoad;
          const Val is_running = tile.t < length_of(args, sequence);
          return Source{history.alpha(sequence, tile.t - 1) + staged_state(),
                        select(is_running, layout.pitch() - staged_state(), 0),
                        peak_of_key(load_if(is_running, history.peak(sequence, tile.t - 1), 0))};
        }) {}

  // Leaves the warp's totals at the start of its shared memory, as `[row, slot]`.
  void run() const {
    Tile<Tile<Var<f32>>> totals(layout_.rows_per_lane,
                                [&](int) { return k_.vars(kVector, semiring_.zero()); });
    const int stride = layout_.warps * kChunk;
    const Val begin = k_.warp_id() * kChunk;
    Tile<Tile<Var<f32>>> fetched(fetch(begin));
    k_.for_(begin, layout_.states, {.step = stride, .unroll = 1}, [&](Val<u32> first) {
      stage(fetched);
      k_.sync_warp();
      k_.if_(first + stride < layout_.states, [&] { fetched = fetch(first + stride); });
      multiply(totals);
      k_.sync_warp();
    });
    const Shared own = operands_ + (row_group() * kWarpSize + column_group() * kVector);
    for (int r = 0; r < totals.size(); ++r)
      store_vector(own + r * TileLayout::kRowGroups * kWarpSize, totals[r]);
  }

 private:
  static constexpr int kLanesPerRow = kChunk / kVector;
  static constexpr int kRowsPerLoad = kWarpSize / kLanesPerRow;
  static constexpr int kWeightLoads = kChunk / kVector;

  // A sequence whose scores this lane stages.
  struct Source {
    Global<f32> alpha;
    Val<u32> end;  // 0 if the sequence is over
    Val<f32> peak;
  };

  Val<u32> staged_row() const { return k_.lane_id() / kLanesPerRow; }
  Val<u32> staged_state() const { return k_.lane_id() % kLanesPerRow * kVector; }

  // Each operand is shared by neighbouring lanes, which halves the cost of a 16-byte load from shared memory.
  Val<u32> row_group() const { return (k_.lane_id() >> 1 & 1) | (k_.lane_id() >> 3 & 2); }
  Val<u32> column_group() const { return (k_.lane_id() & 1) | (k_.lane_id() >> 1 & 6); }

  // The lane's vectors of the chunk from state `first` on: one for each source, and then the weights.
  Tile<Tile<Val<f32>>> fetch(Val<u32> first) const {
    const Global weights = all_weights_ + min(first, layout_.padded_states() - kChunk) * kWarpSize;
    return {sources_.size() + kWeightLoads, [&](int i) {
              if (i >= sources_.size())
                return load_vector(weights + (i - sources_.size()) * kVector * kWarpSize, kVector);
              return load_vector_if(first < sources_[i].end, sources_[i].alpha + first, kVector, kImpossible,
                                    {.cache = Cache::bypass_l1});
            }};
  }

  void stage(const Tile<Tile<Var<f32>>>& fetched) const {
    const Shared operands = operands_ + (staged_row() * TileLayout::kChunkPitch + staged_state());
    for (int i = 0; i < sources_.size(); ++i) {
      store_vector(operands + i * kRowsPerLoad * TileLayout::kChunkPitch,
                   fetched[i].map([&](Val<f32> score) { return semiring_.lift(score, sources_[i].peak); }));
    }
    const Shared weights = weights_ + kVector * k_.lane_id();
    for (int i = 0; i < kWeightLoads; ++i) {
      store_vector(weights + i * kVector * kWarpSize, fetched[sources_.size() + i]);
    }
  }

  void multiply(Tile<Tile<Var<f32>>>& totals) const {
    const Shared own_operands = operands_ + row_group() * TileLayout::kChunkPitch;
    const Shared own_weights = weights_ + column_group() * kVector;
    for (int first = 0; first < kChunk; first += kVector) {
      const Tile weights(kVector,
                         [&](int i) { return load_vector(own_weights + (first + i) * kWarpSize, kVector); });
      for (int r = 0; r < totals.size(); ++r) {
        const Tile operands = load_vector(
            own_operands + (r * TileLayout::kRowGroups * TileLayout::kChunkPitch + first), kVector);
        for (int i = 0; i < kVector; ++i) {
          for (int c = 0; c < layout_.columns_per_lane; ++c) {
            totals[r][c] = semiring_.extend(totals[r][c], operands[i], weights[i][c]);
          }
        }
      }
    }
  }

  KernelBuilder& k_;
  Semiring semiring_;
  TileLayout layout_;
  Shared<f32> operands_;
  Shared<f32> weights_;
  Global<const f32> all_weights_;
  Tile<Source> sources_;
};

// One step of one tile. Outside the product, a warp has whole rows, and a lane has one slot of each.
class TileStep {
 public:
  TileStep(KernelBuilder& k, Param<ChainArgs> args, Semiring semiring, TileLayout layout,
           const TilePosition& tile)
      : k_(k),
        args_(args),
        semiring_(semiring),
        layout_(layout),
        history_(args, semiring, layout),
        tile_(tile),
        state_(state_in_slot(layout, tile.column_tile, k.lane_id())),
        rows_(ceil_div(layout.rows(), layout.warps),
              [&](int i) { return open_row(k.warp_id() + i * layout.warps); }) {}

  // Whether any of this warp's sequences has this step.
  Val<bool> is_running() const {
    return rows_.map([](const Row& row) { return row.is_running; }).reduce(BitOr{});
  }

  void start() const {
    const Val score = load_if(state_ < layout_.states, args_[&ChainArgs::log_start] + state_, kImpossible);
    for (const Row& row : rows_) k_.if_(row.is_running, [&] { record(row, score); });
  }

  void advance() const {
    WarpProduct(k_, args_, semiring_, layout_, tile_).run();
    const Column column = load_column();
    const Tile peaks = rows_.map([&](const Row& row) {
      return peak_of_key(load_if(row.is_running, history_.peak(row.sequence, tile_.t - 1), 0));
    });
    k_.sync_block();
    for (int i = 0; i < rows_.size(); ++i) {
      const Row& row = rows_[i];
      k_.if_(row.is_running, [&] {
        const Shared parts = k_.dynamic_shared<f32>() + (row.index * kWarpSize + k_.lane_id());
        const Tile totals(layout_.warps, [&](int warp) { return parts[warp * layout_.floats_per_warp()]; });
        record(row, semiring_.arrive(totals.reduce(semiring_), peaks[i], column,
                                     Transitions(args_, layout_.states, state_),
                                     history_.alpha(row.sequence, tile_.t - 1)));
      });
    }
  }

 private:
  struct Row {
    Val<u32> index;
    Val<u32> sequence;
    Val<bool> is_running;
    Val<f32> emitted;
  };

  [[nodiscard]] Row open_row(Val<u32> index) const {
    const Val sequence = tile_.batch_tile * layout_.rows() + index;
    const Val is_running = index < layout_.rows() && tile_.t < length_of(args_, sequence);
    const Global log_emit =
        args_[&ChainArgs::log_emit] + history_.step_index(sequence, tile_.t) * layout_.states;
    return {index, sequence, is_running,
            load_if(is_running && state_ < layout_.states, log_emit + state_, kImpossible,
                    {.cache = Cache::streaming})};
  }

  [[nodiscard]] Column load_column() const {
    if (!semiring_.is_sum()) return {0.0f, 0, 0};
    const Global summary =
        args_[&ChainArgs::columns].read_only() + (tile_.column_tile * kWarpSize + k_.lane_id());
    return {summary.member(&ColumnSummary::top)[0], summary.member(&ColumnSummary::first)[0],
            summary.member(&ColumnSummary::end)[0]};
  }

  void record(const Row& row, Val<f32> arrival) const {
    const Val alpha = arrival + row.emitted;
    store_if(state_ < layout_.pitch(), history_.alpha(row.sequence, tile_.t) + state_, alpha);
    const Val key = warp_max(peak_key(alpha));
    k_.if_(k_.lane_id() == 0, [&] { atomic_max(history_.peak(row.sequence, tile_.t), key); });
  }

  KernelBuilder& k_;
  Param<ChainArgs> args_;
  Semiring semiring_;
  TileLayout layout_;
  History history_;
  TilePosition tile_;
  Val<u32> state_;
  Tile<Row> rows_;
};

void tiled_chain(KernelBuilder& k, Param<ChainArgs> args, Semiring semiring, TileLayout layout) {
  k.block_size(layout.warps * kWarpSize);
  const Val batch_tiles = cast<u64>((args[&ChainArgs::batch] + (layout.rows() - 1)) / layout.rows());
  const Shared drawn = k.shared<u64>(1, {.name = "ticket"});
  const auto draw_ticket = [&] {
    k.if_(k.thread_id().x == 0, [&] { drawn[0] = fetch_add(args[&ChainArgs::tickets], 1); });
    k.sync_block();
  };

  draw_ticket();
  k.loop([&] {
    const Val ticket = drawn[0];
    const Val band = ticket / layout.column_tiles();
    const Val t = band / batch_tiles;
    k.break_if(t >= cast<u64>(args[&ChainArgs::steps]));
    const TilePosition tile{cast<u32>(t), cast<u32>(band - t * batch_tiles),
                            cast<u32>(ticket - band * layout.column_tiles())};
    const TileStep step(k, args, semiring, layout, tile);

    const Global finished = args[&ChainArgs::finished] + tile.batch_tile;
    k.if_(k.thread_id().x == 0, [&] {
      k.loop([&] { k.break_if(load(finished, {.order = Order::acquire}) >= t * layout.column_tiles()); });
    });
    k.if_(k.sync_block_any(step.is_running()),
          [&] { k.if_(tile.t == 0, [&] { step.start(); }).else_([&] { step.advance(); }); });
    k.sync_block();
    k.if_(k.thread_id().x == kWarpSize, [&] { atomic_add(finished, 1, {.order = Order::release}); });
    draw_ticket();
  });
}

void tile_weights(KernelBuilder& k, Param<ChainArgs> args, Semiring semiring, TileLayout layout) {
  k.block_size(kHelperThreads);
  const Val index = k.global_thread_id().x / kWarpSize;
  const Val column_tile = index / kWarpSize;
  const Val slot = index % kWarpSize;
  const Transitions into(args, layout.states, state_in_slot(layout, column_tile, slot));

  Var top = k.var(0.0f);
  if (semiring.is_sum()) {
    const Column part = into.summarize(k.lane_id(), kWarpSize);
    const Column column{warp_max(part.top), warp_min(part.first), warp_max(part.end)};
    top = column.top;
    k.if_(k.lane_id() == 0, [&] {
      const Global summary = args[&ChainArgs::columns] + index;
      summary.member(&ColumnSummary::top)[0] = column.top;
      summary.member(&ColumnSummary::first)[0] = column.first;
      summary.member(&ColumnSummary::end)[0] = column.end;
    });
  }
  const Global weights =
      args[&ChainArgs::weights] + mul_wide(column_tile, layout.padded_states() * kWarpSize) + slot;
  k.for_(k.lane_id(), layout.padded_states(), {.step = kWarpSize, .unroll = 4},
         [&](Val<u32> i) { weights[i * kWarpSize] = semiring.lift(into.from(i), top); });
}

void tiled_score(KernelBuilder& k, Param<ChainArgs> args, Semiring semiring, TileLayout layout) {
  k.block_size(kHelperThreads);
  const History history(args, semiring, layout);
  const Val sequence = k.block_id().x;
  const Val length = length_of(args, sequence);

  Var peaks = k.var(0.0);
  k.for_(k.thread_id().x, length, {.step = kHelperThreads},
         [&](Val<u32> t) { peaks += cast<f64>(peak_of_key(history.peak(sequence, t)[0])); });

  const Val peak = peak_of_key(load_if(length > 0, history.peak(sequence, length - 1), 0));
  const Global alpha = history.alpha(sequence, length - 1);
  Var total = k.var(semiring.zero());
  k.for_(k.thread_id().x, select(length > 0, Val<u32>(layout.states), 0), {.step = kHelperThreads},
         [&](Val<u32> j) { total = semiring(total, semiring.lift(alpha[j], peak)); });

  const Val all_peaks = block_sum(peaks);
  const Val score = semiring.finish(length, all_peaks, block_reduce(total, semiring), peak);
  store_if(k.thread_id().x == 0, args[&ChainArgs::score] + sequence, score);
}

using TiledFunction = void(KernelBuilder&, Param<ChainArgs>, Semiring, TileLayout);

ChainKernel build_tiled(const char* suffix, TiledFunction* function, Paths paths, TileLayout layout,
                        Target target) {
  const auto kernel = [&](KernelBuilder& k, Param<ChainArgs> args) {
    function(k, args, Semiring(paths), layout);
  };
  return build(std::string(paths == Paths::sum ? "hmm_forward_" : "viterbi_") + suffix, kernel, target);
}

}  // namespace

ChainKernel build_tile_weights(Paths paths, TileLayout layout, Target target) {
  return build_tiled("weights", tile_weights, paths, layout, target);
}

ChainKernel build_tiled_chain(Paths paths, TileLayout layout, Target target) {
  return build_tiled("tiled", tiled_chain, paths, layout, target);
}

ChainKernel build_tiled_score(Paths paths, TileLayout layout, Target target) {
  return build_tiled("score", tiled_score, paths, layout, target);
}

}  // namespace ptxkit::kernels

// The kernels in which a team of threads follows a sequence from end to end: forwards to score it, with the
// transitions in registers, and backwards to read off its best path.
#include "hmm/step.h"

namespace ptxkit::kernels {
namespace {

using Row = Tile<Val<f32>>;  // a thread's share of a value for each state

struct Sequence {
  Val<u32> index;
  Val<bool> exists;
  Val<u64> first_step;  // among the steps of the whole batch
  Val<u32> length;
};

// A thread has the states `rank`, `rank + threads` and so on.
class Team {
 public:
  Team(KernelBuilder& k, TeamLayout layout)
      : k_(k), layout_(layout), rank_(shares_warp() ? k.thread_id().x % layout.threads : k.thread_id().x) {
    k.block_size(layout.threads * layout.teams_per_block());
  }

  [[nodiscard]] bool shares_warp() const { return layout_.threads < kWarpSize; }
  Val<u32> rank() const { return rank_; }
  Val<u32> state(int item) const { return rank_ + item * layout_.threads; }
  Val<u32> index_in_block() const { return shares_warp() ? k_.thread_id().x / layout_.threads : Val(0U); }

  void sync() const { layout_.threads > kWarpSize ? k_.sync_block() : k_.sync_warp(); }

  template <class T, class Combine>
  Val<T> reduce(Val<T> value, Combine combine) const {
    if (layout_.threads > kWarpSize) return block_reduce(value, combine);
    return warp_reduce(value, combine, {.width = layout_.threads});
  }

  // Whole warps have one instruction for the maximum of integers.
  Val<f32> peak(Val<f32> value) const {
    if (shares_warp()) return max(reduce(value, Max{}), kLowestPeak);
    return peak_of_key(reduce(peak_key(value), Max{}));
  }

  // The thread's states of a row, which are impossible unless `condition` holds.
  Row load(Val<bool> condition, Global<const f32> row, Access access = {}) const {
    const Global own = row + rank_;
    return {layout_.states_per_thread(), [&](int item) {
              return load_if(holds(condition, item), own + item * layout_.threads, kImpossible, access);
            }};
  }

  void store(Val<bool> condition, Global<f32> row, const Row& values) const {
    const Global own = row + rank_;
    for (int item = 0; item < values.size(); ++item) {
      store_if(holds(condition, item), own + item * layout_.threads, values[item]);
    }
  }

  void for_each_sequence(Param<ChainArgs> args, absl::FunctionRef<void(const Sequence&)> body) const {
    const int teams = layout_.teams_per_block();
    const Val batch = args[&ChainArgs::batch];
    k_.for_(k_.block_id().x * teams, batch, {.step = k_.grid_dim().x * teams}, [&](Val<u32> first) {
      const Val index = first + index_in_block();
      body({index, index < batch, mul_wide(index, args[&ChainArgs::steps]), length_of(args, index)});
    });
  }

  // Calls `step(i, fetch(i))` from `begin` up to `end`, or further while another team of the warp goes on.
  // Each step waits for the one before, so the rows are fetched a whole turn of the loop ahead.
  void for_each_step(int begin, Val<u32> end, absl::FunctionRef<Row(Val<u32>)> fetch,
                     absl::FunctionRef<void(Val<u32>, const Row&)> step) const {
    const auto fetch_turn = [&](Val<u32> first) {
      return Tile<Row>(layout_.lookahead, [&](int i) { return fetch(first + i); });
    };
    const Val last = shares_warp() ? warp_max(end) : end;
    Tile<Tile<Var<f32>>> rows(fetch_turn(begin));
    k_.for_(begin, last, {.step = layout_.lookahead, .unroll = 1}, [&](Val<u32> first) {
      const Tile upcoming = fetch_turn(first + layout_.lookahead);
      for (int i = 0; i < layout_.lookahead; ++i) {
        if (i > 0) k_.break_if(first + i >= last);
        step(first + i, rows[i]);
      }
      rows = upcoming;
    });
  }

 private:
  Val<bool> holds(Val<bool> condition, int item) const {
    const bool is_whole = (item + 1) * layout_.threads <= layout_.states;
    return is_whole ? condition : condition && state(item) < layout_.states;
  }

  KernelBuilder& k_;
  TeamLayout layout_;
  Val<u32> rank_;
};

// The transitions into a team's states, in its registers.
class ResidentModel {
 public:
  ResidentModel(KernelBuilder& k, Param<ChainArgs> args, const Team& team, Semiring semiring,
                TeamLayout layout)
      : k_(k),
        team_(team),
        semiring_(semiring),
        layout_(layout),
        transitions_(layout.states_per_thread(),
                     [&](int item) { return Transitions(args, layout.states, team.state(item)); }),
        columns_(transitions_.map([&](const Transitions& into) {
          return semiring.is_sum() ? into.summarize(0, 1) : Column{0.0f, 0, 0};
        })),
        weights_(std::max(layout.states, 1), [&](int i) { return weights_from(i); }),
        operands_(declare_vector("operands")),
        alpha_(semiring.is_sum() ? declare_vector("alpha") : operands_) {}

  // The scores of reaching each state in one step from `alpha`, less its peak.
  Row advance(const Row& alpha, Val<f32> peak) const {
    for (int item = 0; item < alpha.size(); ++item) {
      (operands_ + team_.rank())[item * layout_.threads] = semiring_.lift(alpha[item], peak);
      if (semiring_.is_sum()) (alpha_ + team_.rank())[item * layout_.threads] = alpha[item];
    }
    team_.sync();
    const Row totals = multiply();
    const Row scores(totals.size(), [&](int item) {
      return semiring_.arrive(totals[item], peak, columns_[item], transitions_[item], alpha_);
    });
    team_.sync();
    return scores;
  }

 private:
  Row weights_from(int i) const {
    return transitions_.map(columns_, [&](const Transitions& into, const Column& column) {
      return semiring_.lift(into.from(i), column.top);
    });
  }

  Shared<f32> declare_vector(std::string_view name) const {
    const int size = layout_.threads * layout_.states_per_thread();
    return k_.shared<f32>(size * layout_.teams_per_block(), {.name = name}) + team_.index_in_block() * size;
  }

  // Every thread reads all the operands, a vector at a time, into a few independent totals for each state.
  Row multiply() const {
    const int width = std::min(4, layout_.threads);
    const int chains = std::min(weights_.size(), layout_.states_per_thread() == 1 ? 4 : 2);
    Tile<Tile<Var<f32>>> totals(columns_.size(), [&](int) { return k_.vars(chains, semiring_.zero()); });
    for (int first = 0; first < weights_.size(); first += width) {
      const Row operands = load_vector(operands_ + first, width);
      for (int i = first; i < std::min(first + width, weights_.size()); ++i) {
        for (int item = 0; item < totals.size(); ++item) {
          Var<f32>& total = totals[item][i % chains];
          total = semiring_.extend(total, operands[i - first], weights_[i][item]);
        }
      }
    }
    return totals.map([&](const Tile<Var<f32>>& parts) { return parts.reduce(semiring_); });
  }

  KernelBuilder& k_;
  const Team& team_;
  Semiring semiring_;
  TeamLayout layout_;
  Tile<Transitions> transitions_;
  Tile<Column> columns_;
  Tile<Row> weights_;  // by source state
  Shared<f32> operands_;
  Shared<f32> alpha_;
};

void resident_chain(KernelBuilder& k, Param<ChainArgs> args, Semiring semiring, TeamLayout layout) {
  const Team team(k, layout);
  const ResidentModel model(k, args, team, semiring, layout);
  team.for_each_sequence(args, [&](const Sequence& sequence) {
    const Val first = sequence.first_step * layout.states;
    const Global log_emit = args[&ChainArgs::log_emit].read_only() + first;
    const Global trellis = args[&ChainArgs::trellis] + first;
    const auto emissions = [&](Val<u32> t) {
      return team.load(t < sequence.length, log_emit + mul_wide(t, layout.states));
    };
    const auto record = [&](Val<u32> t, const Row& alpha) {
      if (!semiring.is_sum()) team.store(t < sequence.length, trellis + mul_wide(t, layout.states), alpha);
    };

    const Row start = team.load(true, args[&ChainArgs::log_start]);
    Tile<Var<f32>> alpha(start.map(emissions(0), Sum{}));
    Var peaks = k.var(0.0);
    record(0, alpha);
    team.for_each_step(1, sequence.length, emissions, [&](Val<u32> t, const Row& emitted) {
      const Val is_running = team.shares_warp() ? t < sequence.length : Val(true);
      const Val peak = team.peak(alpha.reduce(Max{}));
      const Row next = model.advance(alpha, peak).map(emitted, Sum{});
      alpha = team.shares_warp() ? select(is_running, next, Row(alpha)) : next;
      peaks += cast<f64>(team.shares_warp() ? select(is_running, peak, 0.0f) : peak);
      record(t, next);
    });

    const Val peak = team.peak(alpha.reduce(Max{}));
    const Row operands = alpha.map([&](Val<f32> score) { return semiring.lift(score, peak); });
    const Val total = team.reduce(operands.reduce(semiring), semiring);
    const Val score = semiring.finish(sequence.length, peaks + cast<f64>(peak), total, peak);
    store_if(sequence.exists && team.rank() == 0, args[&ChainArgs::score] + sequence.index, score);
  });
}

// The lowest state with the best score, among those that a team's threads offer in rising order.
class BestState {
 public:
  explicit BestState(int states) : none_(states), score_(kImpossible), state_(states) {}

  void offer(Val<u32> state, Val<f32> score) {
    state_ = select(score > score_, state, state_);
    score_ = max(score_, score);
  }

  // The number of states, if all were impossible.
  Val<u32> of(const Team& team) const {
    return team.reduce(select(score_ == team.peak(score_), state_, none_), Min{});
  }

 private:
  int none_;
  Var<f32> score_;
  Var<u32> state_;
};

// The forward pass keeps scores, not predecessors: finding one costs more than its score, and a path needs
// only one in each step. This finds it again, by the same additions.
void backtrace(KernelBuilder& k, Param<ChainArgs> args, TeamLayout layout, int pitch) {
  const Team team(k, layout);
  team.for_each_sequence(args, [&](const Sequence& sequence) {
    const Global<const f32> trellis = args[&ChainArgs::trellis].read_only() + sequence.first_step * pitch;
    const Global path = args[&ChainArgs::path] + sequence.first_step;
    const Val score = load_if(sequence.exists, args[&ChainArgs::score] + sequence.index, kImpossible);
    const Val length = select(score > kImpossible, sequence.length, 0);
    k.for_(length + team.rank(), select(sequence.exists, args[&ChainArgs::steps], 0),
           {.step = layout.threads}, [&](Val<u32> t) { path[t] = -1; });

    // Steps are counted back from the end, which is a state of its own that all others reach freely.
    Var state = k.var<u32>(layout.states);
    const auto row = [&](Val<u32> back) { return trellis + mul_wide(length - 1 - back, pitch); };
    const auto incoming = [&] { return args[&ChainArgs::incoming].read_only() + state * layout.states; };
    const auto move_to = [&](const BestState& best, Val<u32> back) {
      state = best.of(team);
      store_if(back < length && team.rank() == 0, path + (length - 1 - back), bit_cast<s32>(state));
    };

    if (layout.lookahead > 0) {
      const auto fetch = [&](Val<u32> back) {
        return team.load(back < length, row(back), {.cache = Cache::no_allocate});
      };
      team.for_each_step(0, length, fetch, [&](Val<u32> back, const Row& alpha) {
        const Row scores = alpha.map(team.load(true, incoming()), Sum{});
        BestState best(layout.states);
        for (int item = 0; item < scores.size(); ++item) best.offer(team.state(item), scores[item]);
        move_to(best, back);
      });
      return;
    }
    k.for_(0, length, [&](Val<u32> back) {
      const Global alpha = row(back);
      const Global later = row(min(back + 4, length - 1));
      const Global transitions = incoming();
      BestState best(layout.states);
      k.for_(team.rank(), layout.states, {.step = layout.threads, .unroll = 2}, [&](Val<u32> i) {
        prefetch(later + i);
        best.offer(i, alpha[i] + transitions[i]);
      });
      move_to(best, back);
    });
  });
}

}  // namespace

ChainKernel build_resident_chain(Paths paths, TeamLayout layout, Target target) {
  const auto kernel = [&](KernelBuilder& k, Param<ChainArgs> args) {
    resident_chain(k, args, Semiring(paths), layout);
  };
  return build(paths == Paths::sum ? "hmm_forward_resident" : "viterbi_resident", kernel, target);
}

ChainKernel build_incoming(int states, Target target) {
  const auto kernel = [&](KernelBuilder& k, Param<ChainArgs> args) {
    k.block_size(kHelperThreads);
    const Val to = k.block_id().x;
    const Transitions into(args, states, to);
    const Global row = args[&ChainArgs::incoming] + to * states;
    k.for_(k.thread_id().x, states, {.step = kHelperThreads},
           [&](Val<u32> i) { row[i] = select(to < states, into.from(i), 0.0f); });
  };
  return build("viterbi_incoming", kernel, target);
}

ChainKernel build_backtrace(TeamLayout layout, int pitch, Target target) {
  const auto kernel = [&](KernelBuilder& k, Param<ChainArgs> args) { backtrace(k, args, layout, pitch); };
  return build("viterbi_backtrace", kernel, target);
}

}  // namespace ptxkit::kernels

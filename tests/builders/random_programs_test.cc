// Random programs, run by the host and through build, print, parse and the device. They are heavy on what the
// builder reasons about: snapshots and assignments of variables, across branches and loops.
#include <random>

#include <ptxkit/emit.h>

#include "builders/harness.h"

namespace ptxkit::testing {
namespace {

constexpr int kVariables = 4;
constexpr int kThreads = 48;

struct Step {
  enum class Kind : u8 { keep, snapshot, assign, copy, swap, branch, loop, break_if, continue_if, return_if };
  Kind kind;
  u32 operation, a, b, target;  // each is reduced to the choices that there are
  std::vector<Step> body, other_body;
};

std::vector<Step> random_steps(std::mt19937& random, int depth, bool is_in_loop) {
  using enum Step::Kind;
  const auto next = [&] { return static_cast<u32>(random()); };
  std::vector<Step::Kind> kinds = {keep, keep, snapshot, snapshot, assign, assign, assign, copy, swap};
  if (depth < 3) kinds.insert(kinds.end(), {branch, loop});
  if (is_in_loop) kinds.insert(kinds.end(), {break_if, continue_if});
  if (depth == 3) kinds.push_back(return_if);
  std::vector<Step> steps(depth == 0 ? 25 : 1 + next() % 5);
  for (Step& step : steps) {
    step = {kinds[next() % kinds.size()], next(), next(), next(), next() % kVariables};
    if (step.kind == branch || step.kind == loop)
      step.body = random_steps(random, depth + 1, is_in_loop || step.kind == loop);
    if (step.kind == branch) step.other_body = random_steps(random, depth + 1, is_in_loop);
  }
  if (depth > 0) steps.push_back({assign, next(), next(), next(), next() % kVariables});
  return steps;
}

// One formula serves both sides, since the DSL's operators are C++'s.
template <class Result, class A, class B>
Result combine(u32 operation, const A& a, const B& b) {
  switch (operation % 7) {
    case 0: return a + b;
    case 1: return a - b * 3;
    case 2: return a ^ (b >> 3);
    case 3: return (a << (b & 15)) + 1;
    case 4: return a / (b | 1);
    case 5: return ~a & (b + operation);
    default: return a * b + operation;
  }
}

class HostMachine {
 public:
  enum class Flow : u8 { on, break_, continue_, return_ };

  Flow run(const std::vector<Step>& steps, std::vector<u32> kept) {
    for (const Step& step : steps) {
      if (const Flow flow = run(step, kept); flow != Flow::on) return flow;
    }
    return Flow::on;
  }

  std::array<u32, kVariables> variables{};

 private:
  Flow run(const Step& step, std::vector<u32>& kept) {
    using enum Step::Kind;
    u32& target = variables[step.target];
    u32& a = variables[step.a % kVariables];
    const u32 b = kept[kept.size() - 1 - step.b % std::min<std::size_t>(kept.size(), 3)];
    switch (step.kind) {
      case keep: kept.push_back(combine<u32>(step.operation, a, b)); break;
      case snapshot: kept.push_back(a); break;
      case assign: target = combine<u32>(step.operation, a, b); break;
      case copy: target = b; break;
      case swap: std::swap(target, a); break;
      case branch: return run((a ^ b) % 3 == 0 ? step.body : step.other_body, kept);
      case loop: return run_loop(step, a % 6, kept);
      case break_if: return a % 5 == 0 ? Flow::break_ : Flow::on;
      case continue_if: return a % 3 == 0 ? Flow::continue_ : Flow::on;
      case return_if: return a % 31 == 1 ? Flow::return_ : Flow::on;
    }
    return Flow::on;
  }

  Flow run_loop(const Step& step, u32 end, std::vector<u32> kept) {
    kept.push_back(0);
    for (; kept.back() < end; kept.back() += 1 + step.b % 2) {
      const Flow flow = run(step.body, kept);
      if (flow == Flow::return_) return flow;
      if (flow == Flow::break_) break;
    }
    return Flow::on;
  }
};

struct DeviceMachine {
  void run(const std::vector<Step>& steps, std::vector<Val<u32>> kept) {
    for (const Step& step : steps) run(step, kept);
  }

  void run(const Step& step, std::vector<Val<u32>>& kept) {
    using enum Step::Kind;
    Var<u32>& target = variables[step.target];
    Var<u32>& a = variables[step.a % kVariables];
    const Val b = kept[kept.size() - 1 - step.b % std::min<std::size_t>(kept.size(), 3)];
    switch (step.kind) {
      case keep: kept.push_back(combine<Val<u32>>(step.operation, a, b)); break;
      case snapshot: kept.emplace_back(a); break;
      case assign: target = combine<Val<u32>>(step.operation, a, b); break;
      case copy: target = b; break;
      case swap: std::swap(target, a); break;
      case branch:
        k.if_((a ^ b) % 3 == 0, [&] { run(step.body, kept); }).else_([&] { run(step.other_body, kept); });
        break;
      case loop:
        k.for_(0, a % 6, {.step = 1 + step.b % 2, .unroll = 1 + step.operation % 2}, [&](Val<u32> i) {
          std::vector<Val<u32>> with_index = kept;
          with_index.push_back(i);
          run(step.body, with_index);
        });
        break;
      case break_if: k.break_if(a % 5 == 0); break;
      case continue_if: k.continue_if(a % 3 == 0); break;
      case return_if: k.return_if(a % 31 == 1); break;
    }
  }

  KernelBuilder& k;
  Tile<Var<u32>> variables;
};

TEST_CASE("random programs compute what the host does") {
  PTXKIT_ON_EACH_DEVICE(device);
  const int programs = device.properties().is_simulator ? 300 : 40;  // a GPU's compiler takes far longer
  for (int seed = 0; seed < programs; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const std::vector<Step> steps = random_steps(random, 0, false);

    std::vector<u32> wanted(std::size_t{kThreads} * kVariables);
    for (u32 t = 0; t < kThreads; ++t) {
      HostMachine host;
      for (u32 v = 0; v < kVariables; ++v) host.variables[v] = t * 2654435761U + v;
      if (host.run(steps, {t}) == HostMachine::Flow::on)
        std::ranges::copy(host.variables, &wanted[std::size_t{t} * kVariables]);
    }

    const auto body = [&](KernelBuilder& k, Global<u32> out) {
      const Val t = k.thread_id().x;
      DeviceMachine machine{k, {kVariables, [&](int v) { return t * 2654435761U + v; }}};
      machine.run(steps, {t});
      store_vector(out + t * kVariables, machine.variables);
    };
    const std::string ptx = emit_ptx(value_of(build("random", body, device.target())));
    REQUIRE(emit_ptx(value_of(parse_ptx(ptx))) == ptx);
    const auto out = value_of(device.upload(std::vector<u32>(wanted.size())));
    REQUIRE_OK(value_of(device.load_ptx(ptx)).launch({.grid = 1, .block = kThreads}, {out}));
    REQUIRE(value_of(out.download()) == wanted);
  }
}

}  // namespace
}  // namespace ptxkit::testing

#include "sanitizer/findings.h"

#include <set>

#include <ptxkit/ptxir/detail/text.h>

#include "sanitizer/sanitizer.h"

namespace ptxkit::sim::sanitizer {
namespace {

using detail::concat;

// An unrolled kernel without line information can race at thousands of pairs of lines.
constexpr std::size_t kMaxFindings = 100;

bool only_reads(const Instruction& instruction) {
  const Op op = instruction.op;
  return op == Op::ld || op == Op::ldu || op == Op::ldmatrix || op == Op::wmma_load;
}

bool is_copy(const Instruction& instruction) {
  const Op op = instruction.op;
  return op == Op::cp_async || op == Op::cp_async_bulk || op == Op::cp_reduce_async_bulk;
}

std::string action_of(const SanitizedProgram& program, u32 index) {
  const Instruction& instruction = program.launch.code[index];
  if (is_copy(instruction)) return "asynchronous copy";
  if (instruction.op == Op::atom || instruction.op == Op::red) return "atomic update";
  const char* const verb = only_reads(instruction) ? "read" : "write";
  if (!program.effect(index).is_strong()) return verb;
  return concat(instruction.statement->modifiers.has(Mod::volatile_) ? "volatile " : "atomic ", verb);
}

// Why the two accesses race, in terms of what would mend it.
const char* cause_of(const SanitizedProgram& program, const Event& a, const Event& b) {
  const Effect& first = program.effect(a.instruction);
  const Effect& second = program.effect(b.instruction);
  if (first.is_strong() && second.is_strong()) {
    return first.element_size == second.element_size
               ? "they are not atomic to each other, since the scope of one leaves out the other's thread"
               : "they are not atomic to each other, since their sizes differ";
  }
  if (is_copy(program.launch.code[a.instruction]) || is_copy(program.launch.code[b.instruction])) {
    return "a copy lasts from its issue until it is waited for, and other threads need a barrier at both "
           "ends";
  }
  if (a.block != b.block) {
    return program.scope_between(a.block, b.block) == Scope::cluster
               ? "no cluster barrier, nor a release and an acquire of wide enough scope, orders the two "
                 "blocks"
               : "no release and acquire at GPU scope (such as a fence on each side) orders the two blocks";
  }
  return a.thread / kWarpSize == b.thread / kWarpSize
             ? "no barrier orders the two lanes, and a warp need not run in lockstep"
             : "no barrier orders the two warps";
}

const char* describe(Use use) {
  switch (use) {
    case Use::branch: return "decides a branch";
    case Use::guard: return "decides whether an instruction runs";
    case Use::address: return "is used as an address";
    case Use::global_store: return "is stored to global memory";
    default: return "steers a barrier or a warp operation";
  }
}

std::string describe(const LaunchState& launch, const Origin& origin) {
  switch (origin.kind) {
    case Origin::Kind::memory:
      return concat(launch.describe(*origin.memory, origin.offset), ", which nothing has written");
    case Origin::Kind::local_memory: return "local memory that nothing has written";
    case Origin::Kind::unset_register: return "a register that nothing has set";
    default: return concat("a shuffle from lane ", origin.offset, ", which takes no part in it");
  }
}

// Equal for findings that a reader would call the same.
std::string identity_of(const Finding& finding) {
  std::string identity = concat(name_of(finding.kind), " ", finding.kernel);
  for (const Finding::Site& site : finding.sites) {
    identity += concat("\n", site.action, " ", site.code.ptx_file);
    if (site.code.source.empty()) identity += concat(":", site.code.ptx_line, " ", site.code.instruction);
    for (const SourceFrame& frame : site.code.source) identity += concat(" ", frame.file, ":", frame.line);
  }
  return identity;
}

}  // namespace

std::string* FindingLog::count(Finding::Kind kind, std::array<Event, 2> events, u64 offset) {
  Example& example = examples_[{kind, {events[0].instruction, events[1].instruction}}];
  const bool is_first = Example{events, offset}.precedes(example);
  ++example.count;
  if (!is_first) return nullptr;
  example.events = events;
  example.offset = offset;
  return &example.message;
}

void FindingLog::add_race(Event one, Event other, const Memory& memory, u64 offset) {
  // Which of the two ran first is chance, so the order is by what they are: a write before a read.
  const auto rank = [&](const Event& event) {
    return std::tuple(only_reads(program_.launch.code[event.instruction]), event.instruction, event);
  };
  if (rank(other) < rank(one)) std::swap(one, other);
  if (std::string* message = count(Finding::Kind::race, {one, other}, offset)) {
    *message = concat(action_of(program_, one.instruction), " and ", action_of(program_, other.instruction),
                      " of ", program_.launch.describe(memory, offset), ": ", cause_of(program_, one, other));
  }
}

void FindingLog::add_undefined(Use use, Event event, const Origin& origin) {
  const Event source = origin.is_located ? origin.event : event;
  if (std::string* message = count(Finding::Kind::uninitialized, {event, source}, origin.offset)) {
    *message =
        concat("an undefined value ", describe(use), "; it comes from ", describe(program_.launch, origin));
  }
}

void FindingLog::merge(FindingLog& other) {
  for (auto& [key, theirs] : other.examples_) {
    Example& ours = examples_[key];
    const u64 total = ours.count + theirs.count;
    if (theirs.precedes(ours)) ours = std::move(theirs);
    ours.count = total;
  }
  other.examples_.clear();
}

Finding FindingLog::make_finding(Finding::Kind kind, const Example& example) const {
  const LaunchState& launch = program_.launch;
  Finding finding{.kind = kind, .kernel = launch.kernel, .message = example.message, .count = example.count};
  const auto add_site = [&](std::string action, const Event& event) {
    finding.sites.push_back(
        launch.site(std::move(action), event.block, event.thread, launch.code[event.instruction]));
  };
  const auto& [first, second] = example.events;
  if (kind == Finding::Kind::race) {
    add_site(action_of(program_, first.instruction), first);
    add_site(action_of(program_, second.instruction), second);
  } else {
    add_site("use", first);
    if (second != first) add_site("origin", second);
  }
  return finding;
}

void FindingLog::report(std::vector<Finding>& findings) const {
  std::vector<Finding> all;
  std::set<u32> racing;
  for (const auto& [key, example] : examples_) {
    if (key.kind == Finding::Kind::race) {
      racing.insert(key.instructions.begin(), key.instructions.end());
    } else if (racing.contains(key.instructions[1])) {
      continue;  // A read that races may or may not come before the first write; the race is the fault.
    }
    all.push_back(make_finding(key.kind, example));
  }
  fold_findings(all, findings);
}

}  // namespace ptxkit::sim::sanitizer

void ptxkit::sim::fold_findings(std::span<const Finding> findings, std::vector<Finding>& list) {
  if (findings.empty()) return;
  std::map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < list.size(); ++i) places.emplace(sanitizer::identity_of(list[i]), i);
  for (const Finding& finding : findings) {
    std::string identity = sanitizer::identity_of(finding);
    if (const auto found = places.find(identity); found != places.end()) {
      list[found->second].count += finding.count;
    } else if (list.size() < sanitizer::kMaxFindings) {
      places.emplace(std::move(identity), list.size());
      list.push_back(finding);
    }
  }
}

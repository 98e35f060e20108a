// Feeds every form of the instruction table to ptxas, and through our own parser and printer.
#include <map>

#include <absl/strings/str_split.h>

#include <ptxkit/emit.h>

#include "support/catch.h"
#include "support/instructions.h"
#include "support/toolkit.h"

namespace ptxkit::testing {
namespace {

using namespace detail;

constexpr std::size_t kOpcodesPerForm = 48;

// Instructions, by the version and the architecture to assemble them for.
using Batches = std::map<std::pair<PtxVersion, int>, std::string>;

Level lowest_buildable(Level level) {
  const Target target = *std::ranges::find_if(Target::all(), [&](Target t) { return t.sm >= level.sm; });
  return {std::max(level.version, target.lowest_version()), target.sm};
}

Batches batches_at(Level (*choose)(Level lowest)) {
  Batches batches;
  for (std::size_t op = 0; op < std::size(kOpNames); ++op) {
    for (const Form& form : forms_of(static_cast<Op>(op))) {
      for (const Modifiers& modifiers : sample_of(form, kOpcodesPerForm)) {
        const Level level = choose(form.level_with(modifiers));
        if (form.removed && level.version >= form.removed->version) continue;
        if (form.op == Op::cvta && modifiers.has(Mod::u32)) continue;  // ptxas has dropped 32-bit addresses
        for (const Operands operands : {Operands::fewest, Operands::most, Operands::constants}) {
          batches[{level.version, level.sm}] += instruction_text(form, modifiers, operands) + '\n';
        }
      }
    }
  }
  return batches;
}

// The first of ptxas's complaints, each with the line that it is about.
std::string complaints(const absl::Status& status, const std::string& ptx) {
  const std::vector<std::string> lines = absl::StrSplit(ptx, '\n');
  std::string text;
  for (const std::string& message : std::vector<std::string>(absl::StrSplit(status.message(), '\n'))) {
    const std::size_t at = message.find(", line ");
    if (text.size() > 4000 || message.find("warning") != std::string::npos) continue;
    text += concat(message, "\n  ",
                   at == std::string::npos ? "" : lines[std::stoi(message.substr(at + 7)) - 1], "\n");
  }
  return text;
}

void check(const Batches& batches) {
  const bool has_ptxas = has_tool("ptxas");
  for (const auto& [level, lines] : batches) {
    const auto [version, sm] = level;
    INFO("PTX " << version.name() << ", sm_" << sm);
    const Module module = value_of(parse_ptx(module_around(lines, version, Target{sm})));
    CHECK(module.notes().empty());
    const std::string ptx = emit_ptx(module);
    CHECK((emit_ptx(value_of(parse_ptx(ptx))) == ptx));
    if (!has_ptxas) continue;
    const absl::Status status = assemble(ptx, Target{sm}).status();
    INFO(complaints(status, ptx));
    CHECK(status.ok());
  }
}

TEST_CASE("every form assembles for its lowest version and architecture") {
  check(batches_at(lowest_buildable));
}

TEST_CASE("every form assembles for the newest version and architecture") {
  check(batches_at([](Level /*lowest*/) { return Level{{9, 0}, Target::all().back().sm}; }));
}

TEST_CASE("near misses are refused, as ptxas refuses them") {
  const std::string line = GENERATE(
      "ld.global.ca.nc.L1::evict_first.b32 %b32_0, [%u64_1];", "ld.global.b32 %b32_0, [%b128_1];",
      "mbarrier.arrive.shared::cluster.b64 %b64_0, [%u64_1];", "vadd.u32.u32.u32.add %u32_0, %u32_1, %u32_2;",
      "elect.sync %b32_0, 1;", "add.u16x2 %u32_0, %u32_1, %u32_2;", "stackrestore.u64 8;",
      "redux.sync.add.u32 %u32_0, %u32_1, %f32_0;", "mul.u32 %u32_0, %u32_1, %u32_2;");
  INFO(line);
  const std::string ptx = module_around(line, {8, 3}, Target{90});
  CHECK_THAT(error_of(parse_ptx(ptx)), Mentions("<ptx>:2:1: error: "));
  if (has_tool("ptxas")) CHECK_FALSE(assemble(ptx, Target{90}).ok());
}

}  // namespace
}  // namespace ptxkit::testing

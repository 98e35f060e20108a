#include <bit>

#include <absl/strings/str_replace.h>

#include <ptxkit/emit.h>
#include <ptxkit/ptxir/detail/ir.h>
#include <ptxkit/ptxir/detail/text.h>

#include "emit/source_files.h"
#include "support/catch.h"

namespace ptxkit::testing {
namespace {

using namespace detail;

// `top` is on line 2, and `body` on line 4.
std::string module_with(std::string_view body, std::string_view top = "") {
  return concat(".version 8.0 .target sm_90 .address_size 64\n", top,
                "\n.entry k(.param .u64 p) { .reg .b32 %r<4>; .reg .b64 %rd<4>; .reg .pred %p;\n", body,
                "\n}\n");
}

std::vector<u8> bytes_of(std::string_view declaration) {
  const Module module = value_of(parse_ptx(module_with("", declaration)));
  return ModuleAccess::ir(module).variables.front().initial_bytes.value();
}

TEST_CASE("constant expressions follow PTX's rules") {
  const std::pair<const char*, s64> cases[] = {{"010 + 0x10 + 0b10", 26},
                                               {"1 + 2 * 3 << 1", 14},
                                               {"-7 / 2", -3},
                                               {"-7 % 4", 1},
                                               {"-8 >> 1", -4},
                                               {"~0 >> 63", 1},
                                               {"-1 < 0U", 0},
                                               {"(.s64)~0 >> 1", -1},
                                               {"0 ? 1 : !0 ? 2 : 3", 2},
                                               {"WARP_SZ - 1", 31},
                                               {"1.5 < 2.0", 1},
                                               {"6 & 3 ^ 1 | 8", 11},
                                               {"(1 << 63) / -1", std::numeric_limits<s64>::min()}};
  for (const auto& [text, expected] : cases) {
    INFO(text);
    std::array<u8, 8> bytes{};
    std::ranges::copy(bytes_of(concat(".global .s64 x = ", text, ";")), bytes.begin());
    CHECK(std::bit_cast<s64>(bytes) == expected);
  }
}

TEST_CASE("initial values are laid out as ptxas lays them out") {
  CHECK(bytes_of(".const .f32 x = 1.0;") == std::vector<u8>{0, 0, 0x80, 0x3f});
  CHECK(bytes_of(".global .u8 x[2][2] = {{1}, {2, 3}};") == std::vector<u8>{1, 2, 3});
  CHECK(bytes_of(".global .u8 x = 0xff00(0x1234);") == std::vector<u8>{0x12});
}

TEST_CASE("a name means its innermost declaration") {
  const Module module =
      value_of(parse_ptx(module_with("L: { .reg .b32 %r<2>; add.u32 %r1, %r3, 0; bra L; L: } bra L;")));
  const Function& kernel = ModuleAccess::ir(module).functions.front();
  std::vector<u32> sets;
  std::vector<u32> labels;
  for (const Operand& operand : kernel.operands) {
    if (operand.kind == Operand::Kind::reg) sets.push_back(kernel.registers[operand.id].set);
    if (operand.kind == Operand::Kind::label) labels.push_back(operand.id);
  }
  CHECK(sets == std::vector<u32>{3, 0});
  CHECK(labels == std::vector<u32>{1, 0});
}

TEST_CASE("only the registers that are used take memory") {
  const Module module = value_of(parse_ptx(module_with(".reg .b32 x<2000000000>; mov.b32 x1999999999, 0;")));
  CHECK(ModuleAccess::ir(module).functions.front().registers.size() == 1);
}

TEST_CASE("an error shows its line") {
  const auto result = parse_ptx(module_with("\tadd.u32 %r1, %r7, 1;"), "a.ptx");
  CHECK(result.status().code() == absl::StatusCode::kFailedPrecondition);
  CHECK(error_of(result) ==
        "a.ptx:4:15: error: '%r7' is not declared; no .reg above covers it\n"
        "   add.u32 %r1, %r7, 1;\n"
        "                ^");
}

TEST_CASE("mistakes in a body are named") {
  const std::pair<std::string, const char*> cases[] = {
      {"mov.u32 %r1, 1\nret;", "expected ';'"},
      {"{ L: } bra L;", "'L' is neither declared"},
      {"L: L:", "already declared in this scope"},
      {".reg .b32 %r1;", "already declared in this scope, on line 3"},
      {".reg .b32 q2, q<3>;", "already declared"},
      {".reg .b32 p;", "already declared"},
      {".reg .b32 WARP_SZ;", "reserves"},
      {".reg .b32 %tid; mov.u32 %tid, %tid.x;", "hides the special register"},
      {".reg .bf16 h;", "declare it as .b16"},
      {"@%r1 ret;", "not a predicate"},
      {"ld.global.u32 %r1, [%rd1-4];", "'+-'"},
      {"add.u32 %r1+4, %r1, 1;", "expected ';'"},
      {".local .b32 a[4]; ld.local.b32 %r1, a[%p];", "an index is a constant, or an integer register"},
      {".func f(.param .u64 x); call f, (p);", "cannot be passed on"},
      {"mov.u32 %r1, 09;", "not a number"},
      {"mov.u32 %r1, 1 / 0;", "division by zero"},
      {"mov.u64 %rd1, 99999999999999999999;", "64 bits"},
      {"mov.u32 %r1, 1 + 1.0;", "don't mix"},
      {"add.u32 %r1, %rd1, 1;", "operand 2"},
      {"// caf\xC3\xA9", "non-ASCII byte 0xc3"},
      {std::string("ret;\0", 5), "NUL"},
      {"#define N 4", "cpp"},
      {"/* open", "no closing"},
      {".local .b8 x<100000>;", "65536"},
      {std::string(100000, '{'), "nest more than"},
      {"mov.u32 %r1, " + std::string(100000, '('), "nests more than"},
      {"mov.u32 %r1, " + std::string(100000, '-'), "nests more than"},
      {"mov.b32 %r1, " + std::string(100000, '{'), "expected an operand"}};
  for (const auto& [body, words] : cases) {
    CHECK_THAT(error_of(parse_ptx(module_with(body))), Mentions("<ptx>:4:") && Mentions(words));
  }
}

TEST_CASE("mistakes outside functions are named") {
  const std::pair<const char*, const char*> cases[] = {
      {".global .u32 a[2] = {1, 2, 3};", "room for 2"},
      {".global .u32 a[];", "needs a size"},
      {".global .f32 a = 1;", "floating-point"},
      {".global .u64 a = b;", "declared above"},
      {".shared .u32 a = 1;", "initial value"},
      {".global .align 3 .u32 a;", "power of two"},
      {".func f() { ret; } .func f() { ret; }", "already defined"},
      {".func f(.param .b32 x); .func f(.param .b64 x) { ret; }", "other parameters"},
      {".func f(); .alias f, f;", ".alias takes"},
      {".target sm_7", "unknown architecture"}};
  for (const auto& [top, words] : cases) {
    CHECK_THAT(error_of(parse_ptx(module_with("", top))), Mentions("<ptx>:2:") && Mentions(words));
  }
}

TEST_CASE("files are taken as tools save them, or the cause is named") {
  const std::string text = read_source("tests/emit/data/syntax.ptx");
  const std::string printed = emit_ptx(value_of(parse_ptx(text)));
  CHECK(emit_ptx(value_of(parse_ptx(absl::StrReplaceAll(text, {{"\n", "\r\n"}}) + '\0'))) == printed);
  CHECK_THAT(error_of(parse_ptx("\xEF\xBB\xBF" + text)), Mentions("byte order mark"));
  CHECK_THAT(error_of(parse_ptx("\177ELF")), Mentions("compiled binary"));
  CHECK_THAT(error_of(parse_ptx("")), Mentions("<ptx>:1:1: error: expected .version"));
}

TEST_CASE("a file that is cut anywhere gives a module or a placed error") {
  const std::string text = read_source("tests/emit/data/syntax.ptx");
  for (std::size_t size = 0; size < text.size(); ++size) {
    const absl::Status status = parse_ptx(std::string(text, 0, size)).status();
    if (!status.ok()) REQUIRE_THAT(error_of(status), Mentions("<ptx>:") && !Mentions("<ptx>:0"));
  }
}

}  // namespace
}  // namespace ptxkit::testing

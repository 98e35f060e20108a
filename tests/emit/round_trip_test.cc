// What we print must mean what was read. The oracle is the machine code that ptxas makes of both.
#include <absl/strings/str_replace.h>

#include <ptxkit/emit.h>
#include <ptxkit/ptxir/detail/verifier.h>

#include "emit/source_files.h"
#include "support/catch.h"
#include "support/toolkit.h"

namespace ptxkit::testing {
namespace {

using namespace detail;

// The printed text, which must survive a second round unchanged.
std::string printed(const Module& module) {
  const std::string text = emit_ptx(module);
  CHECK(emit_ptx(value_of(parse_ptx(text))) == text);
  return text;
}

void check_same_code(const std::string& ptx) {
  const Module module = value_of(parse_ptx(ptx));
  const std::string ours = printed(module);
  if (!has_tool("ptxas") || !has_tool("nvdisasm")) return;
  const auto code_of = [&](const std::string& text) {
    return value_of(disassemble(value_of(assemble(text, module.target())).cubin));
  };
  CHECK((code_of(ours) == code_of(ptx)));
}

TEST_CASE("the corners of the syntax survive") { check_same_code(read_source("tests/emit/data/syntax.ptx")); }

TEST_CASE("shorthands are spelt out, in names that hide none of the user's") {
  const std::string text = printed(value_of(
      parse_ptx(".version 7.0 .target sm_80 .address_size 64 .global .u32 a[8];"
                ".entry k() { .reg .u32 %ptxkit_part<1>; st.u32 a[%ptxkit_part0+1], %ptxkit_part0+2; }")));
  CHECK_THAT(text, Mentions("%ptxkit_part1, %ptxkit_part0, 1;") && Mentions("cvta.global.u64") &&
                       Mentions("[%ptxkit_part4], %ptxkit_part5;"));
  if (has_tool("ptxas")) REQUIRE_OK(assemble(text, Target{80}).status());
}

TEST_CASE("PTX for the first GPUs survives") {
  const std::string text = printed(value_of(parse_ptx(
      ".version 1.4 .target sm_10, map_f64_to_f32 .entry k(.param .u64 p) { .reg .u16 %rh; .reg .f32 %f; "
      "mov.u16 %rh, %tid.x; mad.f32 %f, %f, %f, %f; exit; }")));
  if (has_tool("ptxas")) REQUIRE_OK(assemble(text, Target{75}).status());
}

TEST_CASE("nvcc's output survives") {
  if (!has_tool("nvcc")) return;
  const std::string option = GENERATE("-lineinfo", "-G");
  const std::string ptx =
      value_of(compile_cuda(read_source("tests/emit/data/features.cu"), Target{90}, {option}));
  // We print [a+0] as [a], for which a debug build picks other registers.
  check_same_code(absl::StrReplaceAll(ptx, {{"+0]", "]"}}));
}

TEST_CASE("the layout is for people, and keeps their comments") {
  const std::string text =
      "// Licence\n.version 7.0 .target sm_80 .global .u32 g; // about g\n"
      ".entry k(.param .u32 n){.reg .pred p;.reg .f32 %f<2>;.reg .b32 %r<0>;mov.f32 %f1,0f3FC00000;"
      "again:@!p bra again;/* why */\n//done\nret;}";
  CHECK(printed(value_of(parse_ptx(text))) == R"(// Licence

.version 7.0
.target sm_80
.address_size 64

// about g
.global .u32 g;

.entry k(
  .param .u32 n
)
{
  .reg .pred p;
  .reg .f32 %f<2>;

  mov.f32               %f1, 0f3FC00000;  // 1.5

again:
  @!p bra               again;  // why

  // done
  ret;
}
)");
}

TEST_CASE("text from users stays text") {
  Ir ir;
  ir.texts = {"caf\xC3\xA9\n.entry injected() { ret; }\r.entry too() { ret; }"};
  ir.items = {{Item::Kind::comment, 0}};
  ir.source_files = {{1, "C:\\caf\xC3\xA9\"\n.cc"}};
  const std::string text = printed(value_of(verify(ir)));
  const Module module = value_of(parse_ptx(text));
  CHECK(module.kernels().empty());
  CHECK(ModuleAccess::ir(module).source_files.front().path == ir.source_files.front().path);
  if (has_tool("ptxas")) REQUIRE_OK(assemble(text, ir.target).status());
}

}  // namespace
}  // namespace ptxkit::testing

// Each fault of parsed PTX, with its message and its place. Those of built kernels are in
// builders/errors_test.cc.
#include <ptxkit/emit.h>

#include "support/catch.h"
#include "support/toolkit.h"

namespace ptxkit::testing {
namespace {

struct Fault {
  std::string instruction;
  std::string message;
  std::string version = "8.0";
  int sm = 80;
};

// The instruction stands at line 7, column 3.
std::string module_with(const Fault& fault) {
  return ".version " + fault.version + "\n.target sm_" + std::to_string(fault.sm) + R"(
.address_size 64
.shared .b32 s; .func (.param .b32 r) f(.param .b64 a) { ret; }
.entry k() {
  .reg .pred %p; .reg .b16 %h; .reg .u32 %r; .reg .u64 %rd; .reg .f32 %f;
  )" + fault.instruction +
         "\n}\n";
}

TEST_CASE("the verifier refuses what ptxas does, and says why and where") {
  const std::vector<Fault> faults = {
      {"mul.u32 %r, %r, %r;", "the nearest forms are:\n    mul .lo|.hi"},
      {"add.fast.f32 %f, %f, %f;", "there is no instruction 'add.fast.f32'"},
      {"ld.global.f16 %h, [%rd];", "there is no instruction 'ld.global.f16'"},
      {"cvt.f32.u32 %f, %r;", "there is no instruction 'cvt.f32.u32'"},
      {"add.u32 %r, %r;", "it takes 3 operands, not 2"},
      {"add.u32 %r, %r, %rd;", "operand 3 must be .u32, but %rd is .u64"},
      {"add.f32 %f, %r, %f;", "operand 2 must be .f32, but %r is .u32"},
      {"mul.wide.u32 %r, %r, %r;", "operand 1 must be .u64"},
      {"add.u32 1, %r, %r;", "must be a register"},
      {"add.u32 %r, %r, 1.5;", "a floating-point constant"},
      {"add.f16 %h, %h, 1.5;", "no .f16 constants"},
      {"add.u32 %r, %tid.x, 1;", "`mov` it into a register first"},
      {"add.u32 _, %r, %r;", "cannot be '_'"},
      {"ld.global.u32 %r, %rd;", "must be an address in brackets"},
      {"ld.global.u32 %r, [%f];", "must be an integer address"},
      {"ld.global.u32 %r, [s];", "'s', which is in another state space"},
      {"ld.global.v4.u32 {%r, %r}, [%rd];", "must be 4 values in braces"},
      {"cp.async.ca.shared.global [s], [%rd], 12;", "must be 4 or 8 or 16"},
      {"bra %r;", "must be a label"},
      {"call (%r), f, (%rd, %rd);", "'f' has 1 argument(s), not 2"},
      {"call (%r), f, (%r);", "has 8 bytes, not 4"},
      {"redux.sync.add.u32 %r, %r, -1;", "needs sm_80 or later, but the target is sm_75", "8.0", 75},
      {"mov.u32 %r, %cluster_ctarank;", "%cluster_ctarank needs sm_90"},
      {"bmsk.wrap.b32 %r, %r, %r;", "needs PTX 7.6 or later, but the version is 7.0", "7.0"},
      {"shfl.up.b32 %r, %r, 1, 0;", "was removed in PTX 6.4"},
  };
  const bool has_ptxas = has_tool("ptxas");
  for (const Fault& fault : faults) {
    CAPTURE(fault.instruction);
    CHECK_THAT(error_of(parse_ptx(module_with(fault), "k.ptx")),
               Mentions("k.ptx:7:3: error: ") && Mentions(fault.message));
    if (has_ptxas) CHECK_FALSE(assemble(module_with(fault), Target{fault.sm}).ok());
  }
  REQUIRE_OK(parse_ptx(module_with({"ret;"})).status());
  if (has_ptxas) REQUIRE_OK(assemble(module_with({"ret;"}), Target{80}).status());
}

TEST_CASE("a fault is found after a sound instruction with the same opcode") {
  const std::pair<std::string, std::string> pairs[] = {
      {"add.u32 %r, %r, %r;", "add.u32 %r, %r, %rd;"},
      {"add.u32 %r, %r, %r;", "add.u32 %r, %r;"},
      {"add.u32 %r, %r, %r;", "add.u32 %r, %r, [%r];"},
      {"add.u32 %r, %r, 1;", "add.u32 %r, %r, 1.0;"},
      {"selp.u32 %r, %r, %r, %p;", "selp.u32 %r, %r, !%r, %p;"},
      {"mov.u32 %r, %tid.x;", "mov.u32 %r, %cluster_ctarank;"},
      {"ld.global.u32 %r, [%rd+4];", "ld.global.u32 %r, [%f+4];"},
      {"ld.global.v2.u32 {%r, %r}, [%rd];", "ld.global.v2.u32 {%r, %h}, [%rd];"},
      {"cp.async.ca.shared.global [s], [%rd], 8;", "cp.async.ca.shared.global [s], [%rd], 12;"},
  };
  for (const auto& [sound, faulty] : pairs) {
    CAPTURE(faulty);
    CHECK_THAT(error_of(parse_ptx(module_with({sound + "\n  " + faulty}))),
               Mentions(":8:") && !Mentions(":7:"));
  }
}

TEST_CASE("the verifier reports several faults at once, and a version that lacks the target") {
  CHECK_THAT(error_of(parse_ptx(module_with({"mul.u32 %r, %r, %r;\n  bra %r;"}))),
             Mentions(":7:3:") && Mentions(":8:3:"));
  CHECK_THAT(error_of(parse_ptx(module_with({"ret;", "", "7.0", 90}))),
             Mentions(":2:") && Mentions("needs .version 7.8"));
}

TEST_CASE("beyond what the table covers, an unknown form is opaque") {
  const std::string packed_add = "add.f32x2 %rd, %rd, %rd;";
  CHECK_FALSE(parse_ptx(module_with({packed_add, "", "8.6", 90})).ok());
  const Module module = value_of(parse_ptx(module_with({packed_add + packed_add, "", "8.6", 100})));
  REQUIRE(module.notes().size() == 1);
  CHECK_THAT(module.notes()[0], Mentions(":7:3: note: 'add.f32x2'"));
}

TEST_CASE("a signature has the parameters, the bounds, and the shared memory that calls reach") {
  const Module module = value_of(parse_ptx(R"(.version 8.0
    .target sm_90
    .address_size 64
    .shared .align 16 .b8 used[100], unused[1000];
    .func f() { st.shared.u8 [used], 1; ret; }
    .entry k(.param .u16 a, .param .align 8 .b8 b[24]) .maxntid 16, 4 .reqnctapercluster 2 {
      .shared .u32 own;
      st.shared.u32 [own], 1;
      call f;
    })"));
  const Signature& signature = module.kernels()[0];
  CHECK(signature.static_shared_bytes == 104);
  CHECK((signature.max_threads == 64 && signature.cluster == Dim3(2) && !signature.block));
  const Parameter& blob = signature.parameters.at(1);
  CHECK((blob.name == "b" && blob.size == 24 && blob.alignment == 8 && blob.is_array));
}

}  // namespace
}  // namespace ptxkit::testing

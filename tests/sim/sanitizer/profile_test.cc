#include <map>

#include "harness.h"

namespace ptxkit::testing {
namespace {

Profile profile_of(const std::string& body, Shape shape = {}, SimulatorOptions options = {}) {
  options.profile = true;
  return run_kernel(kernel_around(body, shape.second), "k", shape, options).profile.value();
}

Counters counters_of(const std::string& body, Shape shape = {}) { return profile_of(body, shape).total; }

TEST_CASE("global traffic is 32 bytes for each sector of each request") {
  const auto read_bytes = [](int stride, const char* load) {
    const Counters counters =
        counters_of(with("mad.wide.u32 %rd0, %t, $, %data;", std::to_string(stride)) + load);
    CHECK(counters.global_write_bytes == 0);
    return counters.global_read_bytes;
  };
  CHECK(read_bytes(0, "ld.global.u32 %r0, [%rd0];") == 32);
  CHECK(read_bytes(1, "ld.global.u8 %r0, [%rd0];") == 32);
  CHECK(read_bytes(4, "ld.global.u32 %r0, [%rd0];") == 128);
  CHECK(read_bytes(4, "ld.u32 %r0, [%rd0+4];") == 160);
  CHECK(read_bytes(4, "ld.global.u32 %r0, [%rd0]; ld.global.u32 %r0, [%rd0];") == 256);
  CHECK(read_bytes(4, "@%second ld.global.u32 %r0, [%rd0];") == 32);
  CHECK(read_bytes(8, "ld.global.u32 %r0, [%rd0];") == 256);
  CHECK(read_bytes(16, "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%rd0];") == 512);
  CHECK(read_bytes(400, "ld.global.u32 %r0, [%rd0];") == 1024);
  CHECK(read_bytes(8, "cp.async.ca.shared.global [%my_s], [%rd0], 4; cp.async.wait_all;") == 256);

  const Counters scattered =
      counters_of("and.b32 %r0, %t, 3; mad.wide.u32 %rd0, %r0, 64, %data; st.u32 [%rd0], 0;");
  CHECK(scattered.global_write_bytes == 128);
  CHECK(scattered.global_requested_bytes == 128);
  const Counters atomic = counters_of("atom.add.u32 %r0, [%data], 1; red.add.u32 [%data], 1;");
  CHECK((atomic.global_read_bytes == 32 && atomic.global_write_bytes == 64));
}

TEST_CASE("a bank conflict is an extra pass over shared memory") {
  const auto conflicts = [](int stride, const char* load, const char* index = "mov.u32 %r4, %t;") {
    return counters_of(index + with("mad.lo.u32 %r4, %r4, $, %s;", std::to_string(stride)) + load)
        .bank_conflicts;
  };
  const char* const word = "ld.shared.u32 %r0, [%r4];";
  CHECK(conflicts(0, word) == 0);
  CHECK(conflicts(4, word) == 0);
  CHECK(conflicts(8, word) == 1);
  CHECK(conflicts(12, word) == 0);
  CHECK(conflicts(128, word) == 31);
  CHECK(conflicts(128, word, "and.b32 %r4, %t, 3;") == 3);
  CHECK(conflicts(1, "ld.shared.u8 %r0, [%r4];") == 0);

  const char* const pair = "ld.shared.u64 %rd0, [%r4];";
  CHECK(conflicts(8, pair) == 0);
  CHECK(conflicts(8, pair, "xor.b32 %r4, %t, 21;") == 0);
  CHECK(conflicts(16, pair) == 2);

  const char* const quad = "ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [%r4];";
  CHECK(conflicts(0, quad) == 0);
  CHECK(conflicts(48, quad) == 0);
  CHECK(conflicts(32, quad) == 4);
  CHECK(conflicts(128, quad) == 28);

  const char* const matrices = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r1, %r2, %r3}, [%r4];";
  CHECK(conflicts(16, matrices) == 0);
  CHECK(conflicts(80, matrices) == 0);
  CHECK(conflicts(64, matrices) == 12);
  CHECK(conflicts(128, matrices) == 28);
}

TEST_CASE("instructions count once for each warp, and for each thread that reaches them") {
  const Shape shape{.grid = 5, .block = 40};
  const Counters empty = counters_of("", shape);
  CHECK(empty.thread_instructions == empty.warp_instructions * 20);

  const std::string body = "setp.lt.u32 %p0, %t, 4; @!%p0 bra end; add.u32 %r0, %t, 1; end:";
  for (const bool sanitize : {false, true}) {
    const Counters counters = profile_of(body, shape, {.sanitize = sanitize, .threads = 3}).total;
    CHECK(counters.warp_instructions - empty.warp_instructions == 5 * (2 * 2 + 1));
    CHECK(counters.thread_instructions - empty.thread_instructions == 5 * (2 * 40 + 4));
    CHECK(counters.divergent_branches == 5);
  }
}

TEST_CASE("rows are source lines, and add up over launches") {
  const std::string ptx = kernel_around(R"(
    .loc 1 10 1
    ld.global.u32 %r0, [%my_data];
    ld.global.u32 %r1, [%my_data];
    .loc 1 11 1
    mad.lo.u32 %r2, %t, 8, %s;
    st.shared.u32 [%r2], %r0;
    .loc 1 12 1)") + ".file 1 \"kernel.cc\"\n";
  const Device device = value_of(simulator({.profile = true}));
  const UntypedFunction function = value_of(device.load_ptx(ptx));
  const Buffer<u32> buffer = value_of(device.allocate<u32>(32));
  for (const u64 launches : {3, 1}) {
    for (u64 i = 0; i < launches; ++i)
      REQUIRE_OK(function.launch({.grid = 1, .block = 32}, {buffer, buffer, buffer}));
    const Profile profile = value_of(take_report(device)).profile.value();
    CHECK(profile.launches == launches);
    REQUIRE(profile.kernels.size() == 1);
    CHECK((profile.kernels[0].ptx == ptx && profile.kernels[0].shared_bytes >= 4096));

    std::map<int, Counters> rows;
    u64 instructions = 0;
    for (const Profile::Line& line : profile.lines) {
      instructions += line.counters.warp_instructions;
      if (!line.code.source.empty()) CHECK(rows.emplace(line.code.source[0].line, line.counters).second);
    }
    CHECK(instructions == profile.total.warp_instructions);
    CHECK((rows[10].global_read_bytes == 256 * launches && rows[10].bank_conflicts == 0));
    CHECK((rows[11].warp_instructions == 2 * launches && rows[11].bank_conflicts == launches));
    CHECK_THAT(to_string(profile), Mentions("\n  kernel.cc:11 ") && Mentions("\ntotal "));
  }
}

}  // namespace
}  // namespace ptxkit::testing

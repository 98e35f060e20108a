// Moves, loads, stores, atomics, module data and asynchronous copies.
#include <ptxkit/ptxir/detail/text.h>

#include "snippet.h"

namespace ptxkit::testing {
namespace {

using detail::concat;

Words counting(u32 count) {
  return table(count, [](u32 i) { return i; });
}

TEST_CASE("special registers describe a launch in three dimensions") {
  PTXKIT_ON_EACH_DEVICE(device);
  const auto function = value_of(device.load_ptx(R"(.version 7.0
    .target sm_75
    .address_size 64
    .visible .entry k(.param .u64 out) {
      .reg .b32 a, b, c, i, t; .reg .b64 p;
      mov.u32 i, %ctaid.z; mov.u32 a, %nctaid.y; mov.u32 b, %ctaid.y; mad.lo.u32 i, i, a, b;
      mov.u32 a, %nctaid.x; mov.u32 b, %ctaid.x; mad.lo.u32 i, i, a, b;
      mov.u32 t, %tid.z; mov.u32 a, %ntid.y; mov.u32 b, %tid.y; mad.lo.u32 t, t, a, b;
      mov.u32 a, %ntid.x; mov.u32 b, %tid.x; mad.lo.u32 t, t, a, b;
      mad.lo.u32 i, i, 105, t; ld.param.u64 p, [out]; mad.wide.u32 p, i, 4, p;
      mov.u32 a, %laneid; mov.u32 b, %lanemask_lt; mov.u32 c, %lanemask_ge; popc.b32 b, b; popc.b32 c, c;
      mad.lo.u32 a, b, 100, a; mad.lo.u32 a, c, 10000, a; st.global.u32 [p], a;
    })"));
  const auto out = value_of(device.allocate<u32>(24 * 105));
  REQUIRE_OK(function.launch({.grid = {2, 3, 4}, .block = {7, 5, 3}}, {out}));
  CHECK(value_of(out.download()) ==
        table(24 * 105, [](u32 i) { return 101 * (i % 105 % 32) + 10000 * (32 - i % 105 % 32); }));
}

TEST_CASE("mov packs and unpacks") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {R"(
    .reg .b128 wide;
    mov.b64 %rd0, {%t, 0x00050003}; mov.b128 wide, {%rd0, 7}; mov.b128 {%rd1, %rd2}, wide;
    mov.b64 {%h0, _, %h2, %h3}, %rd1; mov.b32 %r0, {%h3, %h0}; mov.b32 {%h0, %h1}, %r0; mov.b32 %r0, {%h1, %h0};
    mov.b64 {%r1, _}, %rd2; mad.lo.u32 %v, %r1, 256, %r0;)"});
  CHECK(outcome.results == table(32, [](u32 t) { return 0x50700 + t; }));
}

TEST_CASE("narrow loads extend by their type, into registers of any width") {
  PTXKIT_ON_EACH_HOPPER(device);
  const auto [type, expected] = GENERATE(
      std::pair{"u8", u64{0x81}}, std::pair{"s8", ~u64{0x7e}}, std::pair{"u16", u64{0x8281}},
      std::pair{"s16", ~u64{0x7d7e}}, std::pair{"u32", u64{0x84838281}}, std::pair{"s32", ~u64{0x7b7c7d7e}});
  const Outcome outcome = run(device, {.body = concat("ld.global.", type, " %v, [%data]; ld.global.", type,
                                                      " %rd0, [%data]; st.global.u64 [%data+8], %rd0;"
                                                      "st.global.u8 [%data+5], %rd0;"),
                                       .threads = 1,
                                       .data = {0x84838281, 0, 0, 0}});
  CHECK(outcome.results[0] == static_cast<u32>(expected));
  CHECK(outcome.data ==
        Words{0x84838281, 0x8100, static_cast<u32>(expected), static_cast<u32>(expected >> 32)});
}

TEST_CASE("vectors move whole, whether the lanes' addresses are in a row or not") {
  PTXKIT_ON_EACH_HOPPER(device);
  const u32 stride = GENERATE(1, 3);
  const u32 threads = GENERATE(32, 19);
  const auto [type, from, to] = GENERATE(std::tuple{"v4.u32", "{%r0, %r1, %r2, %r3}", "{%r2, %r3, %r0, %r1}"},
                                         std::tuple{"v2.u64", "{%rd1, %rd2}", "{%rd2, %rd1}"});
  const Outcome outcome =
      run(device, {.body = concat("mad.wide.u32 %rd0, %t, ", 16 * stride, ", %data; ld.global.", type, " ",
                                  from, ", [%rd0]; st.global.", type, " [%rd0], ", to, ";"),
                   .threads = static_cast<int>(threads),
                   .data = counting(384)});
  CHECK(outcome.data ==
        table(384, [&](u32 i) { return i / 4 % stride == 0 && i / 4 / stride < threads ? i ^ 2 : i; }));
}

TEST_CASE("one generic load reaches four state spaces") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = R"(
    .local .b32 own; .shared .b32 common[32];
    st.local.u32 [own], 20; mov.u32 %r0, common; mad.lo.u32 %r0, %t, 4, %r0; st.shared.u32 [%r0], 30;
    cvta.local.u64 %rd1, own; cvt.u64.u32 %rd2, %r0; cvta.shared.u64 %rd2, %rd2; cvta.const.u64 %rd3, fixed;
    and.b32 %r1, %t, 3; cvta.global.u64 %rd0, %data;
    setp.eq.u32 %p0, %r1, 1; @%p0 mov.u64 %rd0, %rd1;
    setp.eq.u32 %p0, %r1, 2; @%p0 mov.u64 %rd0, %rd2;
    setp.eq.u32 %p0, %r1, 3; @%p0 mov.u64 %rd0, %rd3;
    ld.u32 %v, [%rd0];
    isspacep.global %p0, %rd0; @%p0 add.u32 %v, %v, 1;
    isspacep.local %p0, %rd0; @%p0 add.u32 %v, %v, 2;
    isspacep.shared %p0, %rd0; @%p0 add.u32 %v, %v, 3;
    isspacep.const %p0, %rd0; @%p0 add.u32 %v, %v, 4;)",
                                       .declarations = ".const .b32 fixed = 40;",
                                       .data = {10}});
  CHECK(outcome.results == table(32, [](u32 t) { return 11 * (t % 4 + 1); }));
}

TEST_CASE("module variables start with their values, addresses and zeros") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {R"(
    ld.global.u64 %rd0, [pointers]; ld.u32 %r0, [%rd0];
    ld.global.u64 %rd0, [pointers+8]; ld.u32 %r1, [%rd0];
    ld.global.u32 %r2, [primes+12]; ld.global.u32 %r3, [blank];
    add.u32 %v, %r0, %r1; add.u32 %v, %v, %r2; add.u32 %v, %v, %r3;)",
                                       R"(
    .global .u32 primes[4] = {2, 3, 5};
    .global .u32 blank;
    .const .u32 tens[2] = {10, 20};
    .global .u64 pointers[2] = {generic(primes)+8, generic(tens)+4};)"});
  CHECK(outcome.results == Words(32, 25));
}

TEST_CASE("all dynamic shared arrays are one, and aligned as they ask") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = R"(
    mov.u32 %r0, first; mad.lo.u32 %r1, %t, 4, %r0; st.shared.u32 [%r1], %t; bar.sync 0;
    ld.shared.u32 %v, [second+20]; mov.u32 %r2, %dynamic_smem_size; add.u32 %v, %v, %r2;
    and.b32 %r0, %r0, 0xff0003ff; add.u32 %v, %v, %r0;)",
                                       .declarations = R"(
    .extern .shared .align 1024 .b8 first[];
    .extern .shared .align 4 .b8 second[];)",
                                       .shared_bytes = 128});
  CHECK(outcome.results == Words(32, 133));
}

TEST_CASE("atomics lose no update") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = R"(
    .reg .b128 old, new;
    atom.global.add.u32 %v, [%data], 1; red.global.max.s32 [%data+4], %i; red.global.inc.u32 [%data+8], 6;
    cvta.global.u64 %rd0, %data; red.add.f32 [%rd0+12], 0.5;
    red.global.add.v2.f32 [%data+16], {0f3F800000, 0f40000000};
    red.global.add.u64 [%data+24], 0x100000001;
    mov.b128 new, {0x900000008, 7}; atom.global.exch.b128 old, [%data+32], new;)",
                                       .blocks = 40,
                                       .threads = 50,
                                       .data = Words(12, 0)});
  Words tickets = outcome.results;
  std::ranges::sort(tickets);
  CHECK(tickets == counting(2000));
  const auto bits = [](f32 value) { return std::bit_cast<u32>(value); };
  CHECK(outcome.data ==
        Words{2000, 1999, 2000 % 7, bits(1000), bits(2000), bits(4000), 2000, 2000, 8, 9, 7, 0});
}

TEST_CASE("hints change nothing") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = R"(
    prefetch.global.L2 [%mine]; createpolicy.fractional.L2::evict_last.b64 %rd0, 1.0;
    ld.global.nc.L2::cache_hint.u32 %r0, [%mine], %rd0; ldu.global.u32 %r1, [%data+8]; add.u32 %v, %r0, %r1;)",
                                       .data = counting(32)});
  CHECK(outcome.results == table(32, [](u32 t) { return t + 2; }));
}

const std::string kTile =
    ".shared .align 16 .b32 tile[256]; .shared .b64 full; mov.u32 %r8, tile; mad.lo.u32 %r9, %t, 4, %r8;";

TEST_CASE("cp.async copies, and fills with zeros") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = kTile + R"(
    rem.u32 %r0, %t, 5; setp.lt.u32 %p0, %t, 9;
    cp.async.ca.shared.global [%r9], [%mine], 4, %r0; cp.async.commit_group;
    cp.async.ca.shared.global [%r9+128], [%mine+128], 4, %p0; cp.async.commit_group;
    cp.async.wait_group 1; ld.shared.u32 %r1, [%r9];
    cp.async.wait_all; ld.shared.u32 %r2, [%r9+128]; add.u32 %v, %r1, %r2;)",
                                       .data = Words(64, 0x01010101)});
  CHECK(outcome.results == table(32, [](u32 t) {
          return static_cast<u32>(u64{0x01010101} >> 8 * (4 - t % 5)) + (t < 9 ? 0 : 0x01010101);
        }));
}

TEST_CASE("a copy lands only when it is waited for, and memory that nothing wrote is not zero") {
  const Outcome outcome = run(value_of(simulator()), {.body = kTile + R"(
    cp.async.ca.shared.global [%r9], [%mine], 4; cp.async.commit_group; cp.async.wait_group 1; bar.sync 0;
    ld.shared.u32 %v, [%r9];)",
                                                      .data = Words(32, 0)});
  CHECK(outcome.results == Words(32, 0x7f7f7f7f));
}

TEST_CASE("an mbarrier tracks cp.async") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = kTile + R"(
    setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [full], 64; bar.sync 0;
    cp.async.ca.shared.global [%r9], [%mine], 4; cp.async.mbarrier.arrive.shared.b64 [full];
    mbarrier.arrive.shared.b64 %rd0, [full];
    WAIT: mbarrier.test_wait.shared.b64 %p1, [full], %rd0; @!%p1 bra WAIT;
    xor.b32 %r0, %t, 63; mad.lo.u32 %r0, %r0, 4, %r8; ld.shared.u32 %v, [%r0];)",
                                       .threads = 64,
                                       .data = counting(64)});
  CHECK(outcome.results == table(64, [](u32 t) { return 63 - t; }));
}

TEST_CASE("bulk copies feed a loop through an mbarrier's phases, and write back") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = kTile + R"(
    setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [full], 1; fence.proxy.async; bar.sync 0;
    mov.u32 %r0, 0; mov.u64 %rd0, %data;
    NEXT: @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [full], 256;
    @%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%rd0], 256, [full];
    and.b32 %r1, %r0, 1;
    WAIT: mbarrier.try_wait.parity.shared.b64 %p1, [full], %r1; @!%p1 bra WAIT;
    ld.shared.u32 %r2, [%r9]; add.u32 %v, %v, %r2; bar.sync 0;
    add.u64 %rd0, %rd0, 256; add.u32 %r0, %r0, 1; setp.lt.u32 %p1, %r0, 3; @%p1 bra NEXT;
    st.shared.u32 [%r9], %v; fence.proxy.async; bar.sync 0;
    @%p0 cp.async.bulk.global.shared::cta.bulk_group [%rd0], [tile], 256;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)",
                                       .threads = 64,
                                       .data = counting(256)});
  CHECK(outcome.results == table(64, [](u32 t) { return 3 * t + 192; }));
  CHECK(Words(outcome.data.begin() + 192, outcome.data.end()) == outcome.results);
}

TEST_CASE("ldmatrix and stmatrix spread 8 x 8 matrices over the lanes") {
  PTXKIT_ON_EACH_HOPPER(device);
  const bool transposes = GENERATE(false, true);
  const std::string shape = concat(".sync.aligned.m8n8.x2", transposes ? ".trans" : "", ".shared.b16 ");
  const Words halves = table(64, [](u32 i) { return 2 * i | (2 * i + 1) << 16; });
  const Outcome outcome = run(device, {.body = kTile + concat(R"(
    ld.global.u32 %r0, [%mine]; st.shared.u32 [%r9], %r0; ld.global.u32 %r0, [%mine+128]; st.shared.u32 [%r9+128], %r0;
    and.b32 %r1, %t, 15; mad.lo.u32 %r1, %r1, 16, %r8; bar.sync 0;
    ldmatrix)",
                                                              shape, "{%r2, %v}, [%r1]; stmatrix", shape,
                                                              R"([%r1+256], {%v, %r2}; bar.sync 0;
    ld.shared.u32 %r0, [%r9+256]; st.global.u32 [%mine], %r0;)"),
                                       .data = halves});
  CHECK(outcome.results == table(32, [&](u32 t) {
          const u32 first = 64 + (transposes ? t % 4 * 16 + t / 4 : 2 * t);
          return first | (first + (transposes ? 8 : 1)) << 16;
        }));
  CHECK(outcome.data == table(64, [&](u32 i) { return halves[32 + i % 32]; }));
}

TEST_CASE("a register may index an array, and take an offset") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {R"(
    .shared .u32 row[40];
    st.shared.u32 row[%t+2], %t+100; bar.sync 0;
    xor.b32 %r0, %t, 1; mov.u32 %r1, row[%r0]; ld.shared.u32 %r2, [%r1+8];
    and.b32 %r3, %t, 3; cvt.u64.u32 %rd0, %r3; ld.global.u16 %r4, steps[%rd0]; add.u32 %v, %r2+-100, %r4;)",
                                       ".global .u16 steps[4] = {1000, 2000, 3000, 4000};"});
  CHECK(outcome.results == table(32, [](u32 t) { return (t ^ 1) + 1000 * (t % 4 + 1); }));
}

TEST_CASE("from sm_100 on, 32 bytes move as one vector") {
  const Device device = value_of(simulator({.target = Target{100}, .sanitize = true}));
  const UntypedFunction function = value_of(device.load_ptx(R"(.version 8.8 .target sm_100 .address_size 64
    .entry reverse(.param .u64 data) {
      .reg .b64 %data; .reg .b32 %r<8>; ld.param.u64 %data, [data];
      ld.global.v8.b32 {%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}, [%data];
      st.global.v8.b32 [%data], {%r7, %r6, %r5, %r4, %r3, %r2, %r1, %r0};
    })"));
  const Buffer<u32> data = value_of(device.upload(table(8, [](u32 i) { return i; })));
  REQUIRE_OK(function.launch({.grid = 1, .block = 1}, {data}));
  CHECK(value_of(data.download()) == table(8, [](u32 i) { return 7 - i; }));
}

}  // namespace
}  // namespace ptxkit::testing

// Warp operations, barriers and clusters.
#include <ptxkit/ptxir/detail/text.h>

#include "snippet.h"

namespace ptxkit::testing {
namespace {

using detail::concat;

TEST_CASE("shuffles stay within their segment") {
  PTXKIT_ON_EACH_HOPPER(device);
  const u32 width = GENERATE(32, 8);
  const auto shuffled = [&](const char* mode, u32 clamp) {
    return run(device, {concat("shfl.sync.", mode, ".b32 %v|%p0, %t, 3, ", (32 - width) << 8 | clamp,
                               ", -1; @!%p0 add.u32 %v, %v, 100;")})
        .results;
  };
  CHECK(shuffled("up", 0) == table(32, [&](u32 t) { return t % width >= 3 ? t - 3 : t + 100; }));
  CHECK(shuffled("down", 31) == table(32, [&](u32 t) { return t % width + 3 < width ? t + 3 : t + 100; }));
  CHECK(shuffled("bfly", 31) == table(32, [](u32 t) { return t ^ 3; }));
  CHECK(shuffled("idx", 31) == table(32, [&](u32 t) { return t / width * width + 3; }));
}

TEST_CASE("each member mask is a group of its own") {
  PTXKIT_ON_EACH_HOPPER(device);
  const auto in_eights = [&](const std::string& operation) {
    return run(device, {"and.b32 %r0, %t, 24; shl.b32 %r0, 0xff, %r0; setp.lt.u32 %p0, %t, 12;" + operation})
        .results;
  };
  const auto group = [](u32 t) { return 0xffU << (t & 24); };
  const auto vote = [&](const char* mode) {
    return in_eights(concat("vote.sync.", mode, ".pred %p1, %p0, %r0; selp.u32 %v, 1, 0, %p1;"));
  };
  CHECK(in_eights("vote.sync.ballot.b32 %v, !%p0, %r0; and.b32 %v, %v, %r0;") ==
        table(32, [&](u32 t) { return group(t) & ~0xfffU; }));
  CHECK(vote("all") == table(32, [](u32 t) { return t < 8; }));
  CHECK(vote("any") == table(32, [](u32 t) { return t < 16; }));
  CHECK(vote("uni") == table(32, [](u32 t) { return t / 8 != 1; }));
  CHECK(in_eights("redux.sync.add.u32 %v, %t, %r0;") == table(32, [](u32 t) { return 8 * (t & 24) + 28; }));
  CHECK(in_eights("sub.s32 %r1, 11, %t; redux.sync.min.s32 %v, %r1, %r0;") ==
        table(32, [](u32 t) { return 11 - (t | 7); }));
  CHECK(in_eights("and.b32 %r1, %t, 1; mov.b64 %rd0, {5, %r1}; match.any.sync.b64 %v, %rd0, %r0;") ==
        table(32, [&](u32 t) { return group(t) & 0x55555555U << t % 2; }));
  CHECK(in_eights("selp.u32 %r1, 1, 0, %p0; match.all.sync.b32 %v|%p1, %r1, %r0; @!%p1 add.u32 %v, %v, 7;") ==
        table(32, [&](u32 t) { return t / 8 == 1 ? 7 : group(t); }));
}

TEST_CASE("elect picks one lane, and tells all which") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Words results = run(device, {"elect.sync %v|%p0, -1; @%p0 add.u32 %v, %v, 100;"}).results;
  const u32 leader = results[0] % 100;
  CHECK(results == table(32, [&](u32 t) { return leader + (t == leader ? 100 : 0); }));
}

TEST_CASE("the lanes of one mask may come from different branches") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {R"(
    setp.lt.u32 %p0, %t, 10; @%p0 bra FEW;
    add.u32 %r0, %t, 100; shfl.sync.idx.b32 %v, %r0, 2, 31, -1; bra END;
    FEW: add.u32 %r1, %t, 200; shfl.sync.idx.b32 %r2, %r1, 20, 31, -1; add.u32 %v, %r2, 1;
    END:)"});
  CHECK(outcome.results == table(32, [](u32 t) { return t < 10 ? 121 : 202; }));
}

TEST_CASE("threads that exit, or never existed, hold nothing up") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = R"(
    setp.lt.u32 %p0, %t, 37; @%p0 bra OUT;
    bar.sync 0; vote.sync.ballot.b32 %v, !%p0, -1; bar.warp.sync -1; bra END;
    OUT: exit;
    END:)",
                                       .threads = 70});
  CHECK(outcome.results == table(70, [](u32 t) { return t < 37 ? kExited : t < 64 ? ~31U : 63; }));
}

TEST_CASE("a barrier reduces predicates") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = R"(
    setp.lt.u32 %p0, %t, 41; setp.lt.u32 %p1, %t, 96; bar.red.popc.u32 %v, 0, !%p0;
    bar.red.and.pred %p2, 1, %p0; @%p2 add.u32 %v, %v, 100;
    bar.red.or.pred %p2, 2, 96, %p0; @%p2 add.u32 %v, %v, 1000;
    bar.red.and.pred %p2, 1, %p1; @%p2 add.u32 %v, %v, 10000;)",
                                       .threads = 96});
  CHECK(outcome.results == Words(96, 11055));
}

TEST_CASE("a producer and a consumer meet at named barriers, while another warp passes by") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = R"(
    .shared .b32 slots[32];
    and.b32 %r0, %t, 31; mov.u32 %r1, slots; mad.lo.u32 %r1, %r0, 4, %r1; mov.u32 %r2, 1;
    setp.ge.u32 %p0, %t, 64; @%p0 bra END;
    setp.ge.u32 %p0, %t, 32; @%p0 bra PRODUCE;
    CONSUME: bar.sync 1, 64; ld.shared.u32 %r3, [%r1]; add.u32 %v, %v, %r3; bar.arrive 2, 64;
    add.u32 %r2, %r2, 1; setp.le.u32 %p1, %r2, 4; @%p1 bra CONSUME; bra END;
    PRODUCE: mul.lo.u32 %r3, %r0, %r2; st.shared.u32 [%r1], %r3; bar.arrive 1, 64; bar.sync 2, 64;
    add.u32 %r2, %r2, 1; setp.le.u32 %p1, %r2, 4; @%p1 bra PRODUCE;
    END: bar.sync 0;)",
                                       .threads = 96});
  CHECK(outcome.results == table(96, [](u32 t) { return t < 32 ? 10 * t : 0; }));
}

TEST_CASE("a barrier that is not aligned gathers lanes from different branches") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = R"(
    .shared .b32 word;
    setp.eq.u32 %p0, %t, 40; @%p0 bra WRITER;
    barrier.sync 0; ld.shared.u32 %v, [word]; bra END;
    WRITER: st.shared.u32 [word], 7; barrier.sync 0; mov.u32 %v, 1;
    END:)",
                                       .threads = 64});
  CHECK(outcome.results == table(64, [](u32 t) { return t == 40 ? 1 : 7; }));
}

const std::string kClusterSync = "barrier.cluster.arrive; barrier.cluster.wait;";
const std::string kNextRank =
    "mov.u32 %r0, %cluster_ctarank; mov.u32 %r1, %cluster_nctarank; add.u32 %r0, %r0, 1; rem.u32 %r0, %r0, "
    "%r1;";

TEST_CASE("blocks of a cluster read and update each other's shared memory") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome =
      run(device, {.body = ".shared .b32 word; setp.eq.u32 %p0, %t, 0; @%p0 st.shared.u32 [word], %b;" +
                           kNextRank + kClusterSync + R"(
    mov.u32 %r2, word; mapa.shared::cluster.u32 %r2, %r2, %r0; red.shared::cluster.add.u32 [%r2], 100;)" +
                           kClusterSync + R"(
    cvta.shared.u64 %rd0, word; mapa.u64 %rd0, %rd0, %r0; ld.u32 %v, [%rd0];
    getctarank.u64 %r3, %rd0; mad.lo.u32 %v, %r3, 10000, %v; mov.u32 %r3, %clusterid.x; mad.lo.u32 %v, %r3, 100000, %v;)" +
                           kClusterSync,
                   .blocks = 8,
                   .threads = 40,
                   .cluster = 4});
  CHECK(outcome.results == table(320, [](u32 i) {
          const u32 cluster = i / 160, rank = (i / 40 + 1) % 4;
          return 4 * cluster + rank + 4000 + 10000 * rank + 100000 * cluster;
        }));
}

TEST_CASE("st.async hands values to another block, and signals its mbarrier") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = R"(
    .shared .b32 inbox[32]; .shared .b64 full;
    setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [full], 1;)" +
                                               kNextRank + kClusterSync + R"(
    @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [full], 128;
    mov.u32 %r2, inbox; mad.lo.u32 %r2, %t, 4, %r2; mapa.shared::cluster.u32 %r3, %r2, %r0;
    mov.u32 %r4, full; mapa.shared::cluster.u32 %r4, %r4, %r0;
    st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r3], %i, [%r4];
    WAIT: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p1, [full], 0; @!%p1 bra WAIT;
    ld.shared.u32 %v, [%r2];)" + kClusterSync,
                                       .blocks = 4,
                                       .cluster = 2});
  CHECK(outcome.results == table(128, [](u32 i) { return i ^ 32; }));
}

// Each block waits for `bytes` from the other one of its pair, which `send` delivers. There %r2 is the
// address of the thread's word of `outbox`, and %r3 and %r4 are those of the other's `inbox` and mbarrier.
Words reduced_into_inbox(const Device& device, int bytes, const std::string& send) {
  return run(device, {.body = concat(R"(
    .shared .align 16 .b32 inbox[32], outbox[32]; .shared .b64 full;
    mov.u32 %r5, inbox; mad.lo.u32 %r5, %t, 4, %r5; st.shared.u32 [%r5], 1000;
    mov.u32 %r2, outbox; mad.lo.u32 %r2, %t, 4, %r2; st.shared.u32 [%r2], %i;
    setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [full], 1; fence.proxy.async;)",
                                     kNextRank, kClusterSync,
                                     "@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [full], ", bytes, R"(;
    mov.u32 %r3, inbox; mapa.shared::cluster.u32 %r3, %r3, %r0;
    mov.u32 %r4, full; mapa.shared::cluster.u32 %r4, %r4, %r0;)",
                                     send, R"(
    WAIT: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p1, [full], 0; @!%p1 bra WAIT;
    ld.shared.u32 %v, [%r5];)",
                                     kClusterSync),
                      .blocks = 2,
                      .cluster = 2})
      .results;
}

TEST_CASE("red.async and bulk reductions update another block's shared memory") {
  PTXKIT_ON_EACH_HOPPER(device);
  CHECK(reduced_into_inbox(device, 128,
                           "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 "
                           "[%r3], %i, [%r4];") == table(64, [](u32 i) {
          return 1000 + (i == 0 ? 1520 : i == 32 ? 496 : 0);
        }));
  CHECK(
      reduced_into_inbox(device, 64,
                         "@%p0 cp.reduce.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
                         ".xor.b32 [%r3], [%r2], 64, [%r4];") ==
      table(64, [](u32 i) { return i % 32 < 16 ? 1000 ^ i ^ 32 : 1000; }));
}

TEST_CASE("bulk reductions from several blocks add up in global memory") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = R"(
    .shared .align 16 .b32 part[32];
    mov.u32 %r0, part; mad.lo.u32 %r0, %t, 4, %r0; st.shared.u32 [%r0], %i; fence.proxy.async; bar.sync 0;
    setp.eq.u32 %p0, %t, 0;
    @%p0 cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%data], [part], 128;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)",
                                       .blocks = 3,
                                       .data = Words(32, 7)});
  CHECK(outcome.data == table(32, [](u32 t) { return 7 + 3 * t + 96; }));
}

TEST_CASE("threads that drop out of an mbarrier are not waited for again") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = R"(
    .shared .b32 word; .shared .b64 meeting;
    setp.eq.u32 %p0, %t, 0; @%p0 mbarrier.init.shared.b64 [meeting], 64; bar.sync 0;
    setp.lt.u32 %p1, %t, 40; @%p1 bra STAY;
    setp.eq.u32 %p2, %t, 63; @%p2 st.shared.u32 [word], 5; mbarrier.arrive_drop.shared.b64 _, [meeting]; bra END;
    STAY: mov.u32 %r0, 0;
    ROUND: mbarrier.arrive.shared.b64 %rd0, [meeting];
    WAIT: mbarrier.test_wait.shared.b64 %p2, [meeting], %rd0; @!%p2 bra WAIT;
    ld.shared.u32 %r1, [word]; add.u32 %v, %v, %r1; add.u32 %r0, %r0, 1; setp.lt.u32 %p2, %r0, 3; @%p2 bra ROUND;
    END:)",
                                       .threads = 64});
  CHECK(outcome.results == table(64, [](u32 t) { return t < 40 ? 15 : 0; }));
}

TEST_CASE("an arrival tells how many were pending, and an invalidated mbarrier starts afresh") {
  PTXKIT_ON_EACH_HOPPER(device);
  const Outcome outcome = run(device, {.body = R"(
    .shared .b64 meeting;
    mbarrier.init.shared.b64 [meeting], 9; mbarrier.arrive.noComplete.shared.b64 %rd0, [meeting], 2;
    mbarrier.arrive.noComplete.shared.b64 %rd0, [meeting], 3; mbarrier.pending_count.b64 %r0, %rd0;
    mbarrier.inval.shared.b64 [meeting]; mbarrier.init.shared.b64 [meeting], 4;
    mbarrier.arrive.noComplete.shared.b64 %rd0, [meeting], 1; mbarrier.pending_count.b64 %r1, %rd0;
    mad.lo.u32 %v, %r0, 10, %r1;)",
                                       .threads = 1});
  CHECK(outcome.results == Words{74});
}

}  // namespace
}  // namespace ptxkit::testing

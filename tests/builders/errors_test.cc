// What types cannot catch, `build` reports with the C++ line.
#include <optional>

#include <ptxkit/sim.h>

#include "builders/harness.h"

namespace ptxkit::testing {
namespace {

using Body = std::function<void(KernelBuilder&, Global<u32>)>;

// Marks the line at which the error is expected.
unsigned expected_line = 0;
void at_next_line(Here here = {}) { expected_line = here.line() + 1; }

void check_error(const std::string& words, const Body& body, Target target = {90}, Here here = {}) {
  expected_line = here.line();
  const absl::Status status = build("kernel", body, target, {}, here).status();
  CHECK(status.code() == absl::StatusCode::kFailedPrecondition);
  CHECK_THAT(error_of(status),
             Mentions(words) && Mentions("errors_test.cc:" + std::to_string(expected_line) + ": error: "));
}

// For a mistake of one statement.
#define CHECK_ERROR(words, ...)                                                               \
  check_error(words, [&]([[maybe_unused]] KernelBuilder& k, [[maybe_unused]] Global<u32> p) { \
    expected_line = Here().line();                                                            \
    (void)(__VA_ARGS__);                                                                      \
  })

TEST_CASE("a value ends with the branch, the loop or the jump that may skip it") {
  const std::string words = "outside the branch or loop that made it";
  check_error(words, [](KernelBuilder& k, Global<u32> p) {
    std::optional<Val<u32>> escaped;
    k.if_(k.lane_id() == 0, [&] { escaped.emplace(p[0]); });
    at_next_line();
    p[1] = *escaped + 1;
  });
  check_error(words, [](KernelBuilder& k, Global<u32> p) {
    std::optional<Val<u32>> index;
    k.for_(0, 4, [&](Val<u32> i) { index.emplace(i); });
    at_next_line();
    p[*index] = 1;
  });
  check_error(words, [](KernelBuilder& k, Global<u32> p) {
    const Label skip = k.label();
    k.goto_if(k.lane_id() == 0, skip);
    const Val skipped = p[0];
    k.bind(skip);
    at_next_line();
    p[1] = warp_sum(skipped);
  });
}

TEST_CASE("a while_ whose condition cannot change is refused") {
  check_error("computed before the loop", [](KernelBuilder& k, Global<u32> p) {
    Var i = k.var(0U);
    const Val goes_on = i < 4;
    at_next_line();
    k.while_([&] { return goes_on; }, [&] { p[i] = 1, i += 1; });
  });
}

TEST_CASE("nothing crosses from one kernel or function to another") {
  std::optional<Val<u32>> value;
  std::optional<Shared<u32>> array;
  std::optional<Label> label;
  std::optional<DeviceFunction<void()>> function;
  const auto first = [&](KernelBuilder& k, Val<u32> n) {
    value.emplace(n), array.emplace(k.shared<u32>(1)), label.emplace(k.label());
    function.emplace("helper").define([] {});
  };
  REQUIRE_OK(build("first", first, Target{90}).status());
  const Val outside = *value + 1;  // while no kernel is being built

  CHECK_ERROR("value was made in another kernel", p[0] = *value);
  CHECK_ERROR("value was made in another kernel", p[0] = outside);
  CHECK_ERROR("value was made in another kernel", (*array)[0] = 1);
  CHECK_ERROR("label was made in another kernel", k.goto_(*label));
  CHECK_ERROR("function was declared in another kernel", (*function)());
  CHECK_ERROR("another kernel or function", DeviceFunction<void()>("f").define([&] { p[0] = 1; }));
}

TEST_CASE("mistakes in control flow") {
  CHECK_ERROR("use `k.return_if`", k.if_(k.lane_id() == 0, [] { return; }));
  CHECK_ERROR("`else_` emits nothing", k.if_(true, [&] { p[0] = 1; }).else_([] {}));
  CHECK_ERROR("outside any `k.for_`", k.break_());
  CHECK_ERROR("`continue_` is outside", k.continue_if(true));
  CHECK_ERROR("never bound", k.goto_(k.label()));
  CHECK_ERROR("step of 0", k.for_(0, 4, {.step = 0}, [](Val<u32>) {}));
  CHECK_ERROR("unrolled 1 to 1024 times", k.for_(0, 4, {.unroll = 0}, [](Val<u32>) {}));
  CHECK_ERROR("does not fit u32", k.for_(0, 4, {.step = 1U << 31, .unroll = 4}, [](Val<u32>) {}));
  check_error("already bound", [](KernelBuilder& k, Global<u32>) {
    const Label label = k.label();
    k.bind(label);
    at_next_line();
    k.bind(label);
  });
  check_error("jumps back into a branch", [](KernelBuilder& k, Global<u32> p) {
    const Label label = k.label();
    k.if_(k.lane_id() == 0, [&] { k.bind(label), p[0] = 1; });
    at_next_line();
    k.goto_(label);
  });
  check_error("must follow its `if_`", [](KernelBuilder& k, Global<u32> p) {
    IfStatement branch = k.if_(k.lane_id() == 0, [&] { p[0] = 1; });
    p[1] = 2;
    at_next_line();
    std::move(branch).else_([&] { p[0] = 2; });
  });
}

TEST_CASE("constants must fit") {
  CHECK_ERROR("-1 does not fit u32", p[0] + -1);
  CHECK_ERROR("4294967296 does not fit u32", p[0] = u64{1} << 32);
  CHECK_ERROR("128 does not fit s8", k.var<s8>(128));
  CHECK_ERROR("16777217 does not fit f32", cast<f32>(p[0]) * 16777217);
}

TEST_CASE("the target and the version must have each instruction") {
  check_error(
      "'cp.async.commit_group' needs sm_80 or later, but the target is sm_75",
      [](KernelBuilder&, Global<u32>) {
        at_next_line();
        commit_copies();
      },
      Target{75});
  check_error(
      "clusters need sm_90",
      [](KernelBuilder& k, Global<u32>) {
        at_next_line();
        k.cluster_size(2);
      },
      Target{80});
  CHECK_ERROR("needs PTX 8.0 or later, but the version is 7.8", k.ptx_version({7, 8}), elect());
  CHECK_ERROR("there is no instruction 'add.rn.sat.f64'", add(cast<f64>(p[0]), 1, {.saturate = true}));
  CHECK_ERROR("there is no instruction 'mul.u32'", k.instruction<u32>("mul.u32", p[0], 2U));
  CHECK_ERROR("operand 2 must be .u32", k.instruction<u32>("sad.u32", cast<f32>(p[0]), 2U, 0U));
  CHECK_ERROR("is not an opcode", k.instruction("ret; exit"));
  CHECK_THAT(error_of(build("old", [](KernelBuilder&) {}, Target{70})), Mentions("sm_75"));
}

TEST_CASE("the version is the lowest that works") {
  const auto version = [](Target target, const Body& body) {
    return value_of(build("kernel", body, target)).version().name();
  };
  CHECK(version({75}, [](KernelBuilder&, Global<u32> p) { p[0] = 1; }) == "6.3");
  CHECK(version({75}, [](KernelBuilder&, Global<u32> p) { store(p, 1, {.cache = Cache::evict_last}); }) ==
        "7.4");
  CHECK(version({90}, [](KernelBuilder&, Global<u32> p) { p[0] = 1; }) == "7.8");
  CHECK(version({90}, [](KernelBuilder&, Global<u32> p) { store_if(elect(), p, 1); }) == "8.0");
  CHECK(version({90}, [](KernelBuilder& k, Global<u32>) { k.ptx_version({8, 5}); }) == "8.5");
}

TEST_CASE("an instruction that the table lacks is noted, not refused") {
  const auto body = [](KernelBuilder& k) { k.instruction("wgmma.fence.sync.aligned"); };
  const auto kernel = value_of(build("kernel", body, Target{90, Target::Features::chip}));
  REQUIRE(kernel.notes().size() == 1);
  CHECK_THAT(kernel.notes()[0], Mentions("wgmma.fence") && Mentions("errors_test.cc"));
}

TEST_CASE("names must be ones that ptxas takes") {
  for (const char* name :
       {"", "_", "2x", "a.b", "a-b", "ns::f", "é", "%tid", "$", "WARP_SZ", "inlined_at", "A7"}) {
    CHECK_THAT(
        error_of(build(name, [](KernelBuilder&) {}, Target{90})), Mentions("cannot be the name of a kernel"));
  }
  CHECK_ERROR("it is taken", k.name_parameters({"kernel"}));
  CHECK_ERROR("1 parameters, but 2 names", k.name_parameters({"a", "b"}));
  CHECK_ERROR("name of an array", k.shared<u32>(1, {.name = "a b"}));
  CHECK_ERROR("name of a function", DeviceFunction<void()>("vprintf"));
}

TEST_CASE("storage and launch bounds have limits") {
  CHECK_ERROR("declares 49156 bytes of shared memory", k.shared<u32>(12289)[0] = 1);
  CHECK_ERROR("length of this array must be from 1", k.shared<u32>(0));
  CHECK_ERROR("length of this array must be from 1 to 131072", k.local<u32>(131073));
  CHECK_ERROR("power of two", k.shared<u32>(1, {.alignment = 12}));
  CHECK_ERROR("constant memory is over its limit", k.constant(std::vector<u8>(65537)));
  CHECK_ERROR("cannot be empty", k.constant(std::vector<u8>()));
  CHECK_ERROR("from 1 to 1024, not 2048", k.block_size({64, 32}));
  CHECK_ERROR("already set", k.block_size(32), k.block_size(64));
  CHECK_ERROR("from 24 to 255", k.max_registers(300));
  check_error("both a fixed block size",
              [](KernelBuilder& k, Global<u32>) { k.block_size(32), k.max_block_size(64); });
  CHECK_THAT(error_of(build(
                 "big", [](KernelBuilder&, Param<std::array<u8, 40000>>) {}, Target{90})),
             Mentions("32764"));
}

TEST_CASE("mistakes with tiles, vectors and orders") {
  CHECK_ERROR("index 4 is outside a tile of 4", load_vector(p, 4)[4]);
  CHECK_ERROR("have 4 and 2 items", load_vector(p, 4).map(load_vector(p, 2), Sum{}));
  CHECK_ERROR("1 to 65536 items, not 0", k.vars(0, 1));
  CHECK_ERROR("3 of u32 are 12 bytes", load_vector(p, 3));
  CHECK_ERROR("a load can acquire", load(p, {.order = Order::release}));
  CHECK_ERROR("use `fetch_add`", atomic_add(p, 1, {.order = Order::acquire}));
  CHECK_ERROR("prefetches 64, 128 or 256", load(p, {.prefetch_bytes = 32}));
  CHECK_ERROR("a fence acquires", k.fence(Scope::gpu, Order::relaxed));
  CHECK_ERROR("does not round", cast<u8>(p[0], {.round = Round::up}));
  CHECK_ERROR("4, 8 or 16 bytes", copy_async(k.shared<u32>(4), p, 12));
}

TEST_CASE("collectives check their contracts") {
  CHECK_ERROR("call `k.block_size` first", block_sum(p[0]));
  CHECK_ERROR("needs whole warps", k.block_size(48), block_sum(p[0]));
  CHECK_ERROR("call `k.cluster_size` first", k.block_size(32), cluster_reduce(p[0], Sum{}));
  CHECK_ERROR("16 or 32, not 3", warp_sum(p[0], {.width = 3}));
  CHECK_ERROR("cannot take 32", shuffle(p[0], 32));
  CHECK_ERROR("whole warps, not for 40", k.sync_barrier(1, 40));
}

TEST_CASE("mistakes with functions and printf") {
  CHECK_ERROR("`define` is never called", DeviceFunction<void()>("f"));
  CHECK_ERROR("cannot return early", DeviceFunction<Val<u32>()>("f").define([&] { return k.return_(), 1U; }));
  CHECK_ERROR("cannot print value 1, of type u32, with %f", k.printf("%f", p[0]));
  CHECK_ERROR("of type u64, with %x", k.printf("%x", p.bits()));
  CHECK_ERROR("has no value for %d", k.printf("%d"));
  CHECK_ERROR("its format uses 0", k.printf("%%", 1));
}

TEST_CASE("the first error is kept, and a helper can give it to its caller") {
  const auto helper = [](KernelBuilder& k, Here here) {
    const CallSite site(here);
    k.fail("the first");
  };
  CHECK_ERROR("the first", helper(k, {}), k.fail("the second"));
}

TEST_CASE("a finding names the user's line, also through a library helper and without line info") {
  const Device device = value_of(simulator({.sanitize = true}));
  unsigned line = 0;
  const auto body = [&](KernelBuilder& k) {
    k.block_size(64);
    const Shared scratch = k.shared<u8>(4);  // too little for two warps
    line = Here().line() + 1;
    k.printf("%u", block_sum(k.lane_id(), scratch));
  };
  REQUIRE_OK(value_of(device.load(value_of(build("cramped", body, device.target())))).launch({.grid = 1}));
  CHECK_THAT(error_of(device.synchronize()), Mentions("_test.cc:" + std::to_string(line)));
}

TEST_CASE("with_type picks a template argument") {
  const auto size = []<class T>() -> absl::StatusOr<int> { return sizeof(T); };
  CHECK(value_of(with_type<f32, f16>(Type::f16, size)) == 2);
  CHECK_THAT(error_of(with_type<f32, f16>(Type::s8, size)), Mentions("s8"));
}

}  // namespace
}  // namespace ptxkit::testing

// Memory, streams, events and graphs.
#include <numeric>
#include <stdexcept>

#include <ptxkit/sim/simulator.h>

#include "runtime/kernels.h"
#include "support/devices.h"

namespace ptxkit::testing {
namespace {

using Floats = std::vector<f32>;

static_assert(std::is_nothrow_move_constructible_v<Buffer<f32>> &&
              !std::is_copy_constructible_v<Buffer<f32>>);

// Queues y = a * y + b.
absl::Status affine(const Stream& stream, const Buffer<f32>& y, f32 a, f32 b) {
  PTXKIT_TRY(function, stream.device().cached(kAffine));
  return function.launch({.grid = 1, .block = y.size(), .stream = stream}, y, a, b, y.size());
}

Floats read(const Stream& stream, const Buffer<f32>& y) {
  Floats values(y.size());
  REQUIRE_OK(stream.download(values, y));
  return values;
}

TEST_CASE("a device describes itself") {
  PTXKIT_ON_EACH_DEVICE(device);
  const DeviceProperties& properties = device.properties();
  CHECK(properties.target.runs_on(properties.sm));
  CHECK(properties.sm_count > 0);
  CHECK(properties.shared_bytes_per_block >= 48 << 10);
  CHECK(properties.shared_bytes_per_sm >= properties.shared_bytes_per_block);
  CHECK(properties.memory_bytes > properties.l2_bytes);
  CHECK(properties.is_simulator == (device.native_handle() == nullptr));
  CHECK(properties.is_simulator == (device.default_stream().native_handle() == nullptr));
  CHECK(value_of(device.create_stream()).device() == device);
}

TEST_CASE("a buffer keeps what it is given, and moves") {
  PTXKIT_ON_EACH_DEVICE(device);
  Floats values(100'000);
  std::iota(values.begin(), values.end(), 0.0f);
  Buffer<f32> first = value_of(device.upload(values));
  CHECK(first.ptr().address() % 256 == 0);
  const Buffer<f32> second = std::move(first);
  CHECK(first.size() == 0);
  CHECK((value_of(second.download()) == values));

  values.back() = -1;
  REQUIRE_OK(second.upload(values));
  CHECK(value_of(second.download()).back() == -1);
  CHECK_THAT(error_of(second.upload(Floats{1})), Mentions("4 bytes to a buffer of 400000"));
}

TEST_CASE("empty buffers and ranges work") {
  PTXKIT_ON_EACH_DEVICE(device);
  const auto empty = value_of(device.upload(Floats{}));
  CHECK_FALSE(empty.ptr());
  CHECK(value_of(empty.download()).empty());
  REQUIRE_OK(empty.upload({}));
  REQUIRE_OK(device.default_stream().fill(empty.ptr(), 1, 0));
  REQUIRE_OK(device.default_stream().copy(empty.ptr(), empty, 0));
}

TEST_CASE("impossible sizes are refused, and the device still works") {
  PTXKIT_ON_EACH_DEVICE(device);
  CHECK_THAT(error_of(device.allocate<f32>(-1)), Mentions("negative"));
  CHECK(absl::IsResourceExhausted(device.allocate<f64>(~u64{0} / 8 + 2).status()));
  CHECK(absl::IsResourceExhausted(device.allocate<u8>(u64{1} << 44).status()));

  const auto y = value_of(device.upload({1.0f, 2.0f, 3.0f}));
  const Stream stream = device.default_stream();
  CHECK_FALSE(stream.upload(y.ptr() + 2, Floats(1 << 20)).ok());
  CHECK_THAT(error_of(stream.copy(y.ptr() + 1, y, 2)), Mentions("overlap"));
  CHECK_THAT(error_of(stream.fill(DevicePtr<f32>(y.ptr().address() + 2), 0, 1)), Mentions("not aligned"));
  CHECK(value_of(y.download()) == Floats{1, 2, 3});
}

TEMPLATE_TEST_CASE("fill and copy touch exactly their range", "", u8, u16, f32, u64) {
  PTXKIT_ON_EACH_DEVICE(device);
  constexpr int kCount = 70'001;
  const auto value = static_cast<TestType>(0x0102030405060708);
  const Stream stream = value_of(device.create_stream());
  const auto buffer = value_of(device.allocate<TestType>(kCount + 5));
  REQUIRE_OK(stream.fill(buffer, 0, buffer.size()));
  REQUIRE_OK(stream.fill(buffer.ptr() + 1, value, kCount));
  REQUIRE_OK(stream.copy(buffer.ptr() + kCount + 2, buffer, 2));

  std::vector<TestType> expected(kCount + 5, value);
  expected[0] = expected[kCount + 1] = expected[kCount + 2] = expected[kCount + 4] = 0;
  CHECK((value_of(buffer.download()) == expected));
}

TEST_CASE("events order streams, and time them") {
  PTXKIT_ON_EACH_DEVICE(device);
  const Stream first = value_of(device.create_stream());
  const Stream second = value_of(device.create_stream());
  const auto y = value_of(device.upload(Floats{1, 2}));
  const Event start = value_of(first.record());
  REQUIRE_OK(affine(first, y, 1, 1));
  REQUIRE_OK(second.wait(value_of(first.record())));
  REQUIRE_OK(affine(second, y, 10, 0));
  CHECK(read(second, y) == Floats{20, 30});

  const f64 seconds = value_of(value_of(second.record()).seconds_since(start));
  CHECK(seconds > 0);
  CHECK(seconds < 60);
}

TEST_CASE("a buffer's own copies wait for every stream") {
  PTXKIT_ON_EACH_DEVICE(device);
  const Stream stream = value_of(device.create_stream());
  const auto y = value_of(device.upload(Floats{1}));
  REQUIRE_OK(affine(stream, y, 2, 0));
  CHECK(value_of(y.download()) == Floats{2});
  REQUIRE_OK(affine(stream, y, 2, 0));
  REQUIRE_OK(y.upload(Floats{7}));
  CHECK(read(stream, y) == Floats{7});
}

TEST_CASE("a graph runs only when launched, and keeps its functions and scratch memory") {
  PTXKIT_ON_EACH_DEVICE(device);
  const Stream stream = GENERATE(true, false) ? device.default_stream() : value_of(device.create_stream());
  const auto y = value_of(device.upload(Floats{1, 2}));
  const Graph graph = value_of(stream.capture([&]() -> absl::Status {
    PTXKIT_TRY(function, device.load(kAffine));
    PTXKIT_TRY(scratch, device.allocate<f32>(2));
    PTXKIT_RETURN_IF_ERROR(stream.fill(scratch.ptr(), 5, 2));
    PTXKIT_RETURN_IF_ERROR(stream.copy(scratch.ptr(), y, 1));
    PTXKIT_RETURN_IF_ERROR(
        function.launch({.grid = 1, .block = 2, .stream = stream}, scratch, 3.0f, 0.0f, 2));
    return stream.copy(y, scratch, 2);
  }));
  CHECK(read(stream, y) == Floats{1, 2});

  const Stream other = value_of(device.create_stream());
  REQUIRE_OK(other.launch(graph));
  REQUIRE_OK(other.launch(graph));
  CHECK(read(other, y) == Floats{9, 15});
}

TEST_CASE("what a graph cannot hold is refused, and the capture goes on") {
  PTXKIT_ON_EACH_DEVICE(device);
  const Stream stream = value_of(device.create_stream());
  const auto y = value_of(device.upload(Floats{1}));
  const Event event = value_of(stream.record());
  const auto nothing = [] { return absl::OkStatus(); };
  const Graph empty = value_of(stream.capture(nothing));
  const Graph graph = value_of(stream.capture([&] {
    Floats host(1);
    const auto function = value_of(device.cached(kAffine));
    for (const absl::Status& status :
         {stream.synchronize(), stream.upload(y, host), stream.download(host, y), stream.record().status(),
          stream.wait(event), stream.launch(empty), stream.capture(nothing).status(), device.synchronize(),
          y.download().status(), function.launch({.grid = 1, .block = 1}, y, 0.0f, 0.0f, 1)}) {
      CHECK_THAT(error_of(status), Mentions("being captured"));
    }
    return affine(stream, y, 2, 0);
  }));
  REQUIRE_OK(stream.launch(empty));
  REQUIRE_OK(stream.launch(graph));
  CHECK(read(stream, y) == Floats{2});
}

TEST_CASE("a stream works again after its capture fails or throws") {
  PTXKIT_ON_EACH_DEVICE(device);
  const Stream stream = value_of(device.create_stream());
  const auto y = value_of(device.upload(Floats{1}));
  CHECK(error_of(stream.capture([&] {
          REQUIRE_OK(affine(stream, y, 100, 0));
          return absl::InternalError("gave up");
        })) == "gave up");
  CHECK_THROWS(stream.capture([]() -> absl::Status { throw std::runtime_error("the caller's"); }).ok());
  REQUIRE_OK(affine(stream, y, 2, 0));
  CHECK(value_of(y.download()) == Floats{2});
}

TEST_CASE("handles of another device are refused") {
  PTXKIT_ON_EACH_DEVICE(device);
  const Device other = value_of(simulator());
  const Stream ours = device.default_stream();
  const Stream theirs = other.default_stream();
  const Event event = value_of(theirs.record());
  const auto function = value_of(device.cached(kAffine));
  for (const absl::Status& status :
       {ours.wait(event), value_of(ours.record()).seconds_since(event).status(),
        ours.launch(value_of(theirs.capture([] { return absl::OkStatus(); }))),
        function.launch({.grid = 1, .block = 1, .stream = theirs}, DevicePtr<f32>(), 0.0f, 0.0f, 0)}) {
    CHECK_THAT(error_of(status), Mentions("another Device"));
  }
  CHECK_THAT(error_of(other.borrow_stream(nullptr)), Mentions("cannot use a CUDA stream"));
}

TEST_CASE("the simulator skips launches after a fault until the host has waited") {
  const Device device = value_of(simulator());
  const auto y = value_of(device.upload(Floats{1}));
  REQUIRE_OK(value_of(device.cached(kAffine)).launch({.grid = 1, .block = 1}, y.ptr() + 1, 0.0f, 0.0f, 1));
  REQUIRE_OK(affine(device.default_stream(), y, 100, 0));
  CHECK(absl::IsAborted(device.synchronize()));
  REQUIRE_OK(affine(device.default_stream(), y, 2, 0));
  CHECK(value_of(y.download()) == Floats{2});
}

}  // namespace
}  // namespace ptxkit::testing

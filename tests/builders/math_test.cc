// Floating-point functions: exact results, and the stated error bounds.
#include <cmath>
#include <limits>

#include "builders/harness.h"

namespace ptxkit::testing {
namespace {

constexpr f32 kInfinity = std::numeric_limits<f32>::infinity();
constexpr f32 kNan = std::numeric_limits<f32>::quiet_NaN();
using Floats = std::vector<f32>;
using Formula = std::function<Val<f32>(Val<f32>)>;

// In units of the last place. Results that are not finite must match.
f64 worst_error(const Device& device, const Floats& inputs, const Formula& function, f64 (*exact)(f64)) {
  const Floats results = map<f32, f32>(device, inputs, function);
  f64 worst = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const f64 wanted = exact(inputs[i]);
    if (!std::isfinite(static_cast<f32>(wanted)) || !std::isfinite(results[i])) {
      const bool is_same =
          results[i] == static_cast<f32>(wanted) || (std::isnan(results[i]) && std::isnan(wanted));
      if (!is_same) FAIL(inputs[i] << " gives " << results[i] << ", not " << wanted);
      continue;
    }
    worst = std::max(
        worst, std::abs(results[i] - wanted) / std::ldexp(1.0, std::max(std::ilogb(wanted), -126) - 23));
  }
  return worst;
}

Floats spaced(f64 first, f64 last, int count) {
  return table<f32>(count, [&](int i) { return first + (last - first) * i / (count - 1); });
}

TEST_CASE("exp is within 4 units, also where it overflows or becomes subnormal") {
  PTXKIT_ON_EACH_DEVICE(device);
  for (const Floats& inputs :
       {spaced(-110, 90, 8000), spaced(-1, 1, 4000),
        Floats{-kInfinity, kInfinity, kNan, 3e38f, -3e38f, 1e-40f, 88.72283f, 88.72284f}}) {
    CHECK(worst_error(device, inputs, [](Val<f32> x) { return exp(x); }, std::exp) <= 4);
  }
}

TEST_CASE("log is within 4 units, also near 1 and for subnormals") {
  PTXKIT_ON_EACH_DEVICE(device);
  const Floats every_magnitude = table<f32>(8000, [](int i) { return std::bit_cast<f32>(1 + 267'383U * i); });
  for (const Floats& inputs : {every_magnitude, spaced(0.5, 2, 4000), spaced(0.9999, 1.0001, 1000),
                               Floats{0, -0.0f, -1, kInfinity, -kInfinity, kNan}}) {
    CHECK(worst_error(device, inputs, [](Val<f32> x) { return log(x); }, std::log) <= 4);
  }
}

TEST_CASE("approximations are the functions that they are named for") {
  PTXKIT_ON_EACH_DEVICE(device);
  const Floats inputs = spaced(2.1, 2.9, 200);
  CHECK(worst_error(device, inputs, [](Val<f32> x) { return exp_approx(x); }, std::exp) <= 10);
  CHECK(worst_error(device, inputs, [](Val<f32> x) { return log_approx(x); }, std::log) <= 8);
  CHECK(worst_error(device, inputs, [](Val<f32> x) { return exp2_approx(x); }, std::exp2) <= 3);
  CHECK(worst_error(device, inputs, [](Val<f32> x) { return sqrt_approx(x); }, std::sqrt) <= 3);
  CHECK(worst_error(
            device, inputs, [](Val<f32> x) { return rsqrt_approx(x); },
            [](f64 x) { return 1 / std::sqrt(x); }) <= 3);
  CHECK(worst_error(
            device, inputs, [](Val<f32> x) { return rcp_approx(x); }, [](f64 x) { return 1 / x; }) <= 2);
  CHECK(worst_error(
            device, inputs, [](Val<f32> x) { return div_approx(3, x); }, [](f64 x) { return 3 / x; }) <= 3);
  CHECK(worst_error(device, inputs, [](Val<f32> x) { return sin_approx(x); }, std::sin) <= 64);
  CHECK(worst_error(device, inputs, [](Val<f32> x) { return cos_approx(x); }, std::cos) <= 16);
  CHECK(worst_error(device, inputs, [](Val<f32> x) { return tanh_approx(x); }, std::tanh) <= 1 << 13);
}

TEMPLATE_TEST_CASE("operators round as IEEE 754 does, and are never fused", "", f32, f64) {
  using T = TestType;
  PTXKIT_ON_EACH_DEVICE(device);
  constexpr T kUnit = std::numeric_limits<T>::epsilon();
  const T a = 1 + kUnit;
  CHECK(run<T>(device, {.outputs = 12},
               [&](KernelBuilder& k, Global<T> out) {
                 const Val x = opaque(k, a);
                 const Val three = opaque(k, T{3});
                 const Val tiny = opaque(k, kUnit / 4);
                 int next = 0;
                 for (const Val<T>& value :
                      {x * x - (1 + 2 * kUnit), fma(x, x, -(1 + 2 * kUnit)), x / three, sqrt(three),
                       rcp(three), add(x, tiny, {.round = Round::up}), sub(x, tiny, {.round = Round::zero}),
                       mul(x, x, {.round = Round::up}), copysign(three, -x), abs(-three),
                       round_to_whole(-x, Round::down), clamp(three, 0, 2)}) {
                   out[next++] = value;
                 }
               }) == std::vector<T>{0, kUnit * kUnit, a / 3, std::sqrt(T{3}), T{1} / 3, 1 + 2 * kUnit, 1,
                                    1 + 3 * kUnit, -3, 3, -2, 2});
}

TEST_CASE("NaN compares as in C++, and only some extrema pass it on") {
  PTXKIT_ON_EACH_DEVICE(device);
  CHECK(map<u32, f32>(device, {kNan, kInfinity, 1}, [](Val<f32> x) {
          Var bits = 0U;
          for (const Val<bool>& p : {x != 1, x == 1, x >= 1, is_nan(max(x, 0)), is_nan(max_or_nan(x, 0)),
                                     is_nan(min_or_nan(0, x)), is_infinite(x), is_finite(x)}) {
            bits = bits * 2 + cast<u32>(p);
          }
          return Val(bits);
        }) == std::vector<u32>{0b10001100, 0b10100010, 0b01100001});
}

TEST_CASE("subnormals are flushed, and results saturated, only on request") {
  PTXKIT_ON_EACH_DEVICE(device);
  const Floats inputs = {1e-40f, 3, -1};
  CHECK(map<f32, f32>(device, inputs, [](Val<f32> x) { return x * 1; }) == inputs);
  CHECK(map<f32, f32>(device, inputs, [](Val<f32> x) {
          return mul(x, 1, {.subnormals = Subnormals::flush});
        }) == Floats{0, 3, -1});
  CHECK(map<f32, f32>(device, inputs, [](Val<f32> x) { return cast<f32>(x, {.saturate = true}); }) ==
        Floats{1e-40f, 1, 0});
}

}  // namespace
}  // namespace ptxkit::testing

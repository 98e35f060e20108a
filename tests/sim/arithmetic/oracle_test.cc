// Runs what nvcc makes of C++ expressions, and compares it with what the host compiler makes of them.
#include <limits>

#include <ptxkit/emit.h>
#include <ptxkit/ptxir/detail/text.h>

#include "sim/arithmetic/data/oracle_functions.h"
#include "support/devices.h"
#include "support/operands.h"
#include "support/toolkit.h"

namespace ptxkit::testing {
namespace {

using oracle::from_bits;

struct Expression {
  const char* name;
  Type type;
  bool (*agrees)(u64 a, u64 b, u64 c, u64 result);
};

template <class T>
bool are_close(T result, T expected, int last_places) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(expected)) return std::isnan(result);
    const T last_place =
        std::abs(expected) * std::numeric_limits<T>::epsilon() + std::numeric_limits<T>::denorm_min();
    if (std::isfinite(expected) && std::abs(result - expected) < last_places * last_place) return true;
  }
  return oracle::to_bits(result) == oracle::to_bits(expected);
}

template <class T, auto kFunction, int kLastPlaces>
bool agrees(u64 a, u64 b, u64 c, u64 result) {
  const auto expected = kFunction(from_bits<T>(a), from_bits<T>(b), from_bits<T>(c));
  return are_close(from_bits<std::remove_const_t<decltype(expected)>>(result), expected, kLastPlaces);
}

#define PTXKIT_EXACT(name, T, ...) {#name, kTypeOf<T>, agrees<T, oracle::name, 0>},
#define PTXKIT_APPROXIMATE(name, T, ...) {#name, kTypeOf<T>, agrees<T, oracle::name, 4>},
constexpr Expression kExpressions[] = {PTXKIT_ORACLE_EXPRESSIONS(PTXKIT_EXACT)
                                           PTXKIT_ORACLE_APPROXIMATIONS(PTXKIT_APPROXIMATE)};

void check_expression(const Device& device, const Module& module, const Expression& expression) {
  std::vector<std::vector<u64>> operands;
  std::vector<Buffer<u64>> buffers;
  for (int i = 0; i < 3; ++i) {
    operands.push_back(make_operands({expression.type, 8 * size_of(expression.type)}, i));
    buffers.push_back(value_of(device.upload(operands.back())));
  }
  const Buffer<u64> out = value_of(device.allocate<u64>(kMaxSamples));
  const UntypedFunction function = value_of(device.load_untyped(module, expression.name));
  REQUIRE_OK(
      function.launch({.grid = kMaxSamples / 256, .block = 256}, {buffers[0], buffers[1], buffers[2], out}));

  const std::vector<u64> results = value_of(out.download());
  int i = 0;
  while (i < kMaxSamples && expression.agrees(operands[0][i], operands[1][i], operands[2][i], results[i]))
    ++i;
  if (i < kMaxSamples) {
    FAIL_CHECK(expression.name << std::hex << "(" << operands[0][i] << ", " << operands[1][i] << ", "
                               << operands[2][i] << ") gives " << results[i]);
  }
}

TEST_CASE("nvcc's PTX computes what the host compiler's code does", "[oracle]") {
  if (!has_tool("nvcc")) return;
  const std::string source =
      detail::concat("#include \"", data_path("sim/arithmetic/data/oracle_functions.h"), "\"\n");
  const Module module = value_of(parse_ptx(value_of(compile_cuda(source, Target{75}, {"-fmad=false"}))));
  for (const Device& device : test_devices()) {
    INFO("on " << device.name());
    for (const Expression& expression : kExpressions) check_expression(device, module, expression);
  }
}

}  // namespace
}  // namespace ptxkit::testing

// The tensor cores: `mma`, `wmma.mma` and `movmatrix`.
#include <charconv>
#include <cmath>
#include <vector>

#include "alu/fragments.h"
#include "alu/handlers.h"

namespace ptxkit::sim {
namespace {

using detail::Modifiers;
using Role = Fragment::Role;

// A lane's place in its own one of four separate products.
MatrixPosition locate_in_quad_pair(const Fragment& fragment, bool is_row_major, int lane, int element) {
  const int low = lane % 4;
  const int high = lane < 16 ? 0 : 4;
  if (fragment.role == Role::accumulator && fragment.type == Type::f32) {
    return {high + (lane & 1) + (element & 2), (element & 5) + (lane & 2)};
  }
  if (fragment.role == Role::b) {
    return is_row_major ? MatrixPosition{low, high + element} : MatrixPosition{element, high + low};
  }
  return is_row_major ? MatrixPosition{high + low, element} : MatrixPosition{high + element, low};
}

// One operand of a product, out of its registers. An `f64` holds an element of any type exactly.
class Matrix {
 public:
  explicit Matrix(const MatrixOperand& fragment)
      : fragment_(fragment),
        values_(static_cast<std::size_t>(fragment.products) * fragment.rows() * fragment.columns()) {}

  f64* row(int product, int index) {
    return &values_[(product * fragment_.rows() + index) * fragment_.columns()];
  }

  void load(const Registers& registers) {
    const int count = fragment_.elements_per_register();
    const int bits = fragment_.element_bits();
    for (int i = 0; i < fragment_.elements_per_lane(); ++i) {
      const Operand& operand = fragment_.registers[i / count];
      for (int lane = 0; lane < kWarpSize; ++lane) {
        at(lane, i) = operand.is_wide() ? registers.read<f64>(operand)[lane]
                                        : decode(registers.read<u32>(operand)[lane] >> (i % count * bits));
      }
    }
  }

  // Takes the values of `sum`, rounds them, and writes them to the registers.
  void store(Matrix&& sum, Registers& registers, bool saturates) {
    values_ = std::move(sum.values_);
    const int count = fragment_.elements_per_register();
    for (int r = 0; r < std::ssize(fragment_.registers); ++r) {
      for (int lane = 0; lane < kWarpSize; ++lane) {
        if (fragment_.registers[r].is_wide()) {
          registers.lanes<f64>(fragment_.registers[r])[lane] = at(lane, r);
          continue;
        }
        u32 packed = encode(at(lane, r * count), saturates);
        if (count == 2) packed |= encode(at(lane, r * count + 1), saturates) << 16;
        registers.lanes<u32>(fragment_.registers[r])[lane] = packed;
      }
    }
  }

 private:
  f64& at(int lane, int element) {
    const MatrixPosition position = fragment_.place_of(lane, element);
    return row(0, position.row)[position.column];
  }

  [[nodiscard]] f64 decode(u32 bits) const {
    const Type type = fragment_.type;
    if (!detail::is_float(type)) return static_cast<f64>(static_cast<s64>(integer_format(type).decode(bits)));
    return format_of(type).decode(type == Type::tf32 ? bits >> kTf32Shift : bits);
  }

  // The ISA leaves the rounding of sums open. Tensor cores truncate f32.
  [[nodiscard]] u32 encode(f64 value, bool saturates) const {
    const Type type = fragment_.type;
    if (detail::is_float(type)) {
      return format_of(type).encode(value, type == Type::f32 ? Rounding::to_zero : Rounding::nearest_even);
    }
    const auto whole = static_cast<s64>(value);
    return static_cast<u32>(saturates ? integer_format(type).saturate(whole) : whole);
  }

  MatrixOperand fragment_;
  std::vector<f64> values_;
};

// `sum[j] += a * b[j]`, in the arithmetic of `type`.
void accumulate_row(f64* sum, f64 a, const f64* b, int count, const Operation& step) {
  if (step.type == Type::f64) {
    for (int j = 0; j < count; ++j) {
      const Sources in{std::bit_cast<u64>(a), std::bit_cast<u64>(b[j]), std::bit_cast<u64>(sum[j])};
      sum[j] = std::bit_cast<f64>(float_arithmetic(step, in).value);
    }
  } else if (step.combine == Mod::xor_) {
    for (int j = 0; j < count; ++j) sum[j] += std::abs(a - b[j]);
  } else {
    for (int j = 0; j < count; ++j) sum[j] += a * b[j];
  }
}

// Whether A (0) or B (1) is `.row`.
bool is_row_major(const Modifiers& modifiers, int index) {
  for (const Mod mod : modifiers) {
    if ((mod == Mod::row || mod == Mod::col) && index-- == 0) return mod == Mod::row;
  }
  return true;
}

}  // namespace

MatrixShape shape_of(const Modifiers& modifiers) {
  const auto is_shape = [](Mod mod) { return mod >= Mod::m8n8k4 && mod <= Mod::m32n8k16; };
  const std::string_view name = detail::spelling(*std::find_if(modifiers.begin(), modifiers.end(), is_shape));
  MatrixShape shape;
  const char* letter = name.data();
  for (int* const extent : {&shape.m, &shape.n, &shape.k}) {
    letter = std::from_chars(letter + 1, name.data() + name.size(), *extent).ptr;
  }
  return shape;
}

int Fragment::element_bits() const {
  return detail::is_float(type) ? 8 * size_of(type) : integer_format(type).bits;
}

// Each register holds a block of 8 lines, four lanes to a line. The hardware's unit is 16 x 8, so a shape
// that is wider than tall is computed transposed.
MatrixPosition Fragment::locate(int lane, int element) const {
  const bool is_transposed = shape.n > shape.m;
  if (role == Role::accumulator) {
    const int blocks = std::max(shape.m, shape.n) / 8;
    const int line = lane / 4 + 8 * (element / 2 % blocks);
    const int across = 2 * (lane % 4) + element % 2 + 8 * (element / 2 / blocks);
    return is_transposed ? MatrixPosition{across, line} : MatrixPosition{line, across};
  }
  const int lines = role == Role::a ? shape.m : shape.n;
  const int count = elements_per_register();
  const int blocks_along_k = shape.k / (4 * count);
  const int tile_height = lines >= 16 && (role == Role::b) == is_transposed ? 2 : 1;  // in blocks
  const int block = element / count % (lines / 8 * blocks_along_k);
  const int tile = block / (tile_height * blocks_along_k);
  const int line = lane / 4 + 8 * (tile * tile_height + block % tile_height);
  const int k = (block / tile_height % blocks_along_k * 4 + lane % 4) * count + element % count;
  return role == Role::a ? MatrixPosition{line, k} : MatrixPosition{k, line};
}

MatrixPosition MatrixOperand::place_of(int lane, int element) const {
  if (products == 1) return locate(lane, element);
  const auto [row, column] = locate_in_quad_pair(*this, is_row_major, lane, element);
  return {lane / 4 % products * rows() + row, column};
}

MatrixProduct::MatrixProduct(const Instruction& instruction) {
  const Modifiers& modifiers = instruction.statement->modifiers;
  const MatrixShape shape = shape_of(modifiers);
  const bool implies_f16 = modifiers.type(2) == Type::pred;  // `wmma.mma` then names only D and C
  const int products = shape.m == 8 && shape.k == 4 && modifiers.type(1) == Type::f16 ? 4 : 1;

  std::span<const Operand> rest = instruction.sources();
  const auto take = [&](Role role, Type type, bool row_major) {
    MatrixOperand operand{{role, shape, type}, {}, products, row_major};
    const int needed =
        products * operand.rows() * operand.columns() / kWarpSize / operand.elements_per_register();
    operand.registers = rest.first(needed);
    rest = rest.subspan(implies_f16 && role != Role::accumulator ? 8 : needed);
    return operand;
  };
  a = take(Role::a, implies_f16 ? Type::f16 : modifiers.type(1), is_row_major(modifiers, 0));
  b = take(Role::b, implies_f16 ? Type::f16 : modifiers.type(2), is_row_major(modifiers, 1));
  c = take(Role::accumulator, modifiers.type(implies_f16 ? 1 : 3), true);
  d = {{Role::accumulator, shape, modifiers.type(0)}, instruction.results(), products};
}

void multiply_matrices(Registers& registers, const Instruction& instruction, LaneMask /*mask*/) {
  const Modifiers& modifiers = instruction.statement->modifiers;
  const MatrixProduct operands(instruction);
  const MatrixShape shape = operands.d.shape;
  Matrix a(operands.a);
  Matrix b(operands.b);
  Matrix sum(operands.c);
  for (Matrix* matrix : {&a, &b, &sum}) matrix->load(registers);

  const Operation step{.op = Op::fma,
                       .type = modifiers.type(0),
                       .rounding = rounding_of(modifiers),
                       .combine = modifiers.has(Mod::xor_) ? Mod::xor_ : Mod::and_};
  for (int product = 0; product < operands.d.products; ++product) {
    for (int i = 0; i < shape.m; ++i) {
      for (int k = 0; k < shape.k; ++k) {
        accumulate_row(sum.row(product, i), a.row(product, i)[k], b.row(product, k), shape.n, step);
      }
    }
  }
  Matrix(operands.d).store(std::move(sum), registers, modifiers.has(Mod::satfinite));
}

void transpose_matrix(Registers& registers, const Instruction& instruction, LaneMask mask) {
  const u32* const source = registers.read<u32>(instruction.source(0));
  const auto element = [&](int row, int column) {
    return source[4 * row + column / 2] >> (column % 2 * 16) & 0xffff;
  };
  Lanes<u32> result;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    result[lane] = element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16;
  }
  registers.write(instruction.result(0), result, mask);
}

}  // namespace ptxkit::sim

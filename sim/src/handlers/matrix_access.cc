// Moves matrices between memory and a warp's fragments: `ldmatrix`, `stmatrix`, `wmma.load`, `wmma.store`.
// All lanes are there when these run.
#include <ptxkit/ptxir/detail/text.h>

#include "access.h"
#include "alu/fragments.h"

namespace ptxkit::sim {
namespace {

struct Options {
  Space space;
  bool is_transposed;  // or, for `wmma`, column-major
};

// Moves `request.size` bytes for each lane, to or from those of `value` that start at `first_byte`.
// `data` has that register's contents, as they are to be laid out.
bool move_part(Warp& warp, const Instruction& instruction, const Request& request, const Operand& value,
               u32 first_byte, std::byte* data, bool is_transposed) {
  const std::size_t stride = value.is_wide() ? sizeof(u64) : sizeof(u32);
  const bool loads = request.kind == Access::Kind::load;
  Placement place;
  for (LaneMask mask = kAllLanes; mask != 0; mask &= ~place.mask) {
    if (!place.find(warp, instruction, request, mask)) return false;
    if (warp.observer != nullptr) {
      Access access = place.as_access(request);
      (loads ? access.loaded : access.stored) = {&value, 1};
      access.element_size = request.size;
      access.first_byte = first_byte;
      access.is_transposed = is_transposed;
      warp.observer->access(warp, instruction, access);
    }
    for (const int lane : EachLane{place.mask}) {
      std::byte* const own = data + stride * lane + first_byte;
      std::memcpy(loads ? own : place.at(lane), loads ? place.at(lane) : own, request.size);
    }
    warp.cluster.wrote_global |= !loads && place.memory->space == Space::global;
  }
  return true;
}

// Of an 8 x 8 matrix of halves, where lane `i` has the elements `2i` and `2i + 1`.
void transpose(u32* fragment) {
  std::array<u16, 64> halves{};
  std::memcpy(halves.data(), fragment, sizeof halves);
  for (int i = 0; i < 64; ++i) reinterpret_cast<u16*>(fragment)[i] = halves[i % 8 * 8 + i / 8];
}

// Lanes `8m` to `8m + 7` have the addresses of the rows of matrix `m`.
void move_matrices(Registers& registers, const Instruction& instruction, LaneMask /*mask*/) {
  constexpr u32 kRowBytes = 16;
  Warp& warp = static_cast<Warp&>(registers);
  const auto [space, is_transposed] = unpack<Options>(instruction);
  const bool loads = instruction.op == Op::ldmatrix;
  const std::span<const Operand> values = loads ? instruction.results() : instruction.sources().subspan(1);
  Request request{space, loads ? Access::Kind::load : Access::Kind::store, kRowBytes, kRowBytes};
  request.at(registers, instruction);
  Placement place;
  for (auto rows = static_cast<LaneMask>((u64{1} << 8 * values.size()) - 1); rows != 0; rows &= ~place.mask) {
    if (!place.find(warp, instruction, request, rows)) return;
  }

  Lanes<u64> rows;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    rows[lane] = read_lane(registers, instruction.source(0), lane) + instruction.displacement;
  }
  request.size = request.alignment = sizeof(u32);
  for (std::size_t matrix = 0; matrix < values.size(); ++matrix) {
    Lanes<u64> addresses;
    for (int lane = 0; lane < kWarpSize; ++lane)
      addresses[lane] = rows[8 * matrix + lane / 4] + lane % 4 * sizeof(u32);
    Lanes<u32> fragment;
    if (!loads) std::copy_n(registers.read<u32>(values[matrix]), kWarpSize, fragment.begin());
    if (!loads && is_transposed) transpose(fragment.data());
    move_part(warp, instruction, request.at(addresses), values[matrix], 0,
              reinterpret_cast<std::byte*>(fragment.data()), is_transposed);
    if (loads && is_transposed) transpose(fragment.data());
    if (loads) registers.write(values[matrix], fragment, kAllLanes);
  }
}

Fragment fragment_of(const detail::Modifiers& modifiers) {
  using enum Fragment::Role;
  return {modifiers.has(Mod::a)   ? a
          : modifiers.has(Mod::b) ? b
                                  : accumulator,
          shape_of(modifiers), modifiers.type()};
}

// The length of a row, or else of a column.
int default_stride(const Fragment& fragment, bool is_column_major) {
  if (is_column_major) return fragment.role == Fragment::Role::b ? fragment.shape.k : fragment.shape.m;
  return fragment.role == Fragment::Role::a ? fragment.shape.k : fragment.shape.n;
}

void move_fragment(Registers& registers, const Instruction& instruction, LaneMask /*mask*/) {
  Warp& warp = static_cast<Warp&>(registers);
  const auto [space, is_column_major] = unpack<Options>(instruction);
  const Fragment fragment = fragment_of(instruction.statement->modifiers);
  const bool loads = instruction.op == Op::wmma_load;
  const int per_register = fragment.elements_per_register();
  const std::size_t count =
      loads ? instruction.result_count : fragment.shape.m * fragment.shape.n / kWarpSize / per_register;
  const std::span<const Operand> values =
      loads ? instruction.results() : instruction.sources().subspan(1, count);
  const bool has_stride = instruction.source_count > (loads ? 1 : 1 + count);
  const u64 stride = has_stride ? *registers.read<u32>(instruction.sources().back())
                                : default_stride(fragment, is_column_major);
  const u64 base = read_lane(registers, instruction.source(0), 0) + instruction.displacement;

  // The ISA asks for more, but CUDA allows this much, and kernels rely on it.
  const auto bits = static_cast<u64>(fragment.element_bits());
  const u64 alignment = std::min<u64>(16, default_stride(fragment, is_column_major) * bits / 8);
  if (base % alignment != 0 || stride * bits % (8 * alignment) != 0) {
    return warp.fail(Finding::Kind::misaligned, instruction, 0, loads ? "read" : "write",
                     detail::concat("a matrix at 0x", absl::Hex(base), " with a stride of ", stride,
                                    " elements has lines that are not aligned to ", alignment, " bytes"));
  }

  // Elements of less than a byte lie in memory as they do in a register.
  const int step = bits < 8 ? per_register : 1;
  const auto size = static_cast<u32>(step * bits / 8);
  Request request{space, loads ? Access::Kind::load : Access::Kind::store, size, size};
  for (int element = 0; element < static_cast<int>(count) * per_register; element += step) {
    Lanes<u64> addresses;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const auto [row, column] = fragment.locate(lane, element);
      addresses[lane] = base + (is_column_major ? column * stride + row : row * stride + column) * bits / 8;
    }
    const Operand& value = values[element / per_register];
    if (!move_part(warp, instruction, request.at(addresses), value, element % per_register * size,
                   reinterpret_cast<std::byte*>(registers.lanes<u32>(value)), false)) {
      return;
    }
  }
}

}  // namespace

Semantics decode_matrix_access(const Opcode& opcode, Space space) {
  if (opcode.op == Op::ldmatrix || opcode.op == Op::stmatrix) {
    return {move_matrices, pack(Options{space, opcode.modifiers.has(Mod::trans)})};
  }
  if (opcode.op != Op::wmma_load && opcode.op != Op::wmma_store) return {};
  return {move_fragment, pack(Options{space, opcode.modifiers.has(Mod::col)})};
}

}  // namespace ptxkit::sim

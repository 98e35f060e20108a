// Makes a program of a kernel: finds the functions and variables that it can reach, gives the variables their
// addresses and first values, and joins the functions' code.
#include <charconv>

#include <ptxkit/ptxir/detail/text.h>

#include "draft.h"

namespace ptxkit::sim {
namespace {

using detail::concat;
using detail::kNone;
using detail::Variable;
using IrOperand = detail::Operand;

constexpr u64 kMaxSpaceBytes = u64{1} << 22;  // of one shared or constant variable; GPUs allow far less

struct Reach {
  std::vector<u32> variables;
  bool reads_environment = false;
  bool uses_reserved_shared = false;
};

// Also gives each function that is found a routine, the kernel first.
Reach find_reachable(Program& program, u32 kernel) {
  const detail::Ir& ir = program.ir();
  Reach reach;
  std::vector<bool> has_variable(ir.variables.size());
  std::vector<IrOperand> found = {{.kind = IrOperand::Kind::function, .id = kernel}};
  program.routine_of.assign(ir.functions.size(), kNone);
  while (!found.empty()) {
    const IrOperand name = found.back();
    found.pop_back();
    if (name.kind == IrOperand::Kind::word) {
      reach.reads_environment |= ir.texts[name.id] == "%envreg2";
      reach.uses_reserved_shared |= ir.texts[name.id].starts_with(kReservedSharedPrefix);
    }
    if (name.kind == IrOperand::Kind::variable && !has_variable[name.id]) {
      has_variable[name.id] = true;
      reach.variables.push_back(name.id);
      for (const detail::Relocation& relocation : ir.variables[name.id].relocations) {
        found.push_back(relocation.target);
      }
    }
    if (name.kind != IrOperand::Kind::function) continue;
    const u32 id = ir.functions[name.id].alias_of != kNone ? ir.functions[name.id].alias_of : name.id;
    const detail::Function& function = ir.functions[id];
    if (program.routine_of[id] == kNone && function.has_body && (id == kernel || !function.is_kernel)) {
      program.routine_of[id] = static_cast<u32>(program.routines.size());
      program.routines.push_back({&function});
      for (const IrOperand& operand : function.operands) {
        if (operand.kind > IrOperand::Kind::special) found.push_back(operand);
      }
      program.has_cluster_addresses |=
          std::ranges::any_of(function.body, [](const detail::Statement& statement) {
            return statement.op == Op::mapa || statement.op == Op::getctarank ||
                   statement.modifiers.has(Mod::shared_cluster);
          });
    }
    program.routine_of[name.id] = program.routine_of[id];
  }
  std::ranges::sort(reach.variables);
  return reach;
}

// "tile" for C++'s `_ZZ7reversePiE4tile` or `_ZN4dataL4tileE`, which end in the name and its length.
std::string_view source_name(std::string_view name) {
  if (!name.starts_with("_Z")) return name;
  for (std::size_t at = 2; at < name.size(); ++at) {
    std::size_t length = 0;
    const char* const end = name.data() + name.size();
    const std::string_view rest(std::from_chars(name.data() + at, end, length).ptr, end);
    if (length == 0 || length > rest.size()) continue;
    const std::string_view suffix = rest.substr(length);
    const bool is_numbered = suffix.size() == 2 && suffix[0] == '_';  // one of several with that name
    if (name[2] == 'Z' ? name[at - 1] == 'E' && (suffix.empty() || is_numbered)
                       : suffix == (name[2] == 'N' ? "E" : "")) {
      return rest.substr(0, length);
    }
  }
  return name;
}

u64 size_with_value(const Variable& variable) {
  return std::max<u64>(variable.size(), variable.initial_bytes ? variable.initial_bytes->size() : 0);
}

// It starts as zeros.
absl::StatusOr<u64> add_global(Program& program, GlobalMemory& memory, Instrument* instrument, u64 size,
                               std::string name) {
  PTXKIT_TRY(allocation, memory.allocate(size, std::move(name)));
  program.global_variables.push_back(allocation->address);
  std::memset(allocation->data, 0, size);
  if (instrument != nullptr) instrument->host_write(*allocation, 0, size);
  return allocation->address;
}

absl::Status place_variable(Linker& linker, u32 id, GlobalMemory& memory, Instrument* instrument) {
  Program& program = linker.program;
  const Variable& variable = program.ir().variables[id];
  const u64 size = size_with_value(variable);
  const u64 alignment = variable.effective_alignment();
  const std::string_view name = source_name(variable.name);
  Home& home = linker.homes[id];
  if (variable.is_dynamic_shared()) {
    program.dynamic_shared_alignment = std::max(program.dynamic_shared_alignment, alignment);
    return absl::OkStatus();
  }
  if (variable.linkage == detail::Linkage::external) {
    return linker.refusal(absl::StatusCode::kFailedPrecondition, variable.position,
                          concat("'", variable.name, "' is only declared; define it in this module"));
  }
  if (variable.space == Space::global) {
    PTXKIT_TRY(address,
               add_global(program, memory, instrument, size, concat("global variable '", name, "'")));
    home = {Home::Kind::fixed, Space::global, address};
  } else if (variable.space == Space::constant || variable.space == Space::shared) {
    if (size > kMaxSpaceBytes) {
      return linker.refusal(
          absl::StatusCode::kFailedPrecondition, variable.position,
          concat("'", variable.name, "' has ", size, " bytes, more than its state space holds"));
    }
    home = variable.space == Space::constant
               ? Home{Home::Kind::fixed, Space::constant,
                      program.constant_layout.add(concat("constant '", name, "'"), size, alignment)}
               : Home{Home::Kind::shared, Space::shared,
                      program.shared.add(concat("shared variable '", name, "'"), size, alignment,
                                         kSharedPacking)};
  }
  return absl::OkStatus();
}

void initialize(const Linker& linker, const Variable& variable, std::byte* data) {
  if (variable.initial_bytes) std::ranges::copy(std::as_bytes(std::span(*variable.initial_bytes)), data);
  for (const detail::Relocation& relocation : variable.relocations) {
    u64 address = kFunctionWindow + relocation.target.id;
    if (relocation.target.kind == IrOperand::Kind::variable) {
      const Home& home = linker.homes[relocation.target.id];
      address = home.address + relocation.target.value + (relocation.is_generic ? window_of(home.space) : 0);
    }
    if (relocation.mask != 0) address = (address & relocation.mask) >> std::countr_zero(relocation.mask);
    std::memcpy(data + relocation.offset, &address, std::min(size_of(variable.type), 8));
  }
}

absl::Status place_variables(Linker& linker, const Reach& reach, GlobalMemory& memory,
                             Instrument* instrument) {
  Program& program = linker.program;
  const detail::Ir& ir = program.ir();
  linker.homes.resize(ir.variables.size());
  for (const IrOperand& parameter : program.kernel().function->parameters) {
    const Variable& variable = ir.variables[parameter.id];
    const std::string name =
        concat("parameter ", program.parameters.regions().size(), " '", variable.name, "'");
    linker.homes[parameter.id] = {
        Home::Kind::fixed, Space::param,
        program.parameters.add(name, variable.size(), variable.effective_alignment())};
  }
  if (reach.uses_reserved_shared) {
    linker.reserved_shared = {
        Home::Kind::shared, Space::shared,
        program.shared.add("reserved shared memory", kReservedSharedBytes, 1, kSharedPacking)};
  }
  for (const u32 id : reach.variables) PTXKIT_RETURN_IF_ERROR(place_variable(linker, id, memory, instrument));
  const u64 dynamic_shared = round_up(program.shared.address_span(), program.dynamic_shared_alignment);
  if (dynamic_shared + kMaxSpaceBytes > u64{1} << kSharedAddressBits ||
      !std::in_range<u32>(program.constant_layout.address_span())) {
    return linker.refusal(absl::StatusCode::kUnimplemented, program.kernel().function->position,
                          "the kernel has more shared or constant variables than the simulator can place");
  }

  program.constant_bytes = allocate_bytes(program.constant_layout.storage_size(), 0);
  for (const u32 id : reach.variables) {
    const Variable& variable = ir.variables[id];
    Home& home = linker.homes[id];
    if (variable.is_dynamic_shared()) home = {Home::Kind::shared, Space::shared, dynamic_shared};
    if (variable.space == Space::global) initialize(linker, variable, memory.find(home.address)->data);
    if (variable.space == Space::constant) {
      initialize(linker, variable,
                 program.constant_bytes.get() + program.constant_layout.find(home.address)->offset);
    }
  }
  if (reach.reads_environment) {
    PTXKIT_TRY(address, add_global(program, memory, instrument, 64, "the grid's barrier"));
    linker.grid_workspace = address;
  }
  return absl::OkStatus();
}

}  // namespace

Operand ConstantPool::get(u64 bits, u8 size) {
  const bool is_wide = size == sizeof(u64);
  if (size == 0) bits = bits != 0 ? kAllLanes : 0;
  if (!is_wide) bits = static_cast<u32>(bits);
  const auto [entry, is_new] = offsets_[is_wide ? 1 : 0].try_emplace(bits, words_.size() * sizeof(u32));
  for (int lane = 0; is_new && lane < kWarpSize; ++lane) {
    words_.push_back(static_cast<u32>(bits));
    if (is_wide) words_.push_back(static_cast<u32>(bits >> 32));
  }
  return {.offset = entry->second, .bank = Operand::Bank::constants, .size = size};
}

Bytes ConstantPool::bank() const {
  Bytes bytes = allocate_bytes(words_.size() * sizeof(u32));
  std::ranges::copy(std::as_bytes(std::span(words_)), bytes.get());
  return bytes;
}

absl::Status Linker::refusal(absl::StatusCode code, detail::TextPosition position,
                             const std::string& message) const {
  return {code, concat(program.origin, ":", position.line, ":", position.column, ": error: ", message)};
}

absl::Status decode(Program& program, std::string_view kernel, GlobalMemory& memory, Instrument* instrument,
                    std::optional<u64> seed) {
  const detail::Ir& ir = program.ir();
  const auto entry = std::ranges::find_if(ir.functions, [&](const detail::Function& function) {
    return function.is_kernel && function.has_body && function.name == kernel;
  });
  if (entry == ir.functions.end()) return absl::NotFoundError(concat("the PTX has no kernel '", kernel, "'"));
  for (std::size_t start = 0; start < program.text.size();) {
    program.line_starts.push_back(static_cast<u32>(start));
    start = std::min(program.text.find('\n', start), program.text.size()) + 1;
  }

  Linker linker{program};
  const Reach reach = find_reachable(program, static_cast<u32>(entry - ir.functions.begin()));
  PTXKIT_RETURN_IF_ERROR(place_variables(linker, reach, memory, instrument));
  for (Routine& routine : program.routines) {
    PTXKIT_TRY(draft, lower(linker, routine, seed));
    assign_slots(draft, routine);
    routine.entry = static_cast<u32>(program.code.size());
    program.code.insert(program.code.end(), draft.code.begin(), draft.code.end());
    program.source_lines.insert(program.source_lines.end(), draft.source_lines.begin(),
                                draft.source_lines.end());
    program.operands.insert(program.operands.end(), draft.operands.begin(), draft.operands.end());
  }
  const Operand* operands = program.operands.data();
  for (Instruction& instruction : program.code) {
    instruction.operands = operands;
    operands += instruction.result_count + instruction.source_count;
  }
  program.constants = linker.constants.bank();
  return absl::OkStatus();
}

}  // namespace ptxkit::sim

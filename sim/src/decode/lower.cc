// From a function's statements to instructions. Whatever would make a handler ask what kind of operand it has
// (an address, a special register, a wider register, an argument) becomes a hidden step of its own.
#include <ptxkit/ptxir/detail/table.h>
#include <ptxkit/ptxir/detail/text.h>

#include "draft.h"
#include "handlers/handlers.h"

namespace ptxkit::sim {
namespace {

using detail::concat;
using detail::kNone;
using detail::OperandRule;
using detail::Statement;
using IrOperand = detail::Operand;
using Kind = IrOperand::Kind;
using Operands = std::vector<Operand>;

// Stands for the start and the end of a function.
const Statement kNoStatement{.op = Op::mov};

u8 register_size(Type type) { return static_cast<u8>(type == Type::pred ? 0 : std::clamp(size_of(type), 1, 8)); }

Type bits_of_size(int bytes) {
  return static_cast<Type>(static_cast<int>(Type::b8) + std::countr_zero(static_cast<u32>(std::max(bytes, 1))));
}

u64 constant_bits(const IrOperand& constant, Type type) {
  const auto bits = static_cast<u64>(constant.value);
  if (constant.kind == Kind::float32 && type == Type::f64) {
    return std::bit_cast<u64>(f64{std::bit_cast<f32>(static_cast<u32>(bits))});
  }
  if (constant.kind == Kind::float64 && size_of(type) < 8) {
    return std::bit_cast<u32>(static_cast<f32>(std::bit_cast<f64>(bits)));
  }
  return bits;
}

// The simulator has no cache, no profiler and only one kernel at a time.
bool has_no_effect(Op op) {
  return op == Op::prefetch || op == Op::prefetchu || op == Op::applypriority || op == Op::discard ||
         op == Op::cp_async_bulk_prefetch || op == Op::griddepcontrol || op == Op::pmevent;
}

bool needs_whole_warp(Op op) { return op >= Op::wmma_load && op <= Op::movmatrix; }

Semantics choose_handler(const Opcode& opcode, Space space) {
  for (const auto decode : {decode_load_or_store, decode_atomic, decode_matrix_access, decode_asynchronous}) {
    if (const Semantics semantics = decode(opcode, space); semantics.handler != nullptr) return semantics;
  }
  for (const auto decode : {decode_move, decode_warp_operation, decode_barrier}) {
    if (const Semantics semantics = decode(opcode); semantics.handler != nullptr) return semantics;
  }
  const Semantics control = decode_control(opcode.op);
  return control.handler != nullptr ? control : decode_arithmetic(opcode);
}

class Lowering {
 public:
  Lowering(Linker& linker, Routine& routine, std::optional<u64> seed)
      : linker_(linker),
        ir_(linker.program.ir()),
        routine_(routine),
        function_(*routine.function),
        draft_{FlowGraph(function_, seed)} {
    draft_.registers.push_back({0});
    for (const detail::Register& reg : function_.registers) draft_.registers.push_back({register_size(reg.type)});
  }

  absl::StatusOr<Draft> run() && {
    declare_variables();
    const std::vector<u32>& order = draft_.graph.order;
    for (std::size_t i = 0; i < order.size() && status_.ok(); ++i) {
      lower_block(order[i], i + 1 < order.size() ? order[i + 1] : kNone);
    }
    PTXKIT_RETURN_IF_ERROR(status_);
    for (const auto& [index, target] : jumps_) {
      Instruction& jump = draft_.code[index];
      jump.displacement = s64{draft_.graph.blocks[target].first_instruction} - index - 1;
      jump.handler = branch(jump.displacement).handler;
    }
    return std::move(draft_);
  }

 private:
  struct Address {
    Operand base;
    s64 displacement = 0;
    Space space = Space::generic;
  };

  void refuse(const std::string& message, absl::StatusCode code = absl::StatusCode::kUnimplemented) {
    status_.Update(linker_.refusal(code, statement_ == &kNoStatement ? function_.position : statement_->position, message));
  }

  // Variables

  u64 add_local(std::string name, u64 size, u64 alignment) {
    if (size > kMaxLocalBytes || routine_.local.next_offset() + size > kMaxLocalBytes) {
      refuse(concat("'", function_.name, "' has more than ", kMaxLocalBytes, " bytes of local memory"),
             absl::StatusCode::kFailedPrecondition);
      size = 0;
    }
    return routine_.local.add(std::move(name), size, alignment);
  }

  [[nodiscard]] Home local_home(u64 address) const {
    return {function_.is_kernel ? Home::Kind::fixed : Home::Kind::frame, Space::local, address};
  }

  // The `.param` variables of one call are in a scope of their own, and the next call's take their storage.
  void declare_variables() {
    u64 number = 0;
    for (const auto* list : {&function_.results, &function_.parameters}) {
      for (const IrOperand& formal : *list) {
        if (formal.kind == Kind::variable && !function_.is_kernel) {
          linker_.homes[formal.id] = {Home::Kind::argument, Space::local, number};
        }
        ++number;
      }
    }
    std::vector<u64> scopes;
    u32 source_line = kNone;
    for (const Statement& statement : function_.body) {
      if (statement.kind == Statement::Kind::source_line) source_line = statement.index;
      source_lines_.push_back(source_line);
      if (statement.kind == Statement::Kind::open_scope) scopes.push_back(routine_.local.next_offset());
      if (statement.kind == Statement::Kind::close_scope && !scopes.empty()) {
        routine_.local.reuse_storage_from(scopes.back());
        scopes.pop_back();
      }
      if (statement.kind != Statement::Kind::variable) continue;
      const detail::Variable& variable = ir_.variables[statement.index];
      if (variable.space != Space::local && variable.space != Space::param) continue;
      const std::string name = concat(variable.space == Space::local ? "local variable '" : "argument '", variable.name, "'");
      linker_.homes[statement.index] = local_home(add_local(name, variable.size(), variable.effective_alignment()));
      if (variable.space == Space::local) std::ranges::fill(scopes, routine_.local.next_offset());
    }
    routine_.local.reuse_storage_from(routine_.local.storage_size());
  }

  // Operands

  [[nodiscard]] Operand named(u32 id) const { return {.slot = id, .size = draft_.registers[id].size}; }

  Operand new_register(u8 size, bool is_temporary = true) {
    draft_.registers.push_back({size, is_temporary});
    return named(static_cast<u32>(draft_.registers.size() - 1));
  }

  // A register that the PTX does not declare: the carry flag, or the high half of the register `key`.
  Operand implied_register(u32 key, u8 size) {
    const auto [entry, is_new] = implied_.try_emplace(key);
    if (is_new) entry->second = new_register(size, false);
    return entry->second;
  }
  static constexpr u32 kCarry = kNone;

  Operand constant(u64 bits, u8 size) { return linker_.constants.get(bits, size); }

  void emit(Op op, Semantics semantics, const Operands& results, const Operands& sources, bool is_hidden,
            s64 displacement = 0) {
    draft_.code.push_back({.handler = semantics.handler,
                           .options = semantics.options,
                           .displacement = displacement,
                           .guard = guard_,
                           .result_count = static_cast<u8>(results.size()),
                           .source_count = static_cast<u8>(sources.size()),
                           .op = op,
                           .is_hidden = is_hidden,
                           .statement = statement_});
    draft_.source_lines.push_back(source_line_);
    draft_.operands.insert(draft_.operands.end(), results.begin(), results.end());
    draft_.operands.insert(draft_.operands.end(), sources.begin(), sources.end());
  }

  void emit_hidden(Op op, const detail::Modifiers& modifiers, const Operands& results, const Operands& sources,
                   s64 displacement = 0) {
    const Opcode opcode{op, modifiers, static_cast<int>(results.size()), static_cast<int>(sources.size())};
    emit(op, choose_handler(opcode, Space::local), results, sources, true, displacement);
  }

  Operand computed(Semantics semantics, u8 size, const Operands& sources = {}) {
    const Operand result = new_register(size);
    emit(Op::mov, semantics, {result}, sources, true);
    return result;
  }

  // Between 32 and 64 bits, or a plain copy.
  void convert(const Operand& to, const Operand& from, bool is_signed = false) {
    if (to.is_wide() == from.is_wide()) return emit(Op::mov, add_constant(0), {to}, {from}, true);
    const Mod wide = is_signed ? Mod::s64 : Mod::u64;
    const Mod narrow = is_signed ? Mod::s32 : Mod::u32;
    emit_hidden(Op::cvt, {to.is_wide() ? wide : narrow, to.is_wide() ? narrow : wide}, {to}, {from});
  }

  Operand resized(const Operand& operand, u8 size) {
    if (operand.is_wide() == (size == 8)) return operand;
    const Operand result = new_register(size);
    convert(result, operand);
    return result;
  }

  Operand address_in(const Home& home, u64 offset, u8 size) {
    const u64 address = home.address + offset;
    if (home.kind == Home::Kind::shared && linker_.program.has_cluster_addresses) {
      return computed(shared_address(address), size);
    }
    if (home.kind == Home::Kind::frame) return computed(frame_address(address), size);
    if (home.kind != Home::Kind::argument) return constant(address, size);
    const Operand base = computed(argument_address(static_cast<u32>(home.address)), size);
    return offset == 0 ? base : computed(add_constant(static_cast<s64>(offset)), size, {base});
  }

  const Home& home_of(const IrOperand& variable) {
    const Home& home = linker_.homes[variable.id];
    if (home.kind == Home::Kind::none) {
      refuse(concat("the simulator has no place for the variable '", ir_.variables[variable.id].name, "'"));
    }
    return home;
  }

  Operand special(const IrOperand& operand, u8 size) {
    const auto which = static_cast<detail::Special>(operand.id);
    return resized(computed(special_register(which), register_size(type_of(which))), size);
  }

  // Performance counters and the driver's other registers read as 0.
  [[nodiscard]] u64 value_of_word(const std::string& word) const {
    if (word == "%envreg1") return linker_.grid_workspace >> 32;
    return word == "%envreg2" ? static_cast<u32>(linker_.grid_workspace) : 0;
  }

  Operand source_of(const IrOperand& operand, Type type) {
    const u8 size = register_size(type);
    switch (operand.kind) {
      case Kind::reg: return resized(named(operand.id + 1), size);
      case Kind::special: return special(operand, size);
      case Kind::variable: return address_in(home_of(operand), operand.value, size);
      case Kind::function: return constant(kFunctionWindow + operand.id, size);
      case Kind::word: return constant(value_of_word(ir_.texts[operand.id]), size);
      default: return constant(constant_bits(operand, type), size);
    }
  }

  void add_source(Operands& sources, const IrOperand& operand, Type type) {
    sources.push_back(source_of(operand, type));
    sources.back().is_negated = operand.is_negated && type == Type::pred;
    if (type != Type::b128) return;
    sources.push_back(operand.kind == Kind::reg ? implied_register(operand.id, 8) : constant(0, 8));
  }

  void add_result(Operands& results, const IrOperand& operand, Type type) {
    const u8 size = register_size(type);
    const bool is_sink = operand.kind != Kind::reg;
    results.push_back(is_sink ? new_register(size) : named(operand.id + 1));
    if (type == Type::b128) results.push_back(is_sink ? new_register(8) : implied_register(operand.id, 8));
    if (!results.back().is_wide() || size == 8) return;
    const Operand narrow = new_register(4);
    widenings_.push_back({std::exchange(results.back(), narrow), narrow, detail::is_signed(type)});
  }

  Address address_of(const IrOperand& operand, Space space) {
    if (operand.kind == Kind::variable) {
      const Home& home = home_of(operand);
      if (space == Space::generic || space == Space::param) space = home.space;
      return {address_in(home, 0, space == Space::global ? 8 : 4), operand.value, space};
    }
    // A device function has only its own parameters, which are in local memory.
    if (space == Space::param && !function_.is_kernel && !statement_->modifiers.has(Mod::param_entry)) {
      space = Space::local;
    }
    if (operand.kind == Kind::reg) return {named(operand.id + 1), operand.value, space};
    return {constant(operand.value, 8), 0, space};
  }

  // An address after the first is all in its base, and in the space that the opcode names.
  Operand later_address(const IrOperand& operand) {
    if (operand.kind == Kind::variable) {
      const Home& home = home_of(operand);
      const bool is_generic = statement_->modifiers.space() == Space::generic && first_space_ == Space::generic;
      return address_in(home, operand.value + (is_generic ? window_of(home.space) : 0), 8);
    }
    const Address address = address_of(operand, Space::generic);
    if (address.displacement == 0) return address.base;
    return computed(add_constant(address.displacement), address.base.size, {address.base});
  }

  // Instructions

  void lower_block(u32 id, u32 next) {
    BasicBlock& block = draft_.graph.blocks[id];
    block.first_instruction = static_cast<u32>(draft_.code.size());
    if (id == 0) lower_entry();
    for (u32 i = block.begin; i < block.end; ++i) {
      const Statement& statement = function_.body[i];
      if (statement.kind != Statement::Kind::instruction && statement.kind != Statement::Kind::opaque) continue;
      statement_ = &statement;
      source_line_ = source_lines_[i];
      guard_ = named(statement.guard == kNone ? 0 : statement.guard + 1);
      guard_.is_negated = statement.guard != kNone && statement.guard_is_negated;
      lower_statement(statement, block);
    }
    guard_ = named(0);
    if (id == draft_.graph.last_block) lower_return(true);
    if (block.falls_to != kNone && block.falls_to != next) jump(block.falls_to, true);
    block.end_instruction = static_cast<u32>(draft_.code.size());
  }

  void jump(u32 target, bool is_hidden) {
    jumps_.emplace_back(static_cast<u32>(draft_.code.size()), target);
    emit(Op::bra, {}, {}, {}, is_hidden);
  }

  void lower_statement(const Statement& statement, const BasicBlock& block) {
    const detail::Form* form = detail::find_form(ir_, function_, statement);
    if (form == nullptr) return refuse_instruction();
    const std::span<const IrOperand> written = function_.operands_of(statement);
    const Op op = statement.op;
    if (has_no_effect(op)) return emit(op, no_operation(), {}, {}, false);
    switch (op) {
      case Op::bra: return jump(block.targets.front(), false);
      case Op::brx_idx:
        emit(op, {decode_control(op).handler, block.targets.size()}, {}, {source_of(written[0], Type::u32)}, false);
        guard_ = named(0);
        for (const u32 target : block.targets) jump(target, true);
        return;
      case Op::call: return lower_call(written);
      case Op::ret: return lower_return(false);
      case Op::fence: return emit(op, choose_handler({op}, Space::generic), {}, {}, false);
      case Op::createpolicy:
        return emit(Op::mov, add_constant(0), {named(written[0].id + 1)}, {constant(0, 8)}, false);
      case Op::stacksave: return convert(named(written[0].id + 1), stack_pointer_);
      case Op::stackrestore: return convert(stack_pointer_, source_of(written[0], Type::u32));
      default: break;
    }
    if (op == Op::mov && written[0].kind == Kind::reg && written[1].kind == Kind::special) {
      const auto which = static_cast<detail::Special>(written[1].id);
      return emit(op, special_register(which), {named(written[0].id + 1)}, {}, false);
    }
    lower_by_form(statement, *form);
    for (const Widening& widening : widenings_) convert(widening.to, widening.from, widening.is_signed);
    widenings_.clear();
  }

  void refuse_instruction() { refuse(concat("the simulator cannot run `", ir_.opcode_of(*statement_), "`")); }

  // The offset, if the instruction loads from within a kernel's parameter that it names.
  [[nodiscard]] std::optional<s64> parameter_offset(const IrOperand& address) const {
    if (statement_->op != Op::ld || address.kind != Kind::variable) return std::nullopt;
    const Home& home = linker_.homes[address.id];
    if (home.space != Space::param) return std::nullopt;
    const Region& region = *linker_.program.parameters.find(home.address);
    const s64 size = s64{size_of(statement_->modifiers.type())} * statement_->modifiers.vector_size();
    const bool fits = address.value >= 0 && address.value <= static_cast<s64>(region.size) - size;
    if (!fits || address.value % size != 0) return std::nullopt;
    return static_cast<s64>(region.offset) + address.value;
  }

  void add_values(Operands& to, const IrOperand& operand, const OperandRule& rule) {
    Type type = rule.shape == OperandRule::Shape::constant ? Type::u32 : rule.type_in(statement_->modifiers);
    if (rule.shape == OperandRule::Shape::packed) type = bits_of_size(size_of(type) / operand.count);
    if (statement_->op == Op::isspacep && !rule.is_result) type = Type::u64;
    for (const IrOperand& element : function_.elements_of(operand)) {
      if (rule.is_result) {
        add_result(to, element, type);
      } else {
        add_source(to, element, type);
      }
      if (operand.kind == Kind::pair) type = Type::pred;
    }
  }

  void lower_by_form(const Statement& statement, const detail::Form& form) {
    const detail::Modifiers& modifiers = statement.modifiers;
    const std::span<const IrOperand> written = function_.operands_of(statement);
    auto optional_left = std::ssize(written) - std::ranges::count_if(form.operands, [&](const OperandRule& rule) {
                           return rule.applies_to(modifiers) && !rule.is_optional;
                         });
    Operands results;
    Operands sources;
    s64 displacement = 0;
    const IrOperand* operand = written.data();
    for (const OperandRule& rule : form.operands) {
      if (!rule.applies_to(modifiers) || (rule.is_optional && optional_left-- <= 0)) continue;
      if (rule.shape != OperandRule::Shape::address) {
        add_values(rule.is_result ? results : sources, *operand, rule);
      } else if (!sources.empty()) {
        sources.push_back(later_address(*operand));
      } else if (const std::optional<s64> offset = parameter_offset(*operand)) {
        return emit(Op::ld, load_kernel_parameter(modifiers.type()), results, {}, false, *offset);
      } else {
        const Address address = address_of(*operand, modifiers.space());
        sources.push_back(address.base);
        displacement = address.displacement;
        first_space_ = address.space;
      }
      ++operand;
    }

    const Op op = statement.op;
    if (op == Op::addc || op == Op::subc || op == Op::madc) sources.push_back(implied_register(kCarry, 0));
    if (modifiers.has(Mod::cc)) results.push_back(implied_register(kCarry, 0));
    if (op == Op::alloca) {
      results.push_back(stack_pointer_);
      sources.insert(sources.end(), {stack_pointer_, address_in(stack_, 0, 4)});
    }
    const Opcode opcode{op, modifiers, static_cast<int>(results.size()), static_cast<int>(sources.size()), written};
    const Semantics semantics = choose_handler(opcode, first_space_);
    if (semantics.handler == nullptr) return refuse_instruction();
    if (needs_whole_warp(op)) emit(Op::bra, wait_for_whole_warp(), {}, {}, true);
    emit(op, semantics, results, sources, false, displacement);
  }

  // Calls

  [[nodiscard]] Type type_held_by(const IrOperand& value) const {
    return value.kind == Kind::reg ? function_.registers[value.id].type : Type::b32;
  }

  // In memory a predicate is a word.
  void store(const Home& home, Operands values, Type type) {
    if (type == Type::pred) {
      const Operand word = new_register(4);
      emit_hidden(Op::selp, {Mod::b32}, {word}, {constant(1, 4), constant(0, 4), values[0]});
      values = {word};
    }
    values.insert(values.begin(), address_in(home, 0, 4));
    emit_hidden(Op::st, {detail::to_mod(type == Type::pred ? Type::b32 : type)}, {}, values);
  }

  void store(const Home& home, const IrOperand& value, Type type) {
    Operands values;
    add_source(values, value, type);
    store(home, std::move(values), type);
  }

  void load(const Home& home, const Operands& results, Type type) {
    const Operand address = address_in(home, 0, 4);
    if (type != Type::pred) return emit_hidden(Op::ld, {detail::to_mod(type)}, results, {address});
    const Operand word = new_register(4);
    emit_hidden(Op::ld, {Mod::b32}, {word}, {address});
    emit_hidden(Op::setp, {Mod::ne, Mod::b32}, results, {word, constant(0, 4)});
  }

  void load(const Home& home, const IrOperand& reg) {
    Operands results;
    add_result(results, reg, type_held_by(reg));
    load(home, results, type_held_by(reg));
  }

  void lower_entry() {
    guard_ = named(0);
    for (u64 i = 0; i < function_.parameters.size(); ++i) {
      const IrOperand& formal = function_.parameters[i];
      if (formal.kind == Kind::reg) load({Home::Kind::argument, Space::local, function_.results.size() + i}, formal);
      if (formal.is_group()) refuse("the simulator cannot pass vector registers; use a .param");
    }
    const auto uses_stack = [](const Statement& statement) {
      return statement.op >= Op::stacksave && statement.op <= Op::alloca;
    };
    if (std::ranges::none_of(function_.body, uses_stack)) return;
    stack_ = local_home(add_local("the memory from `alloca`", kAllocaBytes, 1));
    stack_pointer_ = new_register(4, false);
    convert(stack_pointer_, address_in(stack_, kAllocaBytes, 4));
  }

  void lower_return(bool is_hidden) {
    for (u64 i = 0; i < function_.results.size(); ++i) {
      const IrOperand& formal = function_.results[i];
      if (formal.kind == Kind::reg) store({Home::Kind::argument, Space::local, i}, formal, type_held_by(formal));
    }
    const Op op = function_.is_kernel ? Op::exit : Op::ret;
    emit(op, decode_control(op), {}, {}, is_hidden);
  }

  void lower_call(std::span<const IrOperand> written) {
    const auto take_list = [&]() -> std::span<const IrOperand> {
      if (written.empty() || written.front().kind != Kind::list) return {};
      return function_.elements_of(std::exchange(written, written.subspan(1)).front());
    };
    const std::span<const IrOperand> results = take_list();
    const IrOperand& callee = std::exchange(written, written.subspan(1)).front();
    const std::span<const IrOperand> arguments = take_list();
    const bool is_direct = callee.kind == Kind::function;
    CallSite site{is_direct ? linker_.program.routine_of[callee.id] : kNone};
    if (is_direct && site.callee == kNone) return lower_system_call(ir_.functions[callee.id].name, results, arguments);

    // What is not already in a `.param` of this function gets a place in its frame.
    const auto place_of = [&](const IrOperand& value) {
      const bool is_variable = value.kind == Kind::variable;
      if (is_variable && home_of(value).kind != local_home(0).kind) {
        refuse("the simulator passes only `.param` variables that the caller declares; copy it into one");
      }
      site.addresses.push_back(static_cast<u32>(is_variable ? home_of(value).address : add_local("an argument", 16, 16)));
      return local_home(site.addresses.back());
    };
    for (const IrOperand& result : results) place_of(result);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const Home home = place_of(arguments[i]);
      if (arguments[i].kind != Kind::variable) store(home, arguments[i], type_passed(arguments[i], site.callee, i));
    }
    if (is_direct && arguments.size() < linker_.program.routines[site.callee].function->parameters.size()) {
      site.addresses.push_back(0);
    }
    const Operands sources = is_direct ? Operands{} : Operands{source_of(callee, Type::u64)};
    emit(Op::call, {decode_control(Op::call).handler, linker_.program.calls.size()}, {}, sources, false);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].kind == Kind::reg) load(local_home(site.addresses[i]), results[i]);
    }
    linker_.program.calls.push_back(std::move(site));
  }

  // A constant takes the type of the callee's parameter, if that is known.
  [[nodiscard]] Type type_passed(const IrOperand& argument, u32 callee, std::size_t index) const {
    if (argument.kind == Kind::reg) return type_held_by(argument);
    if (callee == kNone) return Type::b64;
    const detail::Function& function = *linker_.program.routines[callee].function;
    const IrOperand& formal = function.parameters[index];
    if (formal.kind == Kind::reg) return function.registers[formal.id].type;
    const detail::Variable& variable = ir_.variables[formal.id];
    return variable.extents.empty() ? variable.type : Type::b64;
  }

  void lower_system_call(const std::string& name, std::span<const IrOperand> results,
                         std::span<const IrOperand> arguments) {
    const std::optional<SystemCall> system = find_system_call(name);
    if (!system || arguments.size() != system->parameters.size() || results.size() > (system->result ? 1U : 0U)) {
      return refuse(concat("'", name, "' is only declared, and is not one that the simulator provides "
                                      "(vprintf, malloc, free and __assertfail); define it in this module"));
    }
    linker_.program.uses_heap |= name == "malloc";
    Operands sources;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const Type type = system->parameters[i];
      const bool is_variable = arguments[i].kind == Kind::variable;
      sources.push_back(is_variable ? new_register(register_size(type)) : source_of(arguments[i], type));
      if (is_variable) load(home_of(arguments[i]), {sources.back()}, type);
    }
    const Operands values = system->result ? Operands{new_register(register_size(*system->result))} : Operands{};
    emit(Op::call, {system->handler}, values, sources, false);
    if (results.empty()) return;
    if (results[0].kind == Kind::variable) store(home_of(results[0]), values, *system->result);
    if (results[0].kind == Kind::reg) convert(named(results[0].id + 1), values[0]);
  }

  // A result that goes through a narrow register into a wide one.
  struct Widening {
    Operand to;
    Operand from;
    bool is_signed = false;
  };

  Linker& linker_;
  const detail::Ir& ir_;
  Routine& routine_;
  const detail::Function& function_;
  Draft draft_;
  absl::Status status_;
  std::vector<u32> source_lines_;           // by statement
  std::vector<std::pair<u32, u32>> jumps_;  // an instruction, and the block that it goes to
  std::unordered_map<u32, Operand> implied_;
  Home stack_;  // for `alloca`
  Operand stack_pointer_;

  // Of the statement at hand.
  const Statement* statement_ = &kNoStatement;
  u32 source_line_ = kNone;
  Operand guard_;
  Space first_space_ = Space::generic;
  std::vector<Widening> widenings_;
};

}  // namespace

absl::StatusOr<Draft> lower(Linker& linker, Routine& routine, std::optional<u64> seed) {
  return Lowering(linker, routine, seed).run();
}

}  // namespace ptxkit::sim

// Operands of any kind, for `k.var`, `k.printf` and `k.instruction`.
#pragma once

#include <optional>

#include <ptxkit/builders/pointer.h>
#include <ptxkit/builders/tile.h>

namespace ptxkit::detail {

template <class A>
struct VariableOf : std::type_identity<Var<Common<const A&>>> {};
template <class T>
struct VariableOf<Reference<T>> : std::type_identity<Var<std::remove_const_t<T>>> {};
template <Pointer P>
struct VariableOf<P> : std::type_identity<Var<PointerOf<P>>> {};
template <class Item>
struct VariableOf<Tile<Item>> : std::type_identity<Tile<typename VariableOf<Item>::type>> {};
template <class A>
using VariableFor = typename VariableOf<std::remove_cvref_t<A>>::type;

struct Printed {
  Raw value;
  bool is_pointer = false;
};

template <class A>
concept Printable = Pointer<A> || (SameType<A> && (Convertible<Common<A>> || OneOf<Common<A>, bool>));

template <Printable A>
Printed printed(Here here, A&& value) {
  if constexpr (Pointer<A>) {
    return {Core::read(value.generic(here).bits(here)), true};
  } else {
    return {read_as<Common<A>>(std::forward<A>(value), here)};
  }
}

void emit_printf(Here here, std::string_view format, std::initializer_list<Printed> values);

struct AnyOperand {
  Raws values;
  bool has_braces = false;
  std::optional<Address> address;
};

template <class A>
concept TileOfValues = requires(const A& tile) { raws_of(tile); };

template <class A>
concept InstructionOperand = Pointer<A> || TileOfValues<A> || SameType<A>;

template <InstructionOperand A>
AnyOperand any_operand(Here here, A&& operand) {
  if constexpr (Pointer<A>) {
    return {.address = Core::address(operand)};
  } else if constexpr (TileOfValues<A>) {
    return {.values = raws_of(operand), .has_braces = true};
  } else {
    return {.values = {read_as<Common<A>>(std::forward<A>(operand), here)}};
  }
}

Raw emit_named(Here here, std::string_view opcode, std::optional<Type> result,
               std::initializer_list<AnyOperand> operands);

}  // namespace ptxkit::detail

// How the rows of the instruction table are written.
//
//   {"add|sub [$round] [ftz] [sat] f32", "=T, T, T"}
//   {"redux sync and|or|xor b32", "=T, T, b32", "7.0/80"}
//
// The opcode is a mnemonic and its slots, in the manual's order. `a|b` offers a choice, brackets make a slot
// optional, and `$name` stands for a set of choices from `named_sets()`.
//
// An operand is a type: `T`, `U`, `V` and `W` are the opcode's first to fourth, and `2T` is twice as wide.
// Marks before it:                             Marks after it:
//   =     a result                               |p        may be `d|p`; with |P it must
//   _     may be the sink; __ must be            .sel      may have a video selector
//   ~     a wider register will do               ?         may be left out
//   &     may be a name or special register      ?a|b      is there exactly if the opcode has `.a` or `.b`
//   !     may be negated
//   %     a source that must be a register
//   {4}   four in braces; {v} follows `.v2` to `.v8`; {pack} is 2 or 4 that make up the type
// Others are `[]`, an address; `#`, a constant, or `#4|8|16`, one of these; `label`; and `call`.
//
// The third field is the first PTX version and architecture with the form, and the fourth those that dropped
// it. What a modifier needs wherever it appears is in `modifier_levels()`, and rows don't repeat it.
#pragma once

#include <span>
#include <string_view>

namespace ptxkit::detail {

struct Row {
  std::string_view opcode;
  std::string_view operands;
  std::string_view since = "1.0/10";
  std::string_view removed = {};
};

// Says something of each word in a list: `a|b|c`.
struct Fact {
  std::string_view words;
  std::string_view value;
};

std::span<const Row> arithmetic_rows();
std::span<const Row> comparison_rows();
std::span<const Row> conversion_rows();
std::span<const Row> memory_rows();
std::span<const Row> async_copy_rows();
std::span<const Row> cooperation_rows();
std::span<const Row> matrix_rows();

std::span<const Fact> named_sets();
std::span<const Fact> modifier_levels();
std::span<const Fact> special_register_levels();

// The level up to which the rows of a mnemonic are complete. The first entry has no words: it is the default.
std::span<const Fact> completeness();

}  // namespace ptxkit::detail

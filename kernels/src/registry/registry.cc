#include "registry/registry.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include "registry/errors.h"

namespace ptxkit::registry {

// The build writes a line of `families.inc` for each folder that calls `ptxkit_add_family`.
#define PTXKIT_FAMILY(name) Family name##_family();
#include "families.inc"
#undef PTXKIT_FAMILY

namespace {

const Family& everything() {
  static const Family all = [] {
    const std::vector<Family> families = {
#define PTXKIT_FAMILY(name) name##_family(),
#include "families.inc"
#undef PTXKIT_FAMILY
    };
    Family merged;
    for (const Family& family : families) {
      std::ranges::copy(family.operations, std::back_inserter(merged.operations));
      std::ranges::copy(family.kernels, std::back_inserter(merged.kernels));
    }
    return merged;
  }();
  return all;
}

// Levenshtein distance, ignoring case.
std::size_t spelling_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const bool same = absl::ascii_tolower(letter) == absl::ascii_tolower(b[j - 1]);
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (same ? 0 : 1)}));
    }
  }
  return row.back();
}

template <class Entry>
absl::StatusOr<const Entry*> find_named(std::string_view kind, std::span<const Entry> entries,
                                        std::string_view name) {
  std::vector<std::string> names;
  for (const Entry& entry : entries) {
    if (entry.name == name) return &entry;
    names.push_back(entry.name);
  }
  return unknown_name(kind, name, names);
}

}  // namespace

std::span<const Operation> operations() { return everything().operations; }

std::span<const NamedKernel> named_kernels() { return everything().kernels; }

absl::StatusOr<const Operation*> find_operation(std::string_view name) {
  return find_named("operation", operations(), name);
}

absl::StatusOr<const NamedKernel*> find_kernel(std::string_view name) {
  return find_named("kernel", named_kernels(), name);
}

absl::Status unknown_name(std::string_view kind, std::string_view name,
                          const std::vector<std::string>& choices) {
  std::string cure =
      choices.empty() ? "there are none" : detail::concat("the choices are ", absl::StrJoin(choices, ", "));
  std::size_t best = (name.size() + 2) / 3 + (name.size() > 1 ? 1 : 0);
  for (const std::string& choice : choices) {
    const bool is_prefix = name.size() > 2 && choice.starts_with(name);
    const std::size_t distance = is_prefix ? 1 : spelling_distance(name, choice);
    if (distance >= best) continue;
    best = distance;
    cure = detail::concat("did you mean '", choice, "'?");
  }
  return invalid("unknown ", kind, " '", name, "'; ", cure);
}

}  // namespace ptxkit::registry

#include "module_builder.h"

#include <atomic>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <ptxkit/builders/build.h>
#include <ptxkit/ptxir/detail/text.h>
#include <ptxkit/ptxir/detail/verifier.h>

#include "function_builder.h"

namespace ptxkit::detail {
namespace {

constexpr std::size_t kLongestName = 1024;

bool is_identifier(std::string_view name) {
  const auto is_word_character = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  return !name.empty() && name != "_" && !absl::ascii_isdigit(name.front()) &&
         std::ranges::all_of(name, is_word_character);
}

Variable parameter_variable(std::size_t index, const ParameterLayout& layout) {
  Variable variable{.name = concat("$param", index), .space = Space::param};
  if (layout.type) {
    variable.type = memory_type(*layout.type);
  } else {
    variable.alignment = static_cast<u32>(layout.alignment);
    variable.extents = {layout.size};
  }
  return variable;
}

// Data first, then every prototype, so that functions may call each other, and the kernel last.
void list_items(Ir& ir) {
  for (u32 id = 0; id < ir.variables.size(); ++id) {
    const Variable& variable = ir.variables[id];
    if (variable.initial_bytes || variable.is_dynamic_shared())
      ir.items.push_back({Item::Kind::variable, id});
  }
  for (u32 id = 1; id < ir.functions.size(); ++id) ir.items.push_back({Item::Kind::prototype, id});
  for (u32 id = 1; id < ir.functions.size(); ++id) {
    if (ir.functions[id].has_body) ir.items.push_back({Item::Kind::function, id});
  }
  ir.items.push_back({Item::Kind::function, 0});
}

absl::Status check_functions_are_defined(const Ir& ir) {
  for (const Function& function : ir.functions) {
    if (function.has_body || function.linkage == Linkage::external) continue;
    return absl::FailedPreconditionError(concat(ir.describe(ir.source_lines[function.source_line]),
                                                ": error: the function '", function.name,
                                                "' is declared, but `define` is never called on it"));
  }
  return absl::OkStatus();
}

}  // namespace

u32 next_serial() {
  static std::atomic<u32> last = 0;
  const u32 serial = last.fetch_add(1, std::memory_order_relaxed) + 1;
  return serial != 0 ? serial : next_serial();
}

ModuleBuilder::ModuleBuilder(Target target) : facade_(Wrap{}, target) {
  ir_.target = target;
  ir_.functions.push_back({.is_kernel = true, .linkage = Linkage::visible});
  ir_.source_lines.reserve(128);
}

void ModuleBuilder::fail(Here here, std::string_view message) {
  if (has_failed()) return;
  here = attribute(here);
  status_ = absl::FailedPreconditionError(concat(here.file(), ":", here.line(), ": error: ", message));
}

bool ModuleBuilder::enter_call_site(Here here) {
  if (call_site_) return false;
  call_site_ = here;
  return true;
}

u32 ModuleBuilder::file_number(const char* path) {
  if (path == last_path_) return last_file_;
  const auto known = std::ranges::find(ir_.source_files, std::string_view(path), &SourceFile::path);
  last_path_ = path;
  last_file_ = static_cast<u32>(known - ir_.source_files.begin()) + 1;
  if (known == ir_.source_files.end()) ir_.source_files.push_back({last_file_, path});
  return last_file_;
}

u32 ModuleBuilder::add_source_line(Here here) {
  here = attribute(here);
  ir_.source_lines.push_back({.file = file_number(here.file()), .line = here.line()});
  return static_cast<u32>(ir_.source_lines.size() - 1);
}

u32 ModuleBuilder::add_text(std::string text) {
  ir_.texts.push_back(std::move(text));
  return static_cast<u32>(ir_.texts.size() - 1);
}

u32 ModuleBuilder::add_variable(Here here, Variable variable) {
  variable.source_line = add_source_line(here);
  ir_.variables.push_back(std::move(variable));
  return static_cast<u32>(ir_.variables.size() - 1);
}

void ModuleBuilder::check_name(Here here, std::string_view name, std::string_view what) {
  const auto refuse = [&](std::string_view reason) {
    fail(here, concat("'", absl::CEscape(as_piece(name.substr(0, 80))), "' cannot be the name of ", what,
                      ": ", reason));
  };
  const auto has_name = [&](const auto& thing) { return thing.name == name; };
  if (!is_identifier(name)) {
    refuse("use letters, digits and '_', and don't start with a digit");
  } else if (name.size() > kLongestName) {
    refuse(concat("the limit is ", kLongestName, " characters"));
  } else if (is_reserved_name(name) || name == "A7" || name == "vprintf" || name == "__assertfail") {
    refuse("ptxas keeps it for itself");  // an entry named A7 crashes it
  } else if (std::ranges::any_of(ir_.functions, has_name) || std::ranges::any_of(ir_.variables, has_name)) {
    refuse("it is taken");
  }
}

std::string ModuleBuilder::generated_name(Here here, std::string_view stem) {
  if (!is_identifier(stem) || stem.size() > kLongestName) check_name(here, stem, "an array");
  return concat("$", stem, "_", ir_.variables.size());
}

absl::StatusOr<Module> build_module(Here here, std::string_view name, Target target, BuildOptions options,
                                    std::span<const ParameterLayout> parameters,
                                    absl::FunctionRef<void(KernelBuilder&, std::span<const Address>)> body) {
  if (std::ranges::count(Target::all(), target) == 0) {
    return absl::InvalidArgumentError(concat("kernels cannot be built for ", target.name(),
                                             "; the targets are ", Target::all().front().name(), " to ",
                                             Target::all().back().name()));
  }
  ModuleBuilder module(target);
  Ir& ir = module.ir();
  ir.prints_source_lines = options.line_info;
  module.check_name(here, name, "a kernel");
  module.kernel().name = name;
  module.kernel().source_line = module.add_source_line(here);
  {
    FunctionBuilder function(module, 0);
    absl::InlinedVector<Address, 8> addresses;
    for (const ParameterLayout& layout : parameters) {
      const u32 id = module.add_variable(here, parameter_variable(addresses.size(), layout));
      module.kernel().parameters.push_back({.kind = Operand::Kind::variable, .id = id});
      addresses.push_back(function.address_of(id));
    }
    body(module.facade(), addresses);
    function.finish(function.last_place());
  }
  PTXKIT_RETURN_IF_ERROR(module.status());
  PTXKIT_RETURN_IF_ERROR(check_functions_are_defined(ir));
  list_items(ir);
  return verify(std::move(ir));
}

}  // namespace ptxkit::detail

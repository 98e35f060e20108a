#include <ptxkit/ptxir/module.h>

#include <absl/container/flat_hash_set.h>

#include "verified_ir.h"

namespace ptxkit {
namespace detail {
namespace {

// Where an object ends that is placed after `end`. Sizes beyond any limit stay beyond it, and never wrap.
u64 place(u64 end, u64 size, u64 alignment) {
  constexpr u64 kHuge = u64{1} << 60;
  return std::min((end + alignment - 1) / alignment * alignment + std::min(size, kHuge), kHuge);
}

u64 static_shared_bytes(const Ir& ir, const Function& kernel) {
  std::vector<u32> variables;
  std::vector<const Function*> pending = {&kernel};
  absl::flat_hash_set<u32> called;
  while (!pending.empty()) {
    const Function& function = *pending.back();
    pending.pop_back();
    for (const Operand& operand : function.operands) {
      if (operand.kind == Operand::Kind::function && called.insert(operand.id).second) {
        pending.push_back(&ir.functions[operand.id]);
      }
      if (operand.kind == Operand::Kind::variable && ir.variables[operand.id].space == Space::shared) {
        variables.push_back(operand.id);
      }
    }
  }
  std::ranges::sort(variables);
  variables.erase(std::unique(variables.begin(), variables.end()), variables.end());
  u64 end = 0;
  for (const u32 id : variables) {
    const Variable& variable = ir.variables[id];
    if (!variable.is_dynamic_shared()) end = place(end, variable.size(), variable.effective_alignment());
  }
  return end;
}

// Saturates, since the extents come from text.
s64 thread_count(Dim3 block) {
  constexpr s64 kLarge = 1 << 20;
  return std::min(block.x, kLarge) * std::min(block.y, kLarge) * std::min(block.z, kLarge);
}

}  // namespace

Signature signature_of(const Ir& ir, const Function& kernel) {
  const LaunchBounds& bounds = kernel.bounds;
  Signature signature{.name = kernel.name,
                      .block = bounds.required_block,
                      .cluster = bounds.required_cluster,
                      .max_cluster_blocks = bounds.max_cluster_rank,
                      .needs_cluster = bounds.explicit_cluster,
                      .static_shared_bytes = static_shared_bytes(ir, kernel)};
  if (bounds.max_block) signature.max_threads = thread_count(*bounds.max_block);
  signature.parameters.reserve(kernel.parameters.size());
  for (const Operand& parameter : kernel.parameters) {
    if (parameter.kind != Operand::Kind::variable) continue;
    const Variable& variable = ir.variables[parameter.id];
    signature.parameters.push_back({.name = variable.name,
                                    .type = variable.type,
                                    .size = variable.size(),
                                    .alignment = variable.effective_alignment(),
                                    .is_array = !variable.extents.empty()});
  }
  return signature;
}

u64 parameter_bytes(const Signature& signature) {
  u64 end = 0;
  for (const Parameter& parameter : signature.parameters)
    end = place(end, parameter.size, parameter.alignment);
  return end;
}

const Ir& ModuleAccess::ir(const Module& module) { return module.verified_->ir; }

}  // namespace detail

Target Module::target() const { return verified_->ir.target; }
PtxVersion Module::version() const { return verified_->ir.version; }
std::span<const Signature> Module::kernels() const { return verified_->kernels; }
std::span<const std::string> Module::notes() const { return verified_->notes; }

}  // namespace ptxkit

// What the functions of one `build` share: the IR, the names, the source lines and the first error.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <ptxkit/builders/kernel_builder.h>
#include <ptxkit/ptxir/detail/ir.h>

namespace ptxkit::detail {

// Tells modules and functions apart, so that a value from another is noticed. Never 0.
u32 next_serial();

class ModuleBuilder {
 public:
  struct DeviceFunction {
    u32 index;  // in Ir::functions
    std::optional<Type> result;
    std::vector<Type> parameters;
  };

  explicit ModuleBuilder(Target target);

  [[nodiscard]] Ir& ir() { return ir_; }
  [[nodiscard]] KernelBuilder& facade() { return facade_; }
  [[nodiscard]] u32 serial() const { return serial_; }

  // The kernel is the first function.
  [[nodiscard]] Function& kernel() { return ir_.functions.front(); }

  [[nodiscard]] bool has_failed() const { return !status_.ok(); }
  [[nodiscard]] const absl::Status& status() const { return status_; }
  void fail(Here here, std::string_view message);

  // `here`, unless a `CallSite` stands in for it.
  [[nodiscard]] Here attribute(Here here) const { return call_site_.value_or(here); }
  bool enter_call_site(Here here);  // false if there is one already
  void leave_call_site() { call_site_.reset(); }

  u32 add_source_line(Here here);
  u32 add_text(std::string text);
  u32 add_variable(Here here, Variable variable);

  // Checks a name that the user chose for `what`, which PTX will hold as it is.
  void check_name(Here here, std::string_view name, std::string_view what);

  // A name that no user can choose: `$tile_3`.
  std::string generated_name(Here here, std::string_view stem);

  std::optional<u32> dynamic_shared;  // in Ir::variables
  std::vector<DeviceFunction> device_functions;

 private:
  u32 file_number(const char* path);

  Ir ir_;
  KernelBuilder facade_;
  u32 serial_ = next_serial();
  absl::Status status_;
  std::optional<Here> call_site_;
  const char* last_path_ = nullptr;
  u32 last_file_ = 0;
};

}  // namespace ptxkit::detail

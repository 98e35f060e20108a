// NVIDIA's compilers as oracles for tests. They are looked for on the PATH, then in /usr/local/cuda/bin.
//
//   if (!has_tool("ptxas")) return;  // says that it skips; fails if CI is set
//   const Assembly assembly = value_of(assemble(emit_ptx(kernel), Target{90}));
//   CHECK(assembly.resources.at("saxpy").spill_bytes == 0);
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <ptxkit/ptxir/status.h>
#include <ptxkit/ptxir/target.h>

namespace ptxkit::testing {

// Whether a program such as "ptxas" or "nvcc" is installed. If not, the test must return.
[[nodiscard]] bool has_tool(const std::string& name);

// What `ptxas -v` says of a kernel or a function.
struct Resources {
  int registers = 0;
  int stack_bytes = 0;
  int spill_bytes = 0;  // stores and loads together
  int shared_bytes = 0;
};

struct Assembly {
  std::string cubin;
  std::map<std::string, Resources> resources;  // by name
  std::string log;
};

// Runs ptxas. An error holds all that it printed, with lines such as "input.ptx, line 7; error : ...".
[[nodiscard]] absl::StatusOr<Assembly> assemble(std::string_view ptx, Target target,
                                                const std::vector<std::string>& options = {});

// The SASS listing of a cubin, from nvdisasm.
[[nodiscard]] absl::StatusOr<std::string> disassemble(std::string_view cubin);

// The PTX that nvcc makes of CUDA C++.
[[nodiscard]] absl::StatusOr<std::string> compile_cuda(std::string_view source, Target target,
                                                       const std::vector<std::string>& options = {});

}  // namespace ptxkit::testing

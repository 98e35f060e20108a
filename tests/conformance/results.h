// Runs cases on a device, compares their outputs, and keeps them in files.
#pragma once

#include <map>
#include <span>

#include <ptxkit/runtime.h>

#include "conformance/cases.h"

namespace ptxkit::conformance {

// Of one case: all samples of its first output, then of the next. Empty if it did not run.
using Outputs = std::vector<u64>;

// Cases that share a kernel. They have the same number of samples.
using Batch = std::span<const Case>;

// Reorders `cases` so as to need few batches.
std::vector<Batch> make_batches(std::vector<Case>& cases);

std::string ptx_of(Batch batch);
absl::StatusOr<std::vector<Outputs>> run(const Device& device, Batch batch);

// Empty if the outputs agree; otherwise how many don't, and a few of them with their operands.
std::string describe_differences(const Case& test, const Outputs& gpu, const Outputs& simulator);

// What a recording keeps of a case: a digest, or a few values if it has a tolerance.
std::string summarize(const Case& test, const Outputs& outputs);
bool agrees_with_summary(const Case& test, std::string_view summary, const Outputs& simulator);

// What a dump keeps: every output, in as many bytes as it has.
std::string pack(const Case& test, const Outputs& outputs);
Outputs unpack(const Case& test, std::string_view bytes);

// What one GPU gave for each case, by name.
struct Archive {
  std::string device;
  std::map<std::string, std::string> entries;

  // A recording is text, a line for each case. A dump has a length there, and then the bytes.
  enum class Kind : u8 { recording, dump };
  static absl::StatusOr<Archive> read(const std::string& path, Kind kind);
  [[nodiscard]] absl::Status write(const std::string& path, Kind kind) const;
};

}  // namespace ptxkit::conformance

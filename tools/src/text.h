// Text for people: messages, tables, and progress.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "registry/errors.h"

namespace ptxkit::tools {

using detail::concat;
using registry::about;
using registry::invalid;
using registry::unknown_name;

// A command's results go to standard output, and all else to standard error.
void print(std::string_view text);
void print_message(std::string_view text);

// "1 kernel", "2 kernels".
[[nodiscard]] std::string counted(std::size_t count, std::string_view noun);

// Three significant digits, with an SI prefix: "1.50 GB/s".
[[nodiscard]] std::string with_prefix(double value, std::string_view unit);

using Row = std::vector<std::string>;

// Lines up the columns. `alignments` has an `l` or an `r` for each.
[[nodiscard]] std::string format_table(std::string_view alignments, const std::vector<Row>& rows);

// While it lives, a terminal shows the label and the time that has passed. Quick work shows nothing.
class Progress {
 public:
  explicit Progress(std::string label);
  ~Progress();

 private:
  class Ticker;
  std::unique_ptr<Ticker> ticker_;
};

}  // namespace ptxkit::tools

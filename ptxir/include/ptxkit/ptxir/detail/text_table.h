// Tables in plain text, for the profile and for the command.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include <ptxkit/ptxir/detail/text.h>

namespace ptxkit::detail {

using TextRow = std::vector<std::string>;

// Lines up the columns, and ends each row with a line break. `alignments` has an `l` or an `r` for each
// column.
[[nodiscard]] inline std::string format_table(std::string_view alignments, const std::vector<TextRow>& rows) {
  std::vector<std::size_t> widths(alignments.size());
  for (const TextRow& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string table;
  for (const TextRow& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += alignments[i] == 'r' ? concat(padding, row[i], "  ") : concat(row[i], padding, "  ");
    }
    table += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return table;
}

}  // namespace ptxkit::detail

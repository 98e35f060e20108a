#include "fasta.h"

#include <array>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "support.h"

namespace {

// The class of each character: a space for one that is ignored, and 0 for one that is wrong.
constexpr std::array<char, 256> kClasses = [] {
  std::array<char, 256> classes{};
  for (const char c : std::string_view("GCSgcs")) classes[c] = 'S';
  for (const char c : std::string_view("ATUWatuw")) classes[c] = 'W';
  for (const char c : std::string_view("NRYKMBDHVXnrykmbdhvx")) classes[c] = 'N';
  for (const char c : std::string_view(" \t-.0123456789")) classes[c] = ' ';
  return classes;
}();

}  // namespace

absl::StatusOr<std::vector<Sequence>> read_fasta(const std::string& path) {
  PTXKIT_TRY(lines, read_lines(path));
  std::vector<Sequence> sequences = {{.name = "unnamed"}};
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const absl::string_view line = absl::StripAsciiWhitespace(lines[i]);
    if (line.empty() || line[0] == ';') continue;
    if (line[0] == '>') {
      const absl::string_view header = absl::StripAsciiWhitespace(line.substr(1));
      const std::string name(header.substr(0, header.find_first_of(" \t")));
      sequences.push_back({.name = name.empty() ? "unnamed" : name});
      continue;
    }
    for (const char c : line) {
      const char base = kClasses[static_cast<unsigned char>(c)];
      if (base == 0) {
        return absl::InvalidArgumentError(absl::StrCat(
            path, ":", i + 1, ": '", absl::CHexEscape(std::string(1, c)),
            "' is not a base; this needs FASTA of DNA or RNA, and not protein, FASTQ or GenBank"));
      }
      if (base != ' ') sequences.back().bases += base;
    }
  }
  std::erase_if(sequences, [](const Sequence& sequence) { return sequence.bases.empty(); });
  if (sequences.empty()) return absl::InvalidArgumentError(path + ": it has no bases");
  return sequences;
}

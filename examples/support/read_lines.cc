#include <cerrno>
#include <cstring>
#include <fstream>
#include <string_view>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "support.h"

absl::StatusOr<std::vector<std::string>> read_lines(const std::string& path) {
  const auto refuse = [&](const char* reason) {
    return absl::InvalidArgumentError(absl::StrCat(path, ": ", reason));
  };
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char chunk[1 << 16]; file.read(chunk, sizeof chunk).gcount() > 0;) {
    const std::string_view bytes(chunk, file.gcount());
    text += bytes;
    if (text.starts_with("\x1f\x8b")) return refuse("it is compressed; in its place, write <(zcat FILE)");
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
      return refuse("it is UTF-16; in its place, write <(iconv -f UTF-16 -t UTF-8 FILE)");
    if (text.starts_with("{\\rtf") || bytes.find('\0') != std::string_view::npos)
      return refuse("it is not plain text; save it as that, in UTF-8");
  }
  if (!file.eof()) return refuse(std::strerror(errno));
  absl::StrReplaceAll({{"\xef\xbb\xbf", ""}, {"\r\n", "\n"}, {"\r", "\n"}}, &text);
  return std::vector<std::string>(absl::StrSplit(text, '\n'));
}

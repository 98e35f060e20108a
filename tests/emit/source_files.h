// Files of the source tree, by their path in it.
#pragma once

#include <fstream>
#include <sstream>
#include <string>

namespace ptxkit::testing {

inline std::string source_path(const std::string& path) { return PTXKIT_SOURCE_FOLDER "/" + path; }

inline std::string read_source(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(source_path(path)).rdbuf();
  return text.str();
}

}  // namespace ptxkit::testing

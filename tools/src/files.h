// Reading files and pipes, and writing files so that a failure loses nothing. Errors name the file.
#pragma once

#include <cstddef>
#include <cstdio>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ptxkit/ptxir/status.h>

namespace ptxkit::tools {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

// "-" is standard input.
absl::StatusOr<File> open_input(const std::string& path);

// Reads `limit` bytes, or up to the end. Memory grows with what arrives, so the limit need not be believable.
absl::StatusOr<std::vector<std::byte>> read_up_to(std::FILE* file, std::size_t limit);

absl::StatusOr<std::string> read_text(const std::string& path, std::size_t limit);

// Whether files could be written in `folder`, which need not exist yet. It spares a long run that would fail.
absl::Status check_output_folder(const std::string& folder);
absl::Status make_folder(const std::string& folder);

// Files that replace what is at their paths together, and only once all are completely written.
class OutputFiles {
 public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles&) = delete;
  OutputFiles& operator=(const OutputFiles&) = delete;
  ~OutputFiles();

  // A pipe or a terminal cannot be replaced, and is written at once.
  absl::Status add(const std::string& path, std::initializer_list<std::span<const std::byte>> parts);
  absl::Status commit();

 private:
  struct Draft {
    std::string temporary;
    std::string destination;
  };
  std::vector<Draft> drafts_;
};

// A new folder, which goes with its contents when this does.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  // Empty if no folder could be made.
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace ptxkit::tools

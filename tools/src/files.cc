#include "files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "text.h"

namespace ptxkit::tools {
namespace {

namespace fs = std::filesystem;

absl::Status cannot(std::string_view verb, const std::string& path, int error = errno) {
  return invalid("cannot ", verb, " ", path, ": ", std::strerror(error));
}

absl::Status write_parts(File file, const std::string& path,
                         std::initializer_list<std::span<const std::byte>> parts) {
  for (const std::span<const std::byte> part : parts) {
    if (!part.empty() && std::fwrite(part.data(), part.size(), 1, file.get()) != 1)
      return cannot("write", path);
  }
  return std::fclose(file.release()) == 0 ? absl::OkStatus() : cannot("write", path);
}

}  // namespace

absl::StatusOr<File> open_input(const std::string& path) {
  File file(path == "-" ? fdopen(dup(STDIN_FILENO), "rb") : std::fopen(path.c_str(), "rb"));
  if (!file) return cannot("read", path);
  return file;
}

absl::StatusOr<std::vector<std::byte>> read_up_to(std::FILE* file, std::size_t limit) {
  // A regular file tells its size, and is then read in one step.
  struct stat about_file = {};
  std::size_t step = std::size_t{1} << 16;
  if (fstat(fileno(file), &about_file) == 0) step += static_cast<std::size_t>(about_file.st_size);

  std::vector<std::byte> bytes;
  for (; bytes.size() < limit && std::feof(file) == 0; step = std::max(step, bytes.size())) {
    const std::size_t done = bytes.size();
    bytes.resize(done + std::min(step, limit - done));
    bytes.resize(done + std::fread(&bytes[done], 1, bytes.size() - done, file));
    if (std::ferror(file) != 0) return invalid(std::strerror(errno));
  }
  return bytes;
}

absl::StatusOr<std::string> read_text(const std::string& path, std::size_t limit) {
  const absl::Status too_long = invalid(path, " is longer than the limit, ", limit >> 20, " MiB");
  std::error_code error;
  if (const std::uintmax_t size = fs::file_size(path, error); !error && size > limit) return too_long;
  PTXKIT_TRY(file, open_input(path));
  PTXKIT_TRY(bytes, about(concat("cannot read ", path), read_up_to(file.get(), limit + 1)));
  if (bytes.size() > limit) return too_long;
  return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

absl::Status check_output_folder(const std::string& folder) {
  if (folder.empty()) return invalid("--out needs the name of a folder");
  std::error_code error;
  fs::path existing = fs::absolute(folder, error);
  while (!fs::exists(existing, error) && existing.has_relative_path()) existing = existing.parent_path();
  if (!fs::is_directory(existing, error)) return cannot("write in", folder, ENOTDIR);
  return access(existing.c_str(), W_OK | X_OK) == 0 ? absl::OkStatus() : cannot("write in", folder);
}

absl::Status make_folder(const std::string& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  return error ? cannot("make the folder", folder, error.value()) : absl::OkStatus();
}

OutputFiles::~OutputFiles() {
  for (const Draft& draft : drafts_) std::remove(draft.temporary.c_str());
}

absl::Status OutputFiles::add(const std::string& path,
                              std::initializer_list<std::span<const std::byte>> parts) {
  struct stat earlier = {};
  const bool exists = stat(path.c_str(), &earlier) == 0;
  if (exists && !S_ISREG(earlier.st_mode)) {
    File file(std::fopen(path.c_str(), "wb"));
    return file ? write_parts(std::move(file), path, parts) : cannot("write", path);
  }
  if (exists && access(path.c_str(), W_OK) != 0) return cannot("write", path);

  // A link stays, and the file that it leads to is replaced.
  std::error_code error;
  const fs::path destination = exists ? fs::canonical(path, error) : fs::path(path);
  if (error) return cannot("write", path, error.value());
  const fs::path temporary = destination.parent_path() / concat(".ptxkit-", getpid(), "-", drafts_.size());
  File file(std::fopen(temporary.c_str(), "wbx"));
  if (!file) return cannot("write", path);
  drafts_.push_back({temporary, destination});
  if (exists) fchmod(fileno(file.get()), earlier.st_mode & 0777);
  return write_parts(std::move(file), path, parts);
}

absl::Status OutputFiles::commit() {
  for (; !drafts_.empty(); drafts_.pop_back()) {
    const Draft& draft = drafts_.back();
    if (std::rename(draft.temporary.c_str(), draft.destination.c_str()) != 0) {
      return cannot("write", draft.destination);
    }
  }
  return absl::OkStatus();
}

TemporaryFolder::TemporaryFolder() {
  std::error_code error;
  std::string pattern = fs::temp_directory_path(error) / "ptxkit-XXXXXX";
  if (!error && mkdtemp(pattern.data()) != nullptr) path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code error;
  if (!path_.empty()) fs::remove_all(path_, error);
}

}  // namespace ptxkit::tools

#include "array_files.h"

#include <cmath>

#include "files.h"
#include "text.h"

namespace ptxkit::tools {
namespace {

using registry::Array;

s64 count_infinities(const Array& array) {
  s64 count = 0;
  for (s64 i = 0, size = array.size(); i < size; ++i) count += std::isinf(array.get(i)) ? 1 : 0;
  return count;
}

}  // namespace

std::optional<Type> type_prefix(std::string_view word) {
  for (const Type type : registry::kElementTypes) {
    if (word.starts_with(concat(name_of(type), ":"))) return type;
  }
  return std::nullopt;
}

absl::StatusOr<NpyArray> load_array(const std::string& word) {
  const std::optional<Type> type = type_prefix(word);
  const std::string path = type ? word.substr(word.find(':') + 1) : word;
  PTXKIT_TRY(file, open_input(path));
  PTXKIT_TRY(npy, about(concat("cannot read ", path), read_npy(file.get())));
  if (!type) return npy;
  PTXKIT_TRY(converted, convert_input(path, std::move(npy.array), *type));
  return NpyArray{std::move(converted)};
}

absl::StatusOr<Array> convert_input(const std::string& origin, Array array, Type type) {
  const bool may_overflow = registry::is_float(type) && type != array.type();
  const s64 infinities = may_overflow ? count_infinities(array) : 0;
  PTXKIT_TRY(converted, about(origin, convert(std::move(array), type)));
  if (const s64 overflows = may_overflow ? count_infinities(converted) - infinities : 0; overflows > 0) {
    print_message(concat("ptxkit: warning: ", origin, ": ", counted(overflows, "number"), " too large for ",
                         name_of(type), " became infinite\n"));
  }
  return converted;
}

absl::Status save_arrays(const std::string& folder, std::vector<NamedArray> arrays, Report& report) {
  PTXKIT_RETURN_IF_ERROR(make_folder(folder));
  OutputFiles files;
  std::vector<SavedArray> saved;
  for (auto& [name, npy] : arrays) {
    const Type type = npy.array.type() == Type::bf16 ? Type::f32 : npy.array.type();
    PTXKIT_TRY(converted, convert(std::move(npy.array), type));
    npy.array = std::move(converted);
    const std::string path = concat(folder, folder.ends_with('/') ? "" : "/", name, ".npy");
    const std::string header = npy_header(npy);
    PTXKIT_RETURN_IF_ERROR(files.add(path, {std::as_bytes(std::span(header)), npy.array.bytes()}));
    saved.push_back({name, path, npy.array.type(), npy.array.shape()});
  }
  PTXKIT_RETURN_IF_ERROR(files.commit());
  report.outputs = std::move(saved);
  return absl::OkStatus();
}

}  // namespace ptxkit::tools

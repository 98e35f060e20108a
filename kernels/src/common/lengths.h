// The optional lengths of a batch of sequences, on the host.
#pragma once

#include <algorithm>

#include <ptxkit/ptxir/detail/text.h>

#include "common/planning.h"

namespace ptxkit::kernels {

// For references: OK if there are no lengths, or `batch` of them, each from 0 to `width`.
inline absl::Status check_lengths(std::string_view name, std::span<const s32> lengths, s64 batch, s64 width) {
  if (lengths.empty()) return absl::OkStatus();
  PTXKIT_RETURN_IF_ERROR(check_span(name, lengths, batch));
  const auto bad = std::ranges::find_if(lengths, [&](s32 length) { return length < 0 || length > width; });
  if (bad == lengths.end()) return absl::OkStatus();
  return check_size(detail::concat(name, "[", bad - lengths.begin(), "]"), *bad, width);
}

}  // namespace ptxkit::kernels

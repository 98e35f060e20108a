// Compression into a standard LZ4 frame, which `lz4 -d` opens. The frame is assembled on the device.
//
//   PTXKIT_TRY(frame, device.allocate<u8>(lz4_frame_capacity({.n = n})));
//   PTXKIT_TRY(length, device.allocate<u64>(1));
//   PTXKIT_RETURN_IF_ERROR(lz4_compress(stream, {.n = n}, data, frame, length));
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <ptxkit/kernels/workspace.h>
#include <ptxkit/runtime.h>

namespace ptxkit {

namespace kernels {
struct Lz4Planner;
}

struct Lz4CompressShape {
  s64 n = 0;  // bytes of data
};

// The most bytes that a frame may have: 11 more than the data, and 4 for each 64 KiB or part of it.
[[nodiscard]] s64 lz4_frame_capacity(const Lz4CompressShape& shape);

class Lz4CompressPlan {
 public:
  [[nodiscard]] static absl::StatusOr<Lz4CompressPlan> create(const Device& device,
                                                              const Lz4CompressShape& shape);

  [[nodiscard]] std::size_t workspace_bytes() const;

  // Writes a frame to the start of `frame`, which has room for `lz4_frame_capacity`, and its size in bytes to
  // `length`. Neither allocates nor synchronises. No two arrays may overlap.
  absl::Status run(const Stream& stream, DevicePtr<const u8> data, DevicePtr<u8> frame, DevicePtr<u64> length,
                   Workspace workspace) const;

 private:
  struct Kernels;
  friend kernels::Lz4Planner;
  explicit Lz4CompressPlan(std::shared_ptr<const Kernels> loaded) : kernels_(std::move(loaded)) {}

  std::shared_ptr<const Kernels> kernels_;
};

// Plans, runs and waits.
absl::Status lz4_compress(const Stream& stream, const Lz4CompressShape& shape, DevicePtr<const u8> data,
                          DevicePtr<u8> frame, DevicePtr<u64> length);

// On the CPU, a position at a time. It returns the length. Its frame holds the same data as the device's, but
// not in the same bytes.
absl::StatusOr<s64> lz4_compress_reference(const Lz4CompressShape& shape, std::span<const u8> data,
                                           std::span<u8> frame);

}  // namespace ptxkit

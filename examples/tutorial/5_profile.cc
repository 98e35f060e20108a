// Lesson 5: read a profile, and fix what it shows. Three kernels transpose a square matrix.
#include <iostream>
#include <numeric>
#include <vector>

#include <ptxkit/builders.h>
#include <ptxkit/sim.h>

using namespace ptxkit;

constexpr int kSide = 128;
constexpr int kTile = 32;

// A warp reads along a row, but writes down a column: each store moves a sector of 32 bytes for the sake
// of 4.
void direct(KernelBuilder& k, Global<const f32> in, Global<f32> out) {
  const Val col = k.global_thread_id().x;
  const Val row = k.global_thread_id().y;
  out[col * kSide + row] = in[row * kSide + col];
}

// Turning a tile in shared memory lets it write along a row too. But with rows 32 words apart, a column of
// the tile lies in one bank, and takes 32 passes to read. A pitch of 33 spreads it over all banks.
template <int kPitch>
void tiled(KernelBuilder& k, Global<const f32> in, Global<f32> out) {
  const Shared tile = k.shared<f32[kPitch]>(kTile);
  const Val x = k.thread_id().x;
  const Val y = k.thread_id().y;
  const Val left = k.block_id().x * kTile;
  const Val top = k.block_id().y * kTile;
  tile[y][x] = in[(top + y) * kSide + left + x];
  k.sync_block();
  out[(left + y) * kSide + top + x] = tile[x][y];
}

// Runs one kernel, checks its result, and prints its profile.
absl::StatusOr<Counters> measure(const char* name, const auto& transpose) {
  std::vector<f32> matrix(kSide * kSide);
  std::iota(matrix.begin(), matrix.end(), 0.0f);

  PTXKIT_TRY(device, simulator({.profile = true}));
  PTXKIT_TRY(function, device.load(build(name, transpose, device.target())));
  PTXKIT_TRY(in, device.upload(matrix));
  PTXKIT_TRY(out, device.allocate<f32>(in.size()));
  const LaunchConfig config = {.grid = {kSide / kTile, kSide / kTile}, .block = {kTile, kTile}};
  PTXKIT_RETURN_IF_ERROR(function.launch(config, in, out));
  PTXKIT_TRY(result, out.download());
  for (int i = 0; i < kSide * kSide; ++i) {
    if (result[i] != matrix[i % kSide * kSide + i / kSide]) return absl::InternalError("the result is wrong");
  }

  PTXKIT_TRY(report, take_report(device));
  std::cout << to_string(*report.profile) << "\n\n";
  return report.profile->total;
}

absl::Status run() {
  PTXKIT_TRY(first, measure("direct", direct));
  PTXKIT_TRY(second, measure("tiled", tiled<32>));
  PTXKIT_TRY(third, measure("padded", tiled<33>));

  constexpr u64 kBytes = kSide * kSide * sizeof(f32);
  constexpr u64 kWarps = kSide * kSide / kWarpSize;
  const bool is_as_explained = first.global_write_bytes == 8 * kBytes &&
                               second.global_write_bytes == kBytes && second.bank_conflicts == 31 * kWarps &&
                               third.global_write_bytes == kBytes && third.bank_conflicts == 0;
  return is_as_explained ? absl::OkStatus() : absl::InternalError("the counts are wrong");
}

int main() {
  const absl::Status status = run();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}

#include "q6k/kernels.h"

#include <ptxkit/builders.h>

#include "common/unaligned.h"

namespace ptxkit::kernels {
namespace {

// Where the fields of a Q6_K block start.
constexpr int kLowBits = 0;
constexpr int kHighBits = 128;
constexpr int kScales = 192;
constexpr int kFactor = 208;

// Four lanes share a block. Each has four runs of 16 weights, 32 apart: these share their bytes, and each run
// has one scale.
constexpr int kLanesPerBlock = kWarpSize / kQ6kStripBlocks;
constexpr int kRuns = 4;
constexpr int kRunWeights = 16;
constexpr int kRunSpacing = 32;

constexpr int kChunkBytes = 16;
constexpr int kWarpsPerSm = 16;  // leaves a thread 128 registers, half of them for x

// Which quarter of a block a lane has.
struct Quarter {
  Val<u32> half;    // of the block: 0 or 1
  Val<u32> offset;  // within each 32 weights: 0 or 16
};

struct Matrix {
  Global<const u8> begin;
  Global<const u8> end;
  Val<u64> row_bytes;
};

// A warp's segments on their way through a ring in shared memory. They keep their place within a 16-byte
// chunk, so the copies are aligned, although a block is not.
class SegmentRing {
 public:
  // The segments have `bytes` each, and lie in `rows` rows from `first` on.
  SegmentRing(const Shared<u8>& storage, int stages, const Matrix& matrix, const Global<const u8>& first,
              const Val<u32>& bytes, const Val<u32>& rows)
      : k_(storage.builder()),
        storage_(storage),
        stages_(stages),
        matrix_(matrix),
        first_(first),
        bytes_(bytes),
        rows_(rows) {
    k_.sync_warp();  // the last strip is done with the storage
    k_.for_(0, stages - 1, {.unroll = 1}, [&](Val<u32> row) { fetch(row); });
  }

  // Waits for a segment, and fetches another in the place of the one before. Rows are taken in order.
  Shared<u8> take(const Val<u32>& row) const {
    if (has_async_copies()) wait_for_copies(stages_ - 2);
    k_.sync_warp();
    fetch(row + (stages_ - 1));
    return stage_of(row) + skew_of(start_of(row));
  }

 private:
  [[nodiscard]] bool has_async_copies() const { return k_.target().sm >= 80; }
  Global<const u8> start_of(const Val<u32>& row) const { return first_ + cast<u64>(row) * matrix_.row_bytes; }
  Shared<u8> stage_of(const Val<u32>& row) const { return storage_ + row % stages_ * kQ6kStageBytes; }
  static Val<u32> skew_of(const Global<const u8>& start) { return cast<u32>(start.bits()) % kChunkBytes; }

  void fetch(const Val<u32>& row) const {
    k_.if_(row < rows_, [&] {
      const Global start = start_of(row);
      const Val skew = skew_of(start);
      const Global from = start - skew;
      const Shared to = stage_of(row);
      const Val bytes = (skew + bytes_ + (kChunkBytes - 1)) & ~u32{kChunkBytes - 1};
      k_.if_(from.bits() >= matrix_.begin.bits() && (from + bytes).bits() <= matrix_.end.bits(), [&] {
          copy_chunks(to, from, bytes);
        }).else_([&] { copy_bytes(to, from, bytes); });
    });
    if (has_async_copies()) commit_copies();
  }

  void copy_chunks(const Shared<u8>& to, const Global<const u8>& from, const Val<u32>& bytes) const {
    const Val mine = k_.lane_id() * kChunkBytes;
    const Shared my_to = to + mine;
    const Global my_from = from + mine;
    for (int pass = 0; pass < kQ6kStageBytes; pass += kWarpSize * kChunkBytes) {
      const Val is_needed = mine + pass < bytes;
      if (has_async_copies()) {
        k_.if_(is_needed, [&] { copy_async(my_to + pass, my_from + pass, kChunkBytes); });
      } else {
        const Tile chunk = load_vector_if(is_needed, (my_from + pass).as<u32>(), kChunkBytes / 4, 0);
        store_vector_if(is_needed, (my_to + pass).as<u32>(), chunk);
      }
    }
  }

  // For the first and the last segment of the matrix, where the chunks may stick out of it.
  void copy_bytes(const Shared<u8>& to, const Global<const u8>& from, const Val<u32>& bytes) const {
    k_.for_(k_.lane_id(), bytes, {.step = kWarpSize, .unroll = 4}, [&](Val<u32> i) {
      const Global byte = from + i;
      to[i] = load_if(byte.bits() >= matrix_.begin.bits() && byte.bits() < matrix_.end.bits(), byte, 0);
    });
  }

  KernelBuilder& k_;
  Shared<u8> storage_;
  int stages_;
  Matrix matrix_;
  Global<const u8> first_;
  Val<u32> bytes_;
  Val<u32> rows_;
};

// The elements of `x` that meet a lane's weights, run by run. `x` is the part for its block.
Tile<Val<f32>> load_factors(KernelBuilder& k, const Global<const f32>& x, const Quarter& quarter) {
  const Global mine = x + (128 * quarter.half + quarter.offset);
  Tile factors = k.vars(kRuns * kRunWeights, 0.0f);
  const auto load_runs = [&](int width) {
    for (int i = 0; i < factors.size(); i += width) {
      const Tile some = load_vector(mine + (i / kRunWeights * kRunSpacing + i % kRunWeights), width);
      for (int j = 0; j < width; ++j) factors[i + j] = some[j];
    }
  };
  k.if_(x.bits() % 16 == 0, [&] { load_runs(4); }).else_([&] { load_runs(1); });
  return factors;
}

// Four 6-bit codes of run `run`, one in each byte, from a word of low nibbles and a word of high bit pairs.
Val<u32> merge_codes(const Val<u32>& low, const Val<u32>& high, int run) {
  const Val nibbles = run < 2 ? low : low >> 4;
  const Val pairs = run < 2 ? high << (4 - 2 * run) : high >> (2 * run - 4);
  return lop3(nibbles, pairs, 0x0f0f0f0f, [](u32 a, u32 b, u32 mask) { return (a & mask) | (b & ~mask); }) &
         0x3f3f3f3f;
}

// `code - 32` for one byte of `codes`. As the second byte of the float 128 it counts in ones, which spares a
// conversion: those run at a fraction of the speed.
Val<f32> weight_of(const Val<u32>& codes, int byte) {
  const Val biased = prmt(codes, std::bit_cast<u32>(128.0f), 0x7044 | byte << 8);
  return bit_cast<f32>(biased) - (128.0f + 32.0f);
}

Val<f32> factor_of(const Shared<u8>& block) {
  const Val low = cast<u32>(block[kFactor]);
  const Val high = cast<u32>(block[kFactor + 1]);
  return cast<f32>(bit_cast<f16>(cast<u16>(bfi(high, low, 8, 8))));
}

// A quarter of a block, times its `factors`.
Val<f32> dot_quarter(KernelBuilder& k, const Shared<u8>& block, const Quarter& quarter,
                     const Tile<Val<f32>>& factors) {
  constexpr int kWords = kRunWeights / 4;
  const Shared low_bits = block + (64 * quarter.half + quarter.offset) + kLowBits;
  const Tile low(2, [&](int i) { return load_unaligned(low_bits + i * kRunSpacing, kWords); });
  const Tile high = load_unaligned(block + (32 * quarter.half + quarter.offset) + kHighBits, kWords);
  const Shared scales = block.as<s8>() + (8 * quarter.half + quarter.offset / kRunWeights) + kScales;

  Var total = k.var(0.0f);
  for (int run = 0; run < kRuns; ++run) {
    Var sum = k.var(0.0f);
    for (int word = 0; word < kWords; ++word) {
      const Val codes = merge_codes(low[run % 2][word], high[word], run);
      for (int byte = 0; byte < 4; ++byte) {
        sum = fma(weight_of(codes, byte), factors[run * kRunWeights + 4 * word + byte], sum);
      }
    }
    total = fma(cast<f32>(scales[2 * run]), sum, total);
  }
  return total * factor_of(block);
}

// Adds up the same lane of all the warps, for the first warp.
Val<f32> sum_across_warps(KernelBuilder& k, const Val<f32>& value, int warps) {
  const Shared values = k.shared<f32>(s64{warps} * kWarpSize, {.name = "sums"});
  values[k.thread_rank()] = value;
  k.sync_block();
  const Shared mine = values + k.lane_id();
  return Tile(warps, [&](int warp) { return mine[warp * kWarpSize]; }).reduce(Sum{});
}

}  // namespace

absl::StatusOr<Q6kKernel> build_q6k_gemv(const Q6kLayout& layout, Target target) {
  const auto kernel = [&](KernelBuilder& k, Global<const u8> w, Global<const f32> x, Global<f32> y,
                          Val<u64> all_rows, Val<u32> row_blocks, Val<u32> most_rows) {
    k.name_parameters({"w", "x", "y", "rows", "row_blocks", "most_rows"});
    k.block_size(layout.warps * kWarpSize);
    k.min_blocks_per_sm(kWarpsPerSm / layout.warps);
    const Val lane = k.lane_id();
    const Val warp = k.warp_id();
    const Val first_row = mul_wide(k.block_id().x, most_rows);
    const Val rows = cast<u32>(min(all_rows - first_row, cast<u64>(most_rows)));
    const Val row_bytes = mul_wide(row_blocks, kQ6kBlockBytes);
    const Matrix matrix{w, w + all_rows * row_bytes, row_bytes};
    const Shared storage = k.dynamic_shared<u8>({.name = "ring"}) + warp * (layout.stages * kQ6kStageBytes);
    const Quarter quarter{lane / 2 % 2, lane % 2 * kRunWeights};

    Var total = k.var(0.0f);  // of the row whose number this lane has
    const auto add_strip = [&](Val<u32> first_block) {
      const Val blocks = min(row_blocks - first_block, kQ6kStripBlocks);
      const SegmentRing ring(storage, layout.stages, matrix,
                             w + mad_wide(first_block, kQ6kBlockBytes, first_row * row_bytes),
                             blocks * kQ6kBlockBytes, rows);
      // Lanes past the end of a row repeat its last block, and don't count.
      const Val counts = lane / kLanesPerBlock < blocks;
      const Val block = min(lane / kLanesPerBlock, blocks - 1);
      const Tile factors =
          load_factors(k, x.read_only() + mul_wide(first_block + block, kQ6kBlockWeights), quarter);
      k.for_(0, rows, {.unroll = 1}, [&](Val<u32> row) {
        const Shared segment = ring.take(row);
        const Val product = dot_quarter(k, segment + block * kQ6kBlockBytes, quarter, factors);
        const Val sum = warp_sum(select(counts, product, 0.0f));
        total += select(lane == row, sum, 0.0f);
      });
    };
    k.for_(warp * kQ6kStripBlocks, row_blocks, {.step = layout.warps * kQ6kStripBlocks, .unroll = 1},
           add_strip);

    const Val result = sum_across_warps(k, total, layout.warps);
    store_if(k.thread_rank() < rows, y + first_row + lane, result);
  };
  return build("q6k_gemv", kernel, target);
}

}  // namespace ptxkit::kernels

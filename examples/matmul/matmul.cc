// A pipelined matrix product. Data moves in three steps, each of which overlaps the next:
//
//   global memory --copy_async--> shared memory --load_fragment--> registers --mma--> sums
#include "matmul.h"

using namespace ptxkit;

namespace {

// Each warp computes 64 x 64 of C, as 4 x 8 products of 16 x 8.
constexpr int kWarpM = 64;
constexpr int kWarpN = 64;
constexpr int kWarpsAcross = kBlockN / kWarpN;
constexpr int kThreads = kBlockM / kWarpM * kWarpsAcross * kWarpSize;

constexpr int kRun = 8;  // halves in 16 bytes: what a lane copies, or points to for a fragment

// A matrix in shared memory. Every row starts in the same bank, so the eight rows of a fragment would
// collide; instead, row `r` keeps its run `i` in place `i ^ r % 8`.
struct SharedMatrix {
  [[nodiscard]] Shared<f16> at(Val<u32> row, Val<u32> col) const {
    return data + row * cols + (col ^ row % 8 * kRun);
  }

  // The rows from `row` on. It is a multiple of 8, which leaves the pattern as it is.
  [[nodiscard]] SharedMatrix below(Val<u32> row) const { return {data + row * cols, cols}; }

  // The block starts to copy so many rows, which lie `stride` apart, with neighbouring lanes on neighbouring
  // runs.
  void start_copy(KernelBuilder& k, Global<const f16> from, Val<u32> stride, int rows) const {
    const int runs_per_row = cols / kRun;
    const Val row = k.thread_id().x / runs_per_row;
    const Val col = k.thread_id().x % runs_per_row * kRun;
    const Shared to = at(row, col);
    Var source = k.var(from + mul_wide(row, stride) + col);
    const int rows_per_pass = kThreads / runs_per_row;
    for (int first = 0; first < rows; first += rows_per_pass) {
      copy_async(to + first * cols, source, 16);
      source += stride * rows_per_pass;
    }
  }

  Shared<f16> data;
  int cols;
};

// One slice of the inner dimension: kBlockM x kBlockK of A, and kBlockK x kBlockN of B.
struct Stage {
  explicit Stage(Shared<f16> memory) : a{memory, kBlockK}, b{memory + kBlockM * kBlockK, kBlockN} {}

  SharedMatrix a, b;
};

// The part of the block's C that a warp holds in registers.
class WarpSums {
 public:
  explicit WarpSums(KernelBuilder& k)
      : lane_(k.lane_id()),
        first_row_(k.warp_id() / kWarpsAcross * kWarpM),
        first_col_(k.warp_id() % kWarpsAcross * kWarpN) {}

  // Takes 16 of the stage's inner dimension, from `depth` on.
  void add_product(const Stage& stage, int depth) {
    const Tile a(kWarpM / 16, [&](int i) { return load_a(stage.a, 16 * i, depth); });
    for (int j = 0; j < kWarpN / 8; j += 2) {
      const auto [left, right] = load_b_pair(stage.b, depth, 8 * j);
      for (int i = 0; i < a.size(); ++i) {
        mma(sums_[i][j], a[i], left);
        mma(sums_[i][j + 1], a[i], right);
      }
    }
  }

  // A lane has two neighbouring sums in each half of each accumulator.
  void write(Global<f16> c, Val<u32> stride) const {
    const Val col = first_col_ + lane_ % 4 * 2;
    for (int half = 0; half < kWarpM / 8; ++half) {
      const Val row = first_row_ + lane_ / 4 + 8 * half;
      const Global start = c + mul_wide(row, stride) + col;
      for (int j = 0; j < kWarpN / 8; ++j) {
        const Tile pair = sums_[half / 2][j].values().slice(half % 2 * 2, 2);
        store((start + 8 * j).as<f16x2>(), cast_pair<f16x2>(pair[0], pair[1]));
      }
    }
  }

 private:
  using A = FragmentA<f16, 16>;
  using B = FragmentB<f16, 16>;

  [[nodiscard]] A load_a(const SharedMatrix& a, int row, int depth) const {
    const SharedMatrix rows = a.below(first_row_).below(row);
    return load_fragment<A>([&](Val<u32> m, Val<u32> d) { return rows.at(m, d + depth); });
  }

  // Two fragments in one instruction: each half of the warp points to 16 rows of 8 columns.
  [[nodiscard]] std::pair<B, B> load_b_pair(const SharedMatrix& b, int depth, int col) const {
    const Shared run = b.below(depth).at(lane_ % 16, first_col_ + lane_ / 16 * kRun + col);
    const Tile words = load_matrices(run, 4, Transpose::yes);
    return {B(words.slice(0, 2)), B(words.slice(2, 2))};
  }

  Val<u32> lane_, first_row_, first_col_;
  Accumulator<f32> sums_[kWarpM / 16][kWarpN / 8];
};

}  // namespace

void matmul(KernelBuilder& k, Global<const f16> a, Global<const f16> b, Global<f16> c, Val<u32> n,
            Val<u32> depth) {
  k.name_parameters({"a", "b", "c", "n", "depth"});
  k.block_size(kThreads);
  const Val first_row = k.block_id().y * kBlockM;
  const Val first_col = k.block_id().x * kBlockN;
  const Global a_rows = a + mul_wide(first_row, depth);
  const Val slices = depth / kBlockK;

  const Shared memory = k.dynamic_shared<f16>({.alignment = 128});
  const auto stage_of = [&](Val<u32> slice) { return Stage(memory + slice % kStages * kStageElements); };

  // One group of copies. Past the end it repeats the last slice, which costs less than a branch in the loop.
  const auto start_loading = [&](Val<u32> slice) {
    const Stage stage = stage_of(slice);
    const Val first = min(slice, slices - 1) * kBlockK;
    stage.a.start_copy(k, a_rows + first, depth, kBlockM);
    stage.b.start_copy(k, b + mul_wide(first, n) + first_col, n, kBlockK);
    commit_copies();
  };

  WarpSums sums(k);
  for (int slice = 0; slice < kStages - 1; ++slice) start_loading(slice);
  k.for_(0, slices, {.unroll = 1}, [&](Val<u32> slice) {
    wait_for_copies(kStages - 2);
    k.sync_block();  // this slice has arrived, and every warp has left the stage that is loaded next
    const Stage stage = stage_of(slice);
    sums.add_product(stage, 0);  // the tensor cores work on this while the copies are issued
    start_loading(slice + (kStages - 1));
    for (int first = 16; first < kBlockK; first += 16) sums.add_product(stage, first);
  });
  wait_for_copies();
  sums.write(c + mul_wide(first_row, n) + first_col, n);
}

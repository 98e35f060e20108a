// The rows for asynchronous copies. rows.h explains the notation.
#include "table/rows.h"

// clang-format off
namespace ptxkit::detail {

std::span<const Row> async_copy_rows() {
  static constexpr Row kRows[] = {
      {"cp.async ca $own global [$hint] [$prefetch]", "[], [], #4|8|16, u32?, u64?$hint", "7.0/80"},
      {"cp.async cg $own global [$hint] [$prefetch]", "[], [], #16, u32?, u64?$hint", "7.0/80"},
      {"cp.async ca $own global [$hint] [$prefetch]", "[], [], #4|8|16, !pred, u64?$hint", "7.5/80"},
      {"cp.async cg $own global [$hint] [$prefetch]", "[], [], #16, !pred, u64?$hint", "7.5/80"},
      {"cp.async.commit_group|cp.async.wait_all", "", "7.0/80"},
      {"cp.async.wait_group", "#", "7.0/80"},
      {"cp.async.mbarrier.arrive [noinc] [$own] b64", "[]", "7.0/80"},
      {"cp.async.bulk shared::cluster global mbarrier::complete_tx::bytes [$hint]", "[], [], u32, [], u64?$hint", "8.0/90"},
      {"cp.async.bulk shared::cta global mbarrier::complete_tx::bytes [$hint]", "[], [], u32, [], u64?$hint", "8.6/90"},
      {"cp.async.bulk shared::cluster shared::cta mbarrier::complete_tx::bytes", "[], [], u32, []", "8.0/90"},
      {"cp.async.bulk global shared::cta bulk_group [$hint]", "[], [], u32, u64?$hint", "8.0/90"},
      {"cp.async.bulk.prefetch L2 global [$hint]", "[], u32, u64?$hint", "8.0/90"},
      {"cp.reduce.async.bulk shared::cluster shared::cta mbarrier::complete_tx::bytes $logic b32", "[], [], u32, []", "8.0/90"},
      {"cp.reduce.async.bulk shared::cluster shared::cta mbarrier::complete_tx::bytes add $i32|u64", "[], [], u32, []", "8.0/90"},
      {"cp.reduce.async.bulk shared::cluster shared::cta mbarrier::complete_tx::bytes min|max $i32", "[], [], u32, []", "8.0/90"},
      {"cp.reduce.async.bulk shared::cluster shared::cta mbarrier::complete_tx::bytes inc|dec u32", "[], [], u32, []", "8.0/90"},
      {"cp.reduce.async.bulk global shared::cta bulk_group [$hint] $logic b32|b64", "[], [], u32, u64?$hint", "8.0/90"},
      {"cp.reduce.async.bulk global shared::cta bulk_group [$hint] add $i32|u64|f32|f64", "[], [], u32, u64?$hint", "8.0/90"},
      {"cp.reduce.async.bulk global shared::cta bulk_group [$hint] add noftz f16|bf16", "[], [], u32, u64?$hint", "8.0/90"},
      {"cp.reduce.async.bulk global shared::cta bulk_group [$hint] min|max $int32+|f16|bf16", "[], [], u32, u64?$hint", "8.0/90"},
      {"cp.reduce.async.bulk global shared::cta bulk_group [$hint] inc|dec u32", "[], [], u32, u64?$hint", "8.0/90"},
      {"cp.async.bulk.commit_group", "", "8.0/90"},
      {"cp.async.bulk.wait_group [read]", "#", "8.0/90"},
      {"st.async [weak|cluster] [shared::cluster] mbarrier::complete_tx::bytes [v2|v4] $only32", "[], {v}T, []", "8.1/90"},
      {"st.async [weak|cluster] [shared::cluster] mbarrier::complete_tx::bytes [v2] $only64", "[], {v}T, []", "8.1/90"},
      {"red.async relaxed cluster [shared::cluster] mbarrier::complete_tx::bytes inc|dec u32", "[], T, []", "8.1/90"},
      {"red.async relaxed cluster [shared::cluster] mbarrier::complete_tx::bytes min|max $i32", "[], T, []", "8.1/90"},
      {"red.async relaxed cluster [shared::cluster] mbarrier::complete_tx::bytes $logic b32", "[], T, []", "8.1/90"},
      {"red.async relaxed cluster [shared::cluster] mbarrier::complete_tx::bytes add $int32+", "[], T, []", "8.1/90"},
  };
  return kRows;
}

}  // namespace ptxkit::detail
// clang-format on

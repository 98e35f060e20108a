// The rows for control flow, warp operations, barriers and fences. rows.h explains the notation.
#include "table/rows.h"

// clang-format off
namespace ptxkit::detail {

std::span<const Row> cooperation_rows() {
  static constexpr Row kRows[] = {
      // Control
      {"bra [uni]", "label"},
      {"brx.idx [uni]", "u32, label", "6.0/30"},
      {"call [uni]", "call"},
      {"ret [uni]", ""},
      {"exit|trap|brkpt", ""},
      {"nanosleep u32", "T", "6.3/70"},
      {"pmevent [mask]", "#"},
      {"griddepcontrol launch_dependents|wait", "", "7.8/90"},

      // Within a warp
      {"shfl sync up|down|bfly|idx b32", "=T|p, T, T, T, T", "6.0/30"},
      {"shfl up|down|bfly|idx b32", "=T|p, T, T, T", "3.0/30", "6.4/70"},
      {"vote sync all|any|uni pred", "=T, !pred, u32", "6.0/30"},
      {"vote sync ballot b32", "=T, !pred, u32", "6.0/30"},
      {"vote all|any|uni pred", "=T, !pred", "1.2/12", "6.4/70"},
      {"vote ballot b32", "=T, !pred", "2.0/20", "6.4/70"},
      {"match any sync b32|b64", "=b32, T, u32", "6.0/70"},
      {"match all sync b32|b64", "=_b32|p, T, u32", "6.0/70"},
      {"activemask b32", "=T", "6.2/30"},
      {"redux sync add|min|max $i32", "=T, T, u32", "7.0/80"},
      {"redux sync $logic b32", "=T, T, u32", "7.0/80"},
      {"elect sync", "=_b32|P, u32", "8.0/90"},
      {"bar.warp.sync", "b32", "6.0/30"},

      // Barriers and fences
      {"bar sync", "u32, u32?"},
      {"bar arrive", "u32, u32"},
      {"bar red popc u32", "=T, u32, u32?, !pred"},
      {"bar red and|or pred", "=T, u32, u32?, !pred"},
      {"barrier sync [aligned]", "u32, u32?", "6.0/30"},
      {"barrier arrive [aligned]", "u32, u32", "6.0/30"},
      {"barrier red popc [aligned] u32", "=T, u32, u32?, !pred", "6.0/30"},
      {"barrier red and|or [aligned] pred", "=T, u32, u32?, !pred", "6.0/30"},
      {"bar cta sync", "u32, u32?", "7.8/20"},
      {"bar cta arrive", "u32, u32", "7.8/20"},
      {"bar cta red popc u32", "=T, u32, u32?, !pred", "7.8/20"},
      {"bar cta red and|or pred", "=T, u32, u32?, !pred", "7.8/20"},
      {"barrier cta sync [aligned]", "u32, u32?", "7.8/30"},
      {"barrier cta arrive [aligned]", "u32, u32", "7.8/30"},
      {"barrier cta red popc [aligned] u32", "=T, u32, u32?, !pred", "7.8/30"},
      {"barrier cta red and|or [aligned] pred", "=T, u32, u32?, !pred", "7.8/30"},
      {"barrier.cluster arrive|wait [aligned]", "", "7.8/90"},
      {"barrier.cluster arrive release|relaxed [aligned]", "", "8.0/90"},
      {"barrier.cluster wait acquire [aligned]", "", "8.0/90"},
      {"membar cta|gl|sys", ""},
      {"membar proxy alias", "", "7.5/60"},
      {"fence [sc|acq_rel] $scope", "", "6.0/70"},
      {"fence acquire|release $scope", "", "8.6/90"},
      {"fence mbarrier_init release cluster", "", "8.0/90"},
      {"fence acquire sync_restrict::shared::cluster cluster", "", "8.6/90"},
      {"fence release sync_restrict::shared::cta cluster", "", "8.6/90"},
      {"fence proxy alias", "", "7.5/70"},
      {"fence proxy async [global|shared::cta|shared::cluster]", "", "8.0/90"},
      {"fence proxy tensormap::generic release $scope", "", "8.3/90"},
      {"fence proxy tensormap::generic acquire $scope", "[], #128", "8.3/90"},
      {"fence proxy async::generic acquire sync_restrict::shared::cluster cluster", "", "8.6/90"},
      {"fence proxy async::generic release sync_restrict::shared::cta cluster", "", "8.6/90"},

      // mbarrier
      {"mbarrier.init [$own] b64", "[], u32", "7.0/80"},
      {"mbarrier.inval [$own] b64", "[]", "7.0/80"},
      {"mbarrier.expect_tx|mbarrier.complete_tx [$shared] b64", "[], u32", "8.0/90"},
      {"mbarrier.expect_tx|mbarrier.complete_tx relaxed cta|cluster [$shared] b64", "[], u32", "8.0/90"},
      {"mbarrier.arrive|mbarrier.arrive_drop [$own] b64", "=T, []", "7.0/80"},
      {"mbarrier.arrive|mbarrier.arrive_drop [$own] b64", "=_T, []", "7.1/80"},
      {"mbarrier.arrive|mbarrier.arrive_drop [$own] b64", "=_T, [], u32", "7.8/90"},
      {"mbarrier.arrive|mbarrier.arrive_drop noComplete [$own] b64", "=_T, [], u32", "7.0/80"},
      {"mbarrier.arrive|mbarrier.arrive_drop noComplete release cta [$own] b64", "=_T, [], u32", "8.0/80"},
      {"mbarrier.arrive|mbarrier.arrive_drop release cta|cluster [$own] b64", "=_T, []", "8.0/80"},
      {"mbarrier.arrive|mbarrier.arrive_drop shared::cluster b64", "=__T, [], u32?", "8.0/90"},
      {"mbarrier.arrive|mbarrier.arrive_drop release cta|cluster [$own] b64", "=_T, [], u32?", "8.0/90"},
      {"mbarrier.arrive|mbarrier.arrive_drop release cta|cluster shared::cluster b64", "=__T, [], u32?", "8.0/90"},
      {"mbarrier.arrive|mbarrier.arrive_drop relaxed cta|cluster [$own] b64", "=_T, [], u32?", "8.6/90"},
      {"mbarrier.arrive|mbarrier.arrive_drop relaxed cta|cluster shared::cluster b64", "=__T, [], u32?", "8.6/90"},
      {"mbarrier.arrive|mbarrier.arrive_drop expect_tx [$own] b64", "=_T, [], u32", "8.0/90"},
      {"mbarrier.arrive|mbarrier.arrive_drop expect_tx shared::cluster b64", "=__T, [], u32", "8.0/90"},
      {"mbarrier.arrive|mbarrier.arrive_drop expect_tx release cta|cluster [$own] b64", "=_T, [], u32", "8.0/90"},
      {"mbarrier.arrive|mbarrier.arrive_drop expect_tx release cta|cluster shared::cluster b64", "=__T, [], u32", "8.0/90"},
      {"mbarrier.arrive|mbarrier.arrive_drop expect_tx relaxed cta|cluster [$own] b64", "=_T, [], u32", "8.6/90"},
      {"mbarrier.arrive|mbarrier.arrive_drop expect_tx relaxed cta|cluster shared::cluster b64", "=__T, [], u32", "8.6/90"},
      {"mbarrier.test_wait [$own] b64", "=pred, [], T", "7.0/80"},
      {"mbarrier.test_wait parity [$own] b64", "=pred, [], u32", "7.1/80"},
      {"mbarrier.test_wait acquire cta|cluster [$own] b64", "=pred, [], T", "8.0/80"},
      {"mbarrier.test_wait parity acquire cta|cluster [$own] b64", "=pred, [], u32", "8.0/80"},
      {"mbarrier.test_wait relaxed cta|cluster [$own] b64", "=pred, [], T", "8.6/90"},
      {"mbarrier.test_wait parity relaxed cta|cluster [$own] b64", "=pred, [], u32", "8.6/90"},
      {"mbarrier.try_wait [$own] b64", "=pred, [], T, u32?", "7.8/90"},
      {"mbarrier.try_wait parity [$own] b64", "=pred, [], u32, u32?", "7.8/90"},
      {"mbarrier.try_wait acquire cta|cluster [$own] b64", "=pred, [], T, u32?", "8.0/90"},
      {"mbarrier.try_wait relaxed cta|cluster [$own] b64", "=pred, [], T, u32?", "8.6/90"},
      {"mbarrier.try_wait parity acquire cta|cluster [$own] b64", "=pred, [], u32, u32?", "8.0/90"},
      {"mbarrier.try_wait parity relaxed cta|cluster [$own] b64", "=pred, [], u32, u32?", "8.6/90"},
      {"mbarrier.pending_count b64", "=u32, T", "7.0/80"},
  };
  return kRows;
}

}  // namespace ptxkit::detail
// clang-format on

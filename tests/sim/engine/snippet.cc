#include "snippet.h"

namespace ptxkit::testing {

std::string Snippet::ptx() const {
  return ".version 8.4\n.target sm_90\n.address_size 64\n" + declarations + R"(
.visible .entry snippet(.param .u64 data, .param .u64 results) {
  .reg .b32 %t, %b, %i, %v, %r<16>;
  .reg .b64 %data, %mine, %result, %rd<8>;
  .reg .b16 %h<4>;
  .reg .f32 %f<8>;
  .reg .pred %p<4>;
  mov.u32 %t, %tid.x;
  mov.u32 %b, %ctaid.x;
  mov.u32 %i, %ntid.x;
  mad.lo.u32 %i, %i, %b, %t;
  ld.param.u64 %data, [data];
  mad.wide.u32 %mine, %i, 4, %data;
  mov.u32 %v, 0;
)" + body +
         R"(
  ld.param.u64 %result, [results];
  mad.wide.u32 %result, %i, 4, %result;
  st.global.u32 [%result], %v;
})";
}

absl::StatusOr<Outcome> try_run(const Device& device, const Snippet& snippet) {
  PTXKIT_TRY(function, device.load_ptx(snippet.ptx(), "snippet", "snippet.ptx"));
  PTXKIT_TRY(data, device.upload(snippet.data));
  PTXKIT_TRY(results, device.upload(Words(std::size_t{1} * snippet.blocks * snippet.threads, kExited)));
  LaunchConfig config{.grid = snippet.blocks, .block = snippet.threads, .shared_bytes = snippet.shared_bytes};
  if (snippet.cluster != 0) config.cluster = snippet.cluster;
  PTXKIT_RETURN_IF_ERROR(function.launch(config, {data, results}));
  PTXKIT_TRY(result_words, results.download());
  PTXKIT_TRY(data_words, data.download());
  return Outcome{std::move(result_words), std::move(data_words)};
}

Words table(u32 count, const std::function<u32(u32)>& entry) {
  Words words;
  for (u32 i = 0; i < count; ++i) words.push_back(entry(i));
  return words;
}

}  // namespace ptxkit::testing

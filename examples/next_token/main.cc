// Generates text as a language model's server does. A step finds the logits, takes their softmax and its top
// k, and draws the next token from those. It is captured once as a graph, which is then launched for each
// token with no wait in between. The model is a table of which word follows which in a few sentences.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <ptxkit/builders.h>
#include <ptxkit/kernels/selection.h>
#include <ptxkit/kernels/softmax.h>
#include <ptxkit/sim.h>

#include "support.h"

using namespace ptxkit;

namespace {

constexpr int kTexts = 4;  // are generated side by side
constexpr int kLength = 20;
constexpr int kTop = 5;
constexpr f32 kTemperature = 0.8f;

constexpr char kCorpus[] =
    ". the host launches a graph . a graph runs the kernel again . the kernel reads a row of logits . "
    "a warp reads the memory of the device . each lane of a warp keeps a sum . the host waits for the device "
    ". "
    "a block waits for each warp . the device runs each block of the kernel . each lane writes the memory .";

struct Model {
  std::vector<std::string> words;
  std::vector<f32> logits;  // [word, next word]
};

Model train() {
  Model model;
  std::vector<s64> tokens;
  for (const absl::string_view word : absl::StrSplit(kCorpus, ' ')) {
    tokens.push_back(std::ranges::find(model.words, word) - model.words.begin());
    if (tokens.back() == std::ssize(model.words)) model.words.emplace_back(word);
  }
  const s64 vocabulary = std::ssize(model.words);
  model.logits.resize(vocabulary * vocabulary);
  for (std::size_t i = 1; i < tokens.size(); ++i) model.logits[tokens[i - 1] * vocabulary + tokens[i]] += 1;
  for (f32& count : model.logits) count = std::log(count + 0.001f) / kTemperature;
  return model;
}

// A graph's arguments are fixed, so the place of each text's last token is kept on the device, in `cursors`.
// A block for each text stands in for the network.
void find_logits(KernelBuilder& k, Global<const f32> table, Global<const s32> tokens,
                 Global<const u32> cursors, Global<f32> logits, Val<u32> vocabulary) {
  const Val text = k.block_id().x;
  const Global row = table + cast<u32>(tokens[cursors[text]]) * vocabulary;
  k.for_(k.thread_id().x, vocabulary, {.step = k.block_dim().x},
         [&](Val<u32> word) { logits[text * vocabulary + word] = row[word]; });
}

// A warp for each text, with a lane for each candidate, finds where a draw in [0, 1) falls among their
// shares.
void append_token(KernelBuilder& k, Global<const f32> shares, Global<const s32> candidates,
                  Global<const f32> draws, Global<s32> tokens, Global<u32> cursors) {
  k.block_size(kWarpSize);
  const Val text = k.block_id().x;
  const Val lane = k.lane_id();
  const Val next = cursors[text] + 1;
  const Scan sums = warp_scan(load_if(lane < kTop, shares + text * kTop + lane, 0.0f), 0.0f, Sum{});
  const Val winner = last_lane(ballot(lane < kTop && sums.exclusive <= draws[next] * sums.total));
  k.sync_warp();  // every lane has read the cursor
  k.if_(lane == winner, [&] {
    tokens[next] = candidates[text * kTop + lane];
    cursors[text] = next;
  });
}

// Gives `[kTexts, kLength]` tokens, as many as there are draws. Each text starts with token 0, a full stop.
absl::StatusOr<std::vector<s32>> generate(const Device& device, const Model& model,
                                          const std::vector<f32>& host_draws) {
  const s64 n = std::ssize(model.words);
  PTXKIT_TRY(find, device.load(build("find_logits", find_logits, device.target())));
  PTXKIT_TRY(append, device.load(build("append_token", append_token, device.target())));
  PTXKIT_TRY(softmax, SoftmaxPlan<f32>::create(device, SoftmaxKind::softmax, {.rows = kTexts, .n = n}));
  PTXKIT_TRY(topk, TopkPlan::create(device, {.rows = kTexts, .n = n, .k = kTop}));

  std::vector<u32> starts(kTexts);
  for (int text = 0; text < kTexts; ++text) starts[text] = text * kLength;
  PTXKIT_TRY(cursors, device.upload(starts));
  PTXKIT_TRY(tokens, device.upload(std::vector<s32>(kTexts * kLength, 0)));
  PTXKIT_TRY(table, device.upload(model.logits));
  PTXKIT_TRY(draws, device.upload(host_draws));
  PTXKIT_TRY(logits, device.allocate<f32>(kTexts * n));
  PTXKIT_TRY(shares, device.allocate<f32>(kTexts * kTop));
  PTXKIT_TRY(candidates, device.allocate<s32>(kTexts * kTop));
  PTXKIT_TRY(workspace,
             device.allocate<std::byte>(std::max(softmax.workspace_bytes(), topk.workspace_bytes())));

  const Stream stream = device.default_stream();
  const auto queue_step = [&]() -> absl::Status {
    PTXKIT_RETURN_IF_ERROR(find.launch({.grid = kTexts, .block = 128}, table, tokens, cursors, logits, n));
    PTXKIT_RETURN_IF_ERROR(softmax.run(stream, logits, logits, workspace));
    PTXKIT_RETURN_IF_ERROR(topk.run(stream, logits, shares, candidates, workspace));
    return append.launch({.grid = kTexts}, shares, candidates, draws, tokens, cursors);
  };
  PTXKIT_TRY(step, stream.capture(queue_step));
  for (int i = 1; i < kLength; ++i) PTXKIT_RETURN_IF_ERROR(stream.launch(step));
  return tokens.download();
}

// On the CPU, the draw must fall in the chosen token's share, give or take rounding.
absl::Status check_choice(const Model& model, s32 previous, f32 draw, s32 chosen) {
  const s64 n = std::ssize(model.words);
  std::vector<f32> probabilities(n), shares(kTop);
  std::vector<s32> candidates(kTop);
  const std::span logits = std::span(model.logits).subspan(previous * n, n);
  PTXKIT_RETURN_IF_ERROR(softmax_reference(SoftmaxKind::softmax, {.n = n}, logits, probabilities));
  PTXKIT_RETURN_IF_ERROR(topk_reference({.n = n, .k = kTop}, probabilities, shares, candidates));
  f64 rest = draw * std::reduce(shares.begin(), shares.end());
  for (int i = 0; i < kTop; rest -= shares[i++]) {
    if (candidates[i] == chosen && rest > -1e-5 && rest < shares[i] + 1e-5) return absl::OkStatus();
  }
  return absl::InternalError(absl::StrCat("the draw ", draw, " does not give token ", chosen));
}

absl::Status run() {
  const Model model = train();
  std::vector<f32> draws(kTexts * kLength);
  std::mt19937 random(1);
  for (f32& draw : draws) draw = std::uniform_real_distribution<f32>()(random);

  PTXKIT_TRY(device, gpu_or_simulator({.sanitize = true}));
  PTXKIT_TRY(tokens, generate(device, model, draws));
  for (int start = 0; start < kTexts * kLength; start += kLength) {
    for (int i = start + 1; i < start + kLength; ++i) {
      PTXKIT_RETURN_IF_ERROR(check_choice(model, tokens[i - 1], draws[i], tokens[i]));
      std::printf("%s ", model.words[tokens[i]].c_str());
    }
    std::puts("");
  }
  std::printf("%s: every choice agrees with the CPU\n", device.name().c_str());
  return absl::OkStatus();
}

}  // namespace

int main() { return exit_code(run()); }

// Finds the GC-rich regions of DNA: the most likely path through a hidden Markov model with two states. It
// prints them as BED: the sequence's name, the start (from 0), the end, and the share of G and C.
//
//   gc_regions_example [FASTA]
#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include <ptxkit/kernels/hmm.h>
#include <ptxkit/sim.h>

#include "fasta.h"
#include "support.h"

using namespace ptxkit;

namespace {

enum State : s32 { kUsual, kRich, kStates };

constexpr f32 kSwitchChance = 1e-4f;  // at each base
constexpr f32 kEnrichment = 0.2f;     // of the share of G and C, over that of the whole file
constexpr s64 kBatchBases = 1 << 22;  // shorter sequences are padded to one length, and decoded side by side

struct Model {
  explicit Model(f32 usual_share)
      : strong(std::log(1 + kEnrichment / usual_share)),
        weak(std::log(1 - kEnrichment / (1 - usual_share))) {}

  // How much a base speaks for the rich state. An unknown one speaks against it, so that a gap ends a region.
  [[nodiscard]] f32 log_odds(char base) const { return base == 'S' ? strong : weak; }

  f32 strong, weak;
  f32 stay = std::log1p(-kSwitchChance), leave = std::log(kSwitchChance);
  std::array<f32, kStates> log_start = {stay, leave};
  std::array<f32, kStates * kStates> log_trans = {stay, leave, leave, stay};
};

struct Region {
  const Sequence* sequence;
  s64 start, end;
};

f64 score_of(const Model& model, const std::string& bases, std::span<const s32> path) {
  f64 score = 0;
  for (std::size_t i = 0; i < path.size(); ++i) {
    score += path[i] == (i == 0 ? kUsual : path[i - 1]) ? model.stay : model.leave;
    if (path[i] == kRich) score += model.log_odds(bases[i]);
  }
  return score;
}

// Adds the regions of sequences with up to `steps` bases each.
absl::Status decode(const Device& device, const Model& model, std::span<const Sequence> batch, s64 steps,
                    std::vector<Region>& regions) {
  const HmmShape shape = {.batch = std::ssize(batch), .steps = steps, .states = kStates};
  std::vector<f32> host_emit(shape.batch * steps * kStates);
  std::vector<s32> host_lengths;
  for (const Sequence& sequence : batch) {
    f32* const row = &host_emit[host_lengths.size() * steps * kStates];
    for (std::size_t i = 0; i < sequence.bases.size(); ++i)
      row[i * kStates + kRich] = model.log_odds(sequence.bases[i]);
    host_lengths.push_back(static_cast<s32>(sequence.bases.size()));
  }

  PTXKIT_TRY(start, device.upload(model.log_start));
  PTXKIT_TRY(trans, device.upload(model.log_trans));
  PTXKIT_TRY(emit, device.upload(host_emit));
  PTXKIT_TRY(lengths, device.upload(host_lengths));
  PTXKIT_TRY(paths, device.allocate<s32>(shape.batch * steps));
  PTXKIT_TRY(scores, device.allocate<f32>(shape.batch));
  PTXKIT_RETURN_IF_ERROR(
      viterbi(device.default_stream(), shape, {start, trans, emit, lengths}, paths, scores));
  PTXKIT_TRY(states, paths.download());

  // Paths can tie, so the device's need only score as well as the CPU's.
  std::vector<s32> cpu_paths(states.size());
  std::vector<f32> best(shape.batch);
  PTXKIT_RETURN_IF_ERROR(
      viterbi_reference(shape, {model.log_start, model.log_trans, host_emit, host_lengths}, cpu_paths, best));
  for (s64 i = 0; i < shape.batch; ++i) {
    const std::span path = std::span(states).subspan(i * steps, host_lengths[i]);
    if (std::abs(score_of(model, batch[i].bases, path) - best[i]) > 1e-2 + 1e-5 * std::abs(best[i]))
      return absl::InternalError("the CPU finds a better path through " + batch[i].name);
    for (auto end = path.begin(); end != path.end();) {
      const auto first = std::find(end, path.end(), kRich);
      end = std::find(first, path.end(), kUsual);
      if (first != end) regions.push_back({&batch[i], first - path.begin(), end - path.begin()});
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Region>> find_regions(const std::vector<Sequence>& sequences) {
  f64 strong = 0, weak = 0;
  for (const Sequence& sequence : sequences) {
    strong += static_cast<f64>(std::ranges::count(sequence.bases, 'S'));
    weak += static_cast<f64>(std::ranges::count(sequence.bases, 'W'));
  }
  const Model model(std::clamp(static_cast<f32>((strong + 1) / (strong + weak + 2)), 0.1f, 0.7f));

  PTXKIT_TRY(device, gpu_or_simulator());
  std::vector<Region> regions;
  for (std::span rest(sequences); !rest.empty();) {
    s64 count = 1, steps = std::ssize(rest[0].bases);
    while (count < std::ssize(rest) &&
           (count + 1) * std::max<s64>(steps, std::ssize(rest[count].bases)) <= kBatchBases)
      steps = std::max<s64>(steps, std::ssize(rest[count++].bases));
    PTXKIT_RETURN_IF_ERROR(decode(device, model, rest.first(count), steps, regions));
    rest = rest.subspan(count);
  }

  for (const auto& [sequence, start, end] : regions) {
    const f64 count = static_cast<f64>(std::count(&sequence->bases[start], &sequence->bases[end], 'S'));
    std::printf("%s\t%td\t%td\t%.3f\n", sequence->name.c_str(), start, end,
                count / static_cast<f64>(end - start));
  }
  std::fprintf(stderr, "%s: %zu rich regions in %.0f known bases, and the CPU agrees\n",
               device.name().c_str(), regions.size(), strong + weak);
  return regions;
}

// Plants an island in each of three random sequences, and expects to find just those.
absl::Status find_planted_regions() {
  std::vector<Sequence> sequences = {{"first"}, {"second"}, {"third"}};
  const Region islands[] = {
      {&sequences[0], 5000, 6000}, {&sequences[1], 0, 800}, {&sequences[2], 30000, 33000}};
  std::mt19937 random(1);
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    for (s64 at = 0; at < islands[i].end + 20000; ++at) {
      const bool is_rich = islands[i].start <= at && at < islands[i].end;
      sequences[i].bases += random() % 100 < (is_rich ? 65 : 40) ? 'S' : 'W';
    }
  }
  PTXKIT_TRY(regions, find_regions(sequences));
  const auto is_close = [](const Region& a, const Region& b) {
    return a.sequence == b.sequence && std::abs(a.start - b.start) < 100 && std::abs(a.end - b.end) < 100;
  };
  if (!std::ranges::equal(regions, islands, is_close))
    return absl::InternalError("these are not the islands");
  return absl::OkStatus();
}

absl::Status run(const std::vector<std::string>& arguments) {
  if (arguments.empty()) return find_planted_regions();
  if (arguments.size() > 1 || arguments[0].starts_with('-'))
    return absl::InvalidArgumentError("usage: gc_regions_example [FASTA]");
  PTXKIT_TRY(sequences, read_fasta(arguments[0]));
  return find_regions(sequences).status();
}

}  // namespace

int main(int argc, char** argv) { return exit_code(run({argv + 1, argv + argc})); }

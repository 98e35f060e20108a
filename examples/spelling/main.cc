// Suggests spellings: the words of a list that are the fewest edits away, and of those the earliest.
//
//   spelling_example [WORD_LIST WORD...]
#include <algorithm>
#include <clocale>
#include <cwctype>
#include <numeric>
#include <unordered_set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <ptxkit/builders.h>
#include <ptxkit/kernels/edit_distance.h>
#include <ptxkit/kernels/selection.h>
#include <ptxkit/sim.h>

#include "support.h"

using namespace ptxkit;

namespace {

constexpr s64 kSuggestions = 5;
constexpr std::size_t kMaxLetters = 100;

constexpr char kSampleWords[] =
    "accommodate accumulate address barrier because believe calendar café colander definitely deliberate "
    "desperate "
    "finitely kennel kernel memory naïve necessary occasion parallel register rhyme rhythm separate thread "
    "threat";

// Letters are code points in lower case, so that an accent is one edit and a capital is none.
using Letters = std::vector<s32>;

absl::StatusOr<Letters> letters_of(const std::string& word, const std::string& origin) {
  wchar_t wide[kMaxLetters + 1];
  const std::size_t count = std::mbstowcs(wide, word.c_str(), std::size(wide));
  if (count == static_cast<std::size_t>(-1))
    return absl::InvalidArgumentError(origin + ": this is not UTF-8; convert it, as `iconv -f latin1` does");
  if (count > kMaxLetters)
    return absl::InvalidArgumentError(absl::StrCat(origin, ": a word has over ", kMaxLetters, " letters"));
  Letters letters(count);
  std::transform(wide, wide + count, letters.begin(), [](wchar_t c) { return std::towlower(c); });
  return letters;
}

struct WordList {
  std::vector<std::string> words;
  std::vector<s32> lengths;
  s64 width = 0;
  Letters letters;  // [words, width]
};

// Takes each word once, whatever stands between words. Numbers and Hunspell's "/FLAGS" are left out.
absl::StatusOr<WordList> parse_words(const std::vector<std::string>& lines, const std::string& path) {
  const auto is_letter = [](unsigned char c) { return absl::ascii_isalpha(c) || c >= 0x80; };
  WordList list;
  std::vector<Letters> rows;
  std::unordered_set<std::string> seen;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    for (const absl::string_view field : absl::StrSplit(lines[i], absl::ByAnyChar(" \t,;:\"[]{}()"))) {
      const std::string word(field.substr(0, field.find('/')));
      if (std::ranges::none_of(word, is_letter) || !seen.insert(word).second) continue;
      PTXKIT_TRY(letters, letters_of(word, absl::StrCat(path, ":", i + 1)));
      list.words.push_back(word);
      list.lengths.push_back(static_cast<s32>(letters.size()));
      rows.push_back(std::move(letters));
    }
  }
  if (rows.empty()) return absl::InvalidArgumentError(path + ": it has no words");
  list.width = std::ranges::max(list.lengths);
  for (Letters& row : rows) {
    row.resize(list.width);
    list.letters.insert(list.letters.end(), row.begin(), row.end());
  }
  return list;
}

// `topk` finds the largest of floats, so the nearest word needs the highest score.
void score_words(KernelBuilder& k, Global<const s32> distances, Global<f32> scores, Val<u32> n) {
  const Val i = k.global_thread_id().x;
  k.if_(i < n, [&] { scores[i] = -cast<f32>(distances[i]); });
}

// Prints the suggestions for each query, and checks them against a sort on the CPU.
absl::Status suggest(const Device& device, const WordList& list, const std::vector<std::string>& queries) {
  const Stream stream = device.default_stream();
  const s64 n = std::ssize(list.words);
  const s64 count = std::min(kSuggestions, n);
  PTXKIT_TRY(score, device.load(build("score_words", score_words, device.target())));
  PTXKIT_TRY(words, device.upload(list.letters));
  PTXKIT_TRY(lengths, device.upload(list.lengths));
  PTXKIT_TRY(distances, device.allocate<s32>(n));
  PTXKIT_TRY(scores, device.allocate<f32>(n));
  PTXKIT_TRY(best_scores, device.allocate<f32>(count));
  PTXKIT_TRY(best_words, device.allocate<s32>(count));

  for (const std::string& query : queries) {
    PTXKIT_TRY(letters, letters_of(query, query));
    Letters host_copies;  // the operation takes pairs
    for (s64 i = 0; i < n; ++i) host_copies.insert(host_copies.end(), letters.begin(), letters.end());
    PTXKIT_TRY(copies, device.upload(host_copies));
    const EditDistanceShape shape = {.batch = n, .a_width = std::ssize(letters), .b_width = list.width};
    PTXKIT_RETURN_IF_ERROR(edit_distance<s32>(stream, shape, copies, words, {}, lengths, distances));
    PTXKIT_RETURN_IF_ERROR(score.launch({.grid = ceil_div(n, 256), .block = 256}, distances, scores, n));
    PTXKIT_RETURN_IF_ERROR(topk(stream, {.n = n, .k = count}, scores, best_scores, best_words));
    PTXKIT_TRY(best, best_words.download());

    std::vector<s32> edits(n);
    PTXKIT_RETURN_IF_ERROR(
        edit_distance_reference<s32>(shape, host_copies, list.letters, {}, list.lengths, edits));
    std::vector<s32> order(n);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + count, {},
                              [&](s32 word) { return std::pair(edits[word], word); });
    order.resize(count);
    if (best != order) return absl::InternalError("the CPU has other suggestions for " + query);

    std::printf("%s:", query.c_str());
    for (const s32 word : best) std::printf(" %s (%d)", list.words[word].c_str(), edits[word]);
    std::puts("");
  }
  std::fprintf(stderr, "%s: searched %zu words, and the CPU agrees\n", device.name().c_str(),
               list.words.size());
  return absl::OkStatus();
}

absl::Status run(const std::vector<std::string>& arguments) {
  if (arguments.size() == 1) return absl::InvalidArgumentError("usage: spelling_example [WORD_LIST WORD...]");
  PTXKIT_TRY(device, gpu_or_simulator());
  if (arguments.empty()) {
    PTXKIT_TRY(list, parse_words({kSampleWords}, "the sample"));
    return suggest(device, list, {"seperate", "Definately", "acomodate", "rythm", "kernal", "cafe"});
  }
  PTXKIT_TRY(lines, read_lines(arguments[0]));
  PTXKIT_TRY(list, parse_words(lines, arguments[0]));
  return suggest(device, list, {arguments.begin() + 1, arguments.end()});
}

}  // namespace

int main(int argc, char** argv) {
  std::setlocale(LC_CTYPE, "C.UTF-8");
  return exit_code(run({argv + 1, argv + argc}));
}

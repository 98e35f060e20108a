// Any text is refused with a message, or else prints to PTX that parses and prints the same again.
// tests/emit/data/ has samples to start from.
#include <cstdio>
#include <cstdlib>

#include <ptxkit/emit.h>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const auto module = ptxkit::parse_ptx({data, size});
  if (!module.ok()) return 0;
  const std::string printed = ptxkit::emit_ptx(*module);
  const auto again = ptxkit::parse_ptx(printed);
  const std::string reprinted = again.ok() ? ptxkit::emit_ptx(*again) : again.status().ToString();
  if (reprinted == printed) return 0;
  std::fprintf(stderr, "%s\n--- became ---\n%s\n", printed.c_str(), reprinted.c_str());
  std::abort();
}

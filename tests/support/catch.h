// Catch2, whether version 2 or 3, and assertions on `absl::Status`.
//
//   const Module module = value_of(parse_ptx(text));
//   REQUIRE_OK(device.synchronize());
//   CHECK_THAT(error_of(Target::parse("sm_7")), Mentions("sm_75"));
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_all.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#define PTXKIT_CATCH_SUBSTRING Catch::Matchers::ContainsSubstring
#else
#include <catch2/catch.hpp>
#define PTXKIT_CATCH_SUBSTRING Catch::Matchers::Contains
#endif

#include <string>
#include <utility>

#include <ptxkit/ptxir/status.h>

#define REQUIRE_OK(...) REQUIRE((__VA_ARGS__).ToString() == "OK")

namespace ptxkit::testing {

// NOLINTNEXTLINE(readability-identifier-naming): named like Catch2's matchers
inline auto Mentions(const std::string& text) { return PTXKIT_CATCH_SUBSTRING(text); }

// The value, or else the test fails with the error.
template <class T>
T value_of(absl::StatusOr<T> result) {
  REQUIRE_OK(result.status());
  return *std::move(result);
}

// The error's message, or else the test fails.
inline std::string error_of(const absl::Status& status) {
  REQUIRE_FALSE(status.ok());
  return std::string(status.message());
}

template <class T>
std::string error_of(const absl::StatusOr<T>& result) {
  return error_of(result.status());
}

}  // namespace ptxkit::testing

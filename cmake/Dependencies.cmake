# Each dependency is taken from the system if it is there, and otherwise fetched at a pinned tag.
# The libraries need abseil alone.
include(FetchContent)

# ptxkit_require(<package> <one of its targets> <GitHub repository> <tag> [<option to turn off>...])
macro(ptxkit_require package target repository tag)
  if(NOT TARGET ${target})
    find_package(${package} CONFIG QUIET)
  endif()
  if(NOT TARGET ${target})
    message(STATUS "${package} is not installed: fetching ${repository} ${tag}")
    foreach(ptxkit_option ${ARGN})
      set(${ptxkit_option} OFF)
    endforeach()
    FetchContent_Declare(${package}
      GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON)
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

# These are plain variables: they reach what is fetched from here, and not a project that adds ptxkit.
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
set(ABSL_PROPAGATE_CXX_STD ON)
set(ABSL_USE_SYSTEM_INCLUDES ON)
set(ABSL_ENABLE_INSTALL ${PTXKIT_INSTALL})

find_package(Threads REQUIRED)
ptxkit_require(absl absl::status abseil/abseil-cpp 20240722.0)

if(PTXKIT_BUILD_TOOLS)
  ptxkit_require(CLI11 CLI11::CLI11 CLIUtils/CLI11 v2.4.2)
  ptxkit_require(nlohmann_json nlohmann_json::nlohmann_json nlohmann/json v3.11.3)
endif()
if(PTXKIT_BUILD_TESTS)
  ptxkit_require(Catch2 Catch2::Catch2 catchorg/Catch2 v2.13.10)
endif()
if(PTXKIT_BUILD_BENCHMARKS)
  ptxkit_require(benchmark benchmark::benchmark_main google/benchmark v1.9.1
    BENCHMARK_ENABLE_TESTING BENCHMARK_ENABLE_INSTALL BENCHMARK_ENABLE_WERROR)
endif()

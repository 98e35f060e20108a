# Each dependency is taken from the system if it is there, and otherwise fetched at a pinned tag.
# The libraries need abseil alone.
include(FetchContent)

# ptxkit_require(<package> <one of its targets> <GitHub repository> <tag> [<variable>=<value>...])
# The variables configure the package if it is fetched, and reach nothing else.
function(ptxkit_require package target repository tag)
  if(NOT TARGET ${target})
    find_package(${package} CONFIG QUIET)
    set(${package}_VERSION "${${package}_VERSION}" PARENT_SCOPE)
  endif()
  if(TARGET ${target})
    return()
  endif()

  message(STATUS "${package} is not installed: fetching ${repository} ${tag}")
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)  # as ptxkit is, so that it can go into a shared library
  foreach(setting IN LISTS ARGN)
    string(REPLACE "=" ";" setting ${setting})
    set(${setting})
  endforeach()
  FetchContent_Declare(${package}
    GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON)
  FetchContent_MakeAvailable(${package})
  if(NOT PTXKIT_INSTALL)
    FetchContent_GetProperties(${package} BINARY_DIR folder)
    set_property(DIRECTORY "${folder}" PROPERTY EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

find_package(Threads REQUIRED)
ptxkit_require(absl absl::status abseil/abseil-cpp 20240722.0
  ABSL_PROPAGATE_CXX_STD=ON ABSL_USE_SYSTEM_INCLUDES=ON ABSL_ENABLE_INSTALL=${PTXKIT_INSTALL})
if(absl_VERSION AND absl_VERSION VERSION_LESS 20220623)
  message(FATAL_ERROR "ptxkit needs abseil 20220623 or later, but ${absl_DIR} has ${absl_VERSION}. "
                      "With -DCMAKE_DISABLE_FIND_PACKAGE_absl=ON, it fetches a newer one.")
endif()

if(PTXKIT_BUILD_TOOLS)
  ptxkit_require(CLI11 CLI11::CLI11 CLIUtils/CLI11 v2.4.2)
  ptxkit_require(nlohmann_json nlohmann_json::nlohmann_json nlohmann/json v3.11.3)
endif()
if(PTXKIT_BUILD_TESTS)
  ptxkit_require(Catch2 Catch2::Catch2 catchorg/Catch2 v2.13.10)

  # The oracle for lz4_compress. Distributions ship it without a CMake package.
  add_library(ptxkit_lz4 INTERFACE)
  find_path(LZ4_INCLUDE_DIR lz4frame.h)
  find_library(LZ4_LIBRARY lz4)
  if(LZ4_INCLUDE_DIR AND LZ4_LIBRARY)
    target_include_directories(ptxkit_lz4 SYSTEM INTERFACE ${LZ4_INCLUDE_DIR})
    target_link_libraries(ptxkit_lz4 INTERFACE ${LZ4_LIBRARY})
  else()
    message(STATUS "lz4 is not installed: fetching lz4/lz4 v1.10.0")
    set(LZ4_BUILD_CLI OFF)
    FetchContent_Declare(lz4
      GIT_REPOSITORY https://github.com/lz4/lz4.git GIT_TAG v1.10.0 GIT_SHALLOW ON SOURCE_SUBDIR build/cmake)
    FetchContent_MakeAvailable(lz4)
    target_link_libraries(ptxkit_lz4 INTERFACE lz4_static)
  endif()
endif()
if(PTXKIT_BUILD_BENCHMARKS)
  ptxkit_require(benchmark benchmark::benchmark_main google/benchmark v1.9.1
    BENCHMARK_ENABLE_TESTING=OFF BENCHMARK_ENABLE_INSTALL=OFF BENCHMARK_ENABLE_WERROR=OFF)
endif()

# A project of its own, to copy and start from. It takes ptxkit from an installation, or else from git:
#
#   cmake -B build -DCMAKE_PREFIX_PATH=<prefix>
#   cmake -B build -DPTXKIT_GIT_URL=<url> [-DPTXKIT_GIT_TAG=<commit>]
#   cmake --build build --parallel 4 && ctest --test-dir build
cmake_minimum_required(VERSION 3.22)
project(row_norms LANGUAGES CXX)

set(PTXKIT_GIT_URL "" CACHE STRING "A git repository of ptxkit; empty for an installed ptxkit")
set(PTXKIT_GIT_TAG HEAD CACHE STRING "The commit, tag or branch of that repository")
if(PTXKIT_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(ptxkit GIT_REPOSITORY "${PTXKIT_GIT_URL}" GIT_TAG "${PTXKIT_GIT_TAG}")
  FetchContent_MakeAvailable(ptxkit)
else()
  find_package(ptxkit REQUIRED)
endif()

ptxkit_add_kernels(norms SOURCES kernels.cc ARCHS sm_75 sm_90)

add_executable(row_norms main.cc)
target_link_libraries(row_norms PRIVATE norms ptxkit::sim)

enable_testing()
add_test(NAME row_norms COMMAND row_norms)

cmake_minimum_required(VERSION 3.22)
project(ptxkit VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "GPU kernels as typed C++ functions, with a CPU simulator")

option(PTXKIT_BUILD_TOOLS "Build the ptxkit command" ${PROJECT_IS_TOP_LEVEL})
option(PTXKIT_BUILD_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})
option(PTXKIT_BUILD_BENCHMARKS "Build the benchmarks in bench/" ${PROJECT_IS_TOP_LEVEL})
option(PTXKIT_INSTALL "Make the rules for `cmake --install`" ${PROJECT_IS_TOP_LEVEL})
option(PTXKIT_WERROR "Treat warnings in ptxkit's own code as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_CXX_EXTENSIONS OFF)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()

if(PTXKIT_INSTALL)
  include(GNUInstallDirs)
endif()
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)
include(cmake/PtxkitAddKernels.cmake)

add_subdirectory(ptxir)
add_subdirectory(emit)
add_subdirectory(builders)
add_subdirectory(runtime)
add_subdirectory(sim)
add_subdirectory(kernels)

if(PTXKIT_INSTALL)
  include(cmake/Install.cmake)
endif()

if(PTXKIT_BUILD_TOOLS)
  add_subdirectory(tools)
endif()

if(PTXKIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()

if(PTXKIT_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/GpuBundle.cmake)
endif()

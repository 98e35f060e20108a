# What find_package(ptxkit) reads: the targets ptxkit::<library>, and ptxkit_add_kernels().
include(CMakeFindDependencyMacro)
find_dependency(Threads)
if(NOT TARGET absl::status)
  find_dependency(absl CONFIG)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/ptxkit-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/PtxkitAddKernels.cmake")

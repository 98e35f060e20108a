ptxkit_add_library(kernels
  SOURCES src/common/planning.cc
  LINK ptxkit::builders ptxkit::runtime)

# ptxkit_add_family(<source>...)
# Adds the calling folder's sources to ptxkit::kernels. Registry.cmake finds the folder's other two files.
function(ptxkit_add_family)
  target_sources(ptxkit_kernels PRIVATE ${ARGN})
endfunction()

# A family is a folder of src/ that has a CMakeLists.txt.
file(GLOB family_folders CONFIGURE_DEPENDS src/*/CMakeLists.txt)
list(TRANSFORM family_folders REPLACE "/CMakeLists.txt$" "")
foreach(folder IN LISTS family_folders)
  add_subdirectory(${folder})
endforeach()

if(PTXKIT_BUILD_TOOLS OR PTXKIT_BUILD_TESTS OR PTXKIT_BUILD_BENCHMARKS)
  include(Registry.cmake)
endif()

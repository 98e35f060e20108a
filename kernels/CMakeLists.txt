ptxkit_add_library(kernels
  SOURCES src/common/planning.cc
  LINK ptxkit::builders ptxkit::runtime)

# The registry serves the command and the tests. It is not installed.
add_library(ptxkit_registry STATIC EXCLUDE_FROM_ALL
  src/registry/array.cc
  src/registry/binding.cc
  src/registry/comparison.cc
  src/registry/execution.cc
  src/registry/registry.cc
  src/registry/samples.cc)
target_include_directories(ptxkit_registry PUBLIC src PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(ptxkit_registry PUBLIC ptxkit::kernels absl::str_format)
ptxkit_configure_target(ptxkit_registry)

# ptxkit_add_family(<source>...)
# Adds the calling folder's sources to ptxkit::kernels, and its operation.cc to the registry.
function(ptxkit_add_family)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME family)
  target_sources(ptxkit_kernels PRIVATE ${ARGN})
  target_sources(ptxkit_registry PRIVATE operation.cc)
  set_property(TARGET ptxkit_registry APPEND_STRING PROPERTY PTXKIT_FAMILIES "PTXKIT_FAMILY(${family})\n")

  # It runs once and is mostly initialisers, which are slow to optimise.
  set_source_files_properties(operation.cc TARGET_DIRECTORY ptxkit_registry PROPERTIES COMPILE_OPTIONS -O0)
endfunction()

# A family is a folder of src/ that has a CMakeLists.txt.
file(GLOB family_lists CONFIGURE_DEPENDS src/*/CMakeLists.txt)
foreach(family_list IN LISTS family_lists)
  cmake_path(GET family_list PARENT_PATH family_folder)
  add_subdirectory(${family_folder})
endforeach()

get_property(families TARGET ptxkit_registry PROPERTY PTXKIT_FAMILIES)
file(CONFIGURE OUTPUT generated/families.inc CONTENT "${families}")

ptxkit_add_library(kernels
  SOURCES src/common/planning.cc
  LINK ptxkit::builders ptxkit::runtime)

# The plain kernels take the way of a user's: their PTX is generated at build time, and "ptxkit_plain.h" has the
# handles. `ptxkit emit` also calls their builder functions, for any architecture.
add_library(ptxkit_plain_builders OBJECT EXCLUDE_FROM_ALL)
target_include_directories(ptxkit_plain_builders PRIVATE include src)
target_link_libraries(ptxkit_plain_builders PRIVATE ptxkit::builders ptxkit::runtime)
ptxkit_configure_target(ptxkit_plain_builders OPTIMIZE 0)
ptxkit_add_kernels(ptxkit_plain SOURCES $<TARGET_OBJECTS:ptxkit_plain_builders>
                   ARCHS sm_75 sm_90 NAMESPACE ptxkit::plain)
set_target_properties(ptxkit_plain PROPERTIES EXCLUDE_FROM_ALL ON)

# The registry serves the command and the tests. It is not installed.
add_library(ptxkit_registry STATIC EXCLUDE_FROM_ALL
  src/registry/array.cc
  src/registry/binding.cc
  src/registry/comparison.cc
  src/registry/execution.cc
  src/registry/registry.cc
  src/registry/samples.cc)
target_include_directories(ptxkit_registry PUBLIC src PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(ptxkit_registry PUBLIC ptxkit::kernels ptxkit_plain absl::str_format PRIVATE ptxkit_plain_builders)
ptxkit_configure_target(ptxkit_registry)

# ptxkit_add_family(<source>...)
# Adds the calling folder's sources to ptxkit::kernels, its operation.cc to the registry, and its
# plain_kernel.cc, if it has one, to the plain kernels.
function(ptxkit_add_family)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME family)
  target_sources(ptxkit_kernels PRIVATE ${ARGN})
  target_sources(ptxkit_registry PRIVATE operation.cc)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/plain_kernel.cc)
    target_sources(ptxkit_plain_builders PRIVATE plain_kernel.cc)
  endif()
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

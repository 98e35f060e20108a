# What the command, the tests and the benchmarks take from each of `family_folders`: its operation.cc, and its
# plain_kernel.cc if it has one. None of it is installed.

# The plain kernels take the way of a user's: their PTX is generated at build time, and "ptxkit_plain.h" has the
# handles. `ptxkit emit` also calls their builder functions, for any architecture.
add_library(ptxkit_plain_builders OBJECT EXCLUDE_FROM_ALL)
target_include_directories(ptxkit_plain_builders PRIVATE include src)
target_link_libraries(ptxkit_plain_builders PRIVATE ptxkit::builders ptxkit::runtime)
ptxkit_configure_target(ptxkit_plain_builders OPTIMIZE 0)
ptxkit_add_kernels(ptxkit_plain SOURCES $<TARGET_OBJECTS:ptxkit_plain_builders>
                   ARCHS sm_75 sm_90 NAMESPACE ptxkit::plain)
set_target_properties(ptxkit_plain PROPERTIES EXCLUDE_FROM_ALL ON)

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

set(families "")
foreach(folder IN LISTS family_folders)
  cmake_path(GET folder FILENAME family)
  string(APPEND families "PTXKIT_FAMILY(${family})\n")
  target_sources(ptxkit_registry PRIVATE ${folder}/operation.cc)
  # It runs once and is mostly initialisers, which are slow to optimise.
  set_source_files_properties(${folder}/operation.cc PROPERTIES COMPILE_OPTIONS -O0)
  if(EXISTS ${folder}/plain_kernel.cc)
    target_sources(ptxkit_plain_builders PRIVATE ${folder}/plain_kernel.cc)
  endif()
endforeach()
file(CONFIGURE OUTPUT generated/families.inc CONTENT "${families}")

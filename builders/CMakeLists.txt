ptxkit_add_library(builders OPTIMIZE 2
  SOURCES
    src/arithmetic.cc
    src/collectives.cc
    src/control.cc
    src/convert.cc
    src/cooperation.cc
    src/function_builder.cc
    src/functions.cc
    src/kernel_builder.cc
    src/math.cc
    src/memory.cc
    src/module_builder.cc
  LINK ptxkit::ptxir absl::function_ref absl::inlined_vector)

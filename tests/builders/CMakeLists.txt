ptxkit_add_test(builders
  SOURCES
    collectives_test.cc
    control_test.cc
    errors_test.cc
    harness.cc
    hardware_units_test.cc
    math_test.cc
    memory_test.cc
    misuse_test.cc
    random_programs_test.cc
    values_test.cc
  LINK ptxkit::builders ptxkit_test_devices)

# g++ notes a change of its ABI in 2011 for the over-aligned struct that one test passes.
target_compile_options(builders_test PRIVATE -Wno-psabi)

ptxkit_add_test(sanitizer
  SOURCES harness.cc idioms_test.cc profile_test.cc races_test.cc random_test.cc undefined_test.cc
  LINK ptxkit_test_devices)

ptxkit_add_test(simulator
  SOURCES control_test.cc cooperation_test.cc faults_test.cc memory_test.cc nvcc_test.cc snippet.cc
  LINK ptxkit_test_devices)

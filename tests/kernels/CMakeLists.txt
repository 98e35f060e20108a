# One program for all families. Each tags its test cases with its name, as in "[softmax]".
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cc)
ptxkit_add_test(kernels SOURCES ${sources} LINK ptxkit_registry ptxkit_test_devices ptxkit_lz4)

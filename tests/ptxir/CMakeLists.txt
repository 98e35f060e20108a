ptxkit_add_test(ptxir SOURCES types_test.cc verifier_test.cc LINK ptxkit::emit)

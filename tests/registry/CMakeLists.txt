ptxkit_add_test(registry SOURCES registry_test.cc LINK ptxkit_registry ptxkit::sim)

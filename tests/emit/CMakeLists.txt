ptxkit_add_test(emit SOURCES parser_test.cc round_trip_test.cc table_test.cc LINK ptxkit::emit)
target_compile_definitions(emit_test PRIVATE PTXKIT_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

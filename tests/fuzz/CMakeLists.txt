# Entry points for libFuzzer. They need clang, and are built only by name:
#
#   cmake --preset fuzz && cmake --build build-fuzz --target npy_fuzzer
#   build-fuzz/bin/npy_fuzzer -max_total_time=60 FOLDER_OF_SAMPLES

# ptxkit_add_fuzzer(<name> SOURCES <file>... [LINK <target>...])
function(ptxkit_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name}_fuzzer EXCLUDE_FROM_ALL ${arg_SOURCES})
  target_link_libraries(${name}_fuzzer PRIVATE ${arg_LINK})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  ptxkit_configure_target(${name}_fuzzer)
endfunction()

ptxkit_add_fuzzer(ptx SOURCES ptx_fuzzer.cc LINK ptxkit::emit)

if(PTXKIT_BUILD_TOOLS)
  ptxkit_add_fuzzer(npy SOURCES npy_fuzzer.cc LINK ptxkit_files)
endif()

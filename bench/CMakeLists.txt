# ptxkit_add_benchmark(<name> SOURCES <file>... [LINK <target>...])
# Makes the program <name>_bench, whose `main` is Google Benchmark's unless the sources have one.
function(ptxkit_add_benchmark name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name}_bench ${arg_SOURCES})
  target_link_libraries(${name}_bench PRIVATE ${arg_LINK} benchmark::benchmark_main)
  ptxkit_configure_target(${name}_bench OPTIMIZE 2)
endfunction()

ptxkit_add_benchmark(sanitizer SOURCES sanitizer_bench.cc LINK ptxkit::sim)

ptxkit_add_benchmark(launch SOURCES launch_bench.cc LINK ptxkit::runtime)
target_include_directories(launch_bench PRIVATE ${PROJECT_SOURCE_DIR}/runtime/src)

ptxkit_add_benchmark(simulator SOURCES simulator_bench.cc LINK ptxkit::sim)

ptxkit_add_benchmark(ssm SOURCES ssm_bench.cc LINK ptxkit::kernels)

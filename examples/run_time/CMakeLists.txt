add_executable(run_time_example main.cc)
target_link_libraries(run_time_example PRIVATE ptxkit::builders ptxkit::sim)
add_test(NAME run_time_example COMMAND run_time_example)

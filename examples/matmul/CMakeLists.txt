add_executable(matmul_example main.cc matmul.cc)
target_link_libraries(matmul_example PRIVATE ptxkit::builders ptxkit::sim)
add_test(NAME matmul_example COMMAND matmul_example)

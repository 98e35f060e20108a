ptxkit_add_kernels(my_kernels SOURCES kernels.cc ARCHS sm_75 sm_90 INCLUDES interval.h)

add_executable(build_time_example main.cc)
target_link_libraries(build_time_example PRIVATE my_kernels ptxkit::sim)
add_test(NAME build_time_example COMMAND build_time_example)

find_package(CUDAToolkit 12 QUIET)
if(NOT TARGET CUDA::cudart_static)
  return()
endif()

add_library(cuda_runtime_main OBJECT main.cc)
target_include_directories(cuda_runtime_main SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_runtime_main PUBLIC ptxkit::builders ptxkit::runtime)
ptxkit_configure_target(cuda_runtime_main OPTIMIZE 0)

add_executable(cuda_runtime_example)
target_link_libraries(cuda_runtime_example PRIVATE cuda_runtime_main CUDA::cudart_static)

# NVIDIA's runtime starts only on a real GPU, so the test links the same program to stand-ins for it and its driver.
if(TARGET ptxkit_test_cudart)
  add_executable(cuda_runtime_on_test_driver)
  target_link_libraries(cuda_runtime_on_test_driver PRIVATE cuda_runtime_main ptxkit_test_cudart)
  add_test(NAME cuda_runtime_example COMMAND cuda_runtime_on_test_driver)
  set_property(TEST cuda_runtime_example PROPERTY ENVIRONMENT_MODIFICATION
    LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:ptxkit_test_driver> CUDA_VISIBLE_DEVICES=unset:)
endif()

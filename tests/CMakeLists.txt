add_library(ptxkit_test_main STATIC support/main.cc support/toolkit.cc)
target_include_directories(ptxkit_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ptxkit_test_main PUBLIC Catch2::Catch2 ptxkit::ptxir)
ptxkit_configure_target(ptxkit_test_main OPTIMIZE 0)

add_library(ptxkit_test_devices STATIC support/devices.cc)
target_compile_definitions(ptxkit_test_devices PRIVATE PTXKIT_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(ptxkit_test_devices PUBLIC ptxkit_test_main ptxkit::runtime ptxkit::sim)
ptxkit_configure_target(ptxkit_test_devices OPTIMIZE 0)

# It also shows its users the simulator's private headers, for the layouts of numbers.
add_library(ptxkit_test_operands STATIC support/operands.cc)
target_include_directories(ptxkit_test_operands PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/sim/src)
target_link_libraries(ptxkit_test_operands PUBLIC ptxkit::sim)
ptxkit_configure_target(ptxkit_test_operands)

# ptxkit_add_test(<name> [OPTIMIZE <level>] SOURCES <file>... [LINK <target>...])
# Makes the program <name>_test. Tests spend their time in the libraries, so they are not optimised.
function(ptxkit_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OPTIMIZE" "SOURCES;LINK")
  if(NOT DEFINED arg_OPTIMIZE)
    set(arg_OPTIMIZE 0)
  endif()
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ptxkit_test_main ${arg_LINK})
  ptxkit_configure_target(${name}_test OPTIMIZE ${arg_OPTIMIZE})
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

add_subdirectory(fuzz)
add_subdirectory(conformance)
add_subdirectory(sim/arithmetic)

# These tests drive the built command from Python, so that NumPy writes and reads the arrays.
foreach(python python3 /usr/bin/python3)
  execute_process(COMMAND ${python} -c "import numpy, pytest" RESULT_VARIABLE missing OUTPUT_QUIET ERROR_QUIET)
  if(missing EQUAL 0)
    foreach(part arrays operations ptx usage)
      add_test(NAME command_${part}
        COMMAND ${python} -B -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_${part}.py)
      set_tests_properties(command_${part} PROPERTIES ENVIRONMENT PTXKIT=$<TARGET_FILE:ptxkit>)
    endforeach()
    return()
  endif()
endforeach()

add_test(NAME command COMMAND sh -c
  "echo 'These tests need Python 3, with NumPy and pytest.'; test -z \"$CI\" && exit 77")
set_tests_properties(command PROPERTIES SKIP_RETURN_CODE 77)

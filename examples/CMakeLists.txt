# Each folder is one example, which checks its own result and runs as a test.
file(GLOB example_lists CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER example_lists EXCLUDE REGEX "/standalone/CMakeLists.txt$")
foreach(example_list IN LISTS example_lists)
  cmake_path(GET example_list PARENT_PATH example_folder)
  add_subdirectory(${example_folder})
endforeach()

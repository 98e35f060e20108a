# How ptxkit's own targets are compiled. Nothing here reaches a project that links them.

# ptxkit_configure_target(<target> [OPTIMIZE <level>])
# Most code here runs once, so an optimised build gives it -O1, which compiles in half the time of -O3.
function(ptxkit_configure_target target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OPTIMIZE" "")
  if(NOT DEFINED arg_OPTIMIZE)
    set(arg_OPTIMIZE 1)
  endif()
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wno-missing-field-initializers
    $<$<BOOL:${PTXKIT_WERROR}>:-Werror>
    $<$<NOT:$<CONFIG:Debug>>:-O${arg_OPTIMIZE}>)
  # A parent project's warnings, which its folders hand down, are meant for its own code.
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT PTXKIT_WERROR)
    target_compile_options(${target} PRIVATE -w)
  endif()
endfunction()

# ptxkit_add_library(<name> [OPTIMIZE <level>] SOURCES <file>... [LINK <target>...])
# Makes ptxkit::<name> from the calling folder.
function(ptxkit_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OPTIMIZE" "SOURCES;LINK")
  add_library(ptxkit_${name} STATIC ${arg_SOURCES})
  add_library(ptxkit::${name} ALIAS ptxkit_${name})
  set_target_properties(ptxkit_${name} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_include_directories(ptxkit_${name}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/src)
  target_compile_options(ptxkit_${name} PRIVATE -fno-semantic-interposition)
  target_link_libraries(ptxkit_${name} PUBLIC ${arg_LINK})
  ptxkit_configure_target(ptxkit_${name} OPTIMIZE ${arg_OPTIMIZE})
  # A parent project builds only what it links, and sees the headers as it would see installed ones.
  if(NOT PROJECT_IS_TOP_LEVEL)
    set_target_properties(ptxkit_${name} PROPERTIES
      EXCLUDE_FROM_ALL $<NOT:$<BOOL:${PTXKIT_INSTALL}>>
      INTERFACE_SYSTEM_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  endif()
  if(PTXKIT_INSTALL)
    install(TARGETS ptxkit_${name} EXPORT ptxkit-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(DIRECTORY include/ TYPE INCLUDE)
  endif()
endfunction()

add_executable(ptxkit
  src/array_files.cc
  src/bench_command.cc
  src/devices.cc
  src/files.cc
  src/json.cc
  src/main.cc
  src/npy.cc
  src/operation_commands.cc
  src/options.cc
  src/profile.cc
  src/ptx_commands.cc
  src/text.cc
  src/timing.cc)
target_link_libraries(ptxkit PRIVATE
  ptxkit_registry ptxkit::sim ptxkit::emit CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(src/options.cc PROPERTIES COMPILE_DEFINITIONS PTXKIT_VERSION="${PROJECT_VERSION}")

# Only the files that visit every element of an array gain from optimisation.
ptxkit_configure_target(ptxkit OPTIMIZE 0)
set_source_files_properties(src/files.cc src/npy.cc PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O1>)

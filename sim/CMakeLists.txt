ptxkit_add_library(sim OPTIMIZE 1
  SOURCES
    src/instruction.cc
  LINK ptxkit::ptxir Threads::Threads)

# Registers are read as any type of their width, and a product must never fuse with a sum unasked.
target_compile_options(ptxkit_sim PRIVATE -fno-strict-aliasing -ffp-contract=off -fno-math-errno)

# Only the files that hold handlers and the loop around them repay full optimisation.
set_source_files_properties(
    src/instruction.cc
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)

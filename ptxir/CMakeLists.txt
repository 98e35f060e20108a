ptxkit_add_library(ptxir OPTIMIZE 2
  SOURCES
    src/ir.cc
    src/target.cc
    src/types.cc
    src/vocabulary.cc
  LINK absl::status absl::statusor absl::strings absl::flat_hash_map)

// Reads DNA or RNA from a FASTA file.
#pragma once

#include <string>
#include <vector>

#include <ptxkit/ptxir/status.h>

struct Sequence {
  std::string name;   // the first word of its header
  std::string bases;  // in IUPAC's classes: S for G or C, W for A, T or U, and N where it may be either
};

// At least one base, or else an error that names the line. Case, spaces, numbers and an alignment's gaps are
// ignored, and a lone sequence needs no header.
absl::StatusOr<std::vector<Sequence>> read_fasta(const std::string& path);

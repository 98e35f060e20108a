// Cools the two-dimensional Ising model through its phase transition, at a temperature of 2.269, and draws
// the lattice at each stage: noise, then clusters of every size, then one domain.
//
//   ising_example [PICTURE.pgm]     by default ising.pgm
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <numeric>
#include <tuple>

#include <absl/strings/str_cat.h>

#include <ptxkit/kernels/ising.h>
#include <ptxkit/sim.h>

#include "support.h"

using namespace ptxkit;

namespace {

constexpr int kSide = 64;
constexpr int kSweeps = 25;  // between two looks at the lattice
constexpr int kLooks = 20;   // at each temperature, after as many that let it settle
constexpr f32 kTemperatures[] = {5.0f, 3.0f, 2.5f, 2.35f, 2.269f, 2.2f, 2.0f, 1.5f};
constexpr IsingShape kShape = {.rows = kSide, .cols = kSide, .periodic = true};

using Lattice = std::vector<s8>;

f64 energy_per_site(const Lattice& spins) {
  const auto at = [&](int row, int col) { return spins[row % kSide * kSide + col % kSide]; };
  f64 energy = 0;
  for (int row = 0; row < kSide; ++row) {
    for (int col = 0; col < kSide; ++col) energy -= at(row, col) * (at(row + 1, col) + at(row, col + 1));
  }
  return energy / (kSide * kSide);
}

// Onsager's solution for an infinite lattice. Its elliptic integral is an arithmetic-geometric mean.
f64 exact_energy_per_site(f64 temperature) {
  const f64 tanh = std::tanh(2 / temperature);
  const f64 factor = 2 * tanh * tanh - 1;
  f64 a = 1, b = std::abs(factor);
  for (int i = 0; i < 10; ++i) std::tie(a, b) = std::pair((a + b) / 2, std::sqrt(a * b));
  return -(1 + factor / a) / tanh;
}

// The lattices side by side, in black and white, with a grey gap after each.
absl::Status write_picture(const std::string& path, const std::vector<Lattice>& stages) {
  constexpr int kZoom = 2, kGap = 4;
  std::ofstream file(path, std::ios::binary);
  file << "P5\n" << stages.size() * (kZoom * kSide + kGap) << " " << kZoom * kSide << "\n255\n";
  for (int y = 0; y < kZoom * kSide; ++y) {
    for (const Lattice& spins : stages) {
      for (const s8 spin : std::span(spins).subspan(y / kZoom * kSide, kSide))
        file << std::string(kZoom, spin > 0 ? '\xff' : '\0');
      file << std::string(kGap, '\x80');
    }
  }
  if (!file.flush()) return absl::InvalidArgumentError(absl::StrCat(path, ": ", std::strerror(errno)));
  return absl::OkStatus();
}

absl::Status run(const std::vector<std::string>& arguments) {
  const std::string path = arguments.empty() ? "ising.pgm" : arguments[0];
  if (arguments.size() > 1 || !path.ends_with(".pgm"))
    return absl::InvalidArgumentError("usage: ising_example [PICTURE.pgm]");

  PTXKIT_TRY(device, gpu_or_simulator());
  PTXKIT_TRY(plan, IsingGibbsPlan::create(device, kShape));
  PTXKIT_TRY(workspace, device.allocate<std::byte>(plan.workspace_bytes()));
  PTXKIT_TRY(spins, device.upload(Lattice(kSide * kSide, 1)));

  std::vector<Lattice> stages;
  IsingSweeps sweeps = {.sweeps = kSweeps, .seed = 1};
  std::puts("temperature  magnetisation  energy   exact");
  for (const f32 temperature : kTemperatures) {
    sweeps.j = 1 / temperature;
    f64 magnetisation = 0, energy = 0;
    for (int look = -kLooks; look < kLooks; ++look, sweeps.first_sweep += kSweeps) {
      PTXKIT_RETURN_IF_ERROR(plan.run(device.default_stream(), spins, sweeps, workspace));
      if (look < 0) continue;
      PTXKIT_TRY(lattice, spins.download());
      magnetisation += std::abs(std::reduce(lattice.begin(), lattice.end(), 0.0)) / (kSide * kSide * kLooks);
      energy += energy_per_site(lattice) / kLooks;
      if (look == kLooks - 1) stages.push_back(std::move(lattice));
    }
    const f64 exact = exact_energy_per_site(temperature);
    std::printf("%11.3f  %13.3f  %6.3f  %6.3f\n", temperature, magnetisation, energy, exact);
    // Near the transition, the mean of so short a run scatters by a few hundredths.
    if (std::abs(energy - exact) > 0.08) return absl::InternalError("the energy is not that of the theory");
  }
  PTXKIT_RETURN_IF_ERROR(write_picture(path, stages));
  std::printf("%s: the energies agree with the theory; the picture is %s\n", device.name().c_str(),
              path.c_str());
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) { return exit_code(run({argv + 1, argv + argc})); }

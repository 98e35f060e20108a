// Tracks thousands of drifting points with a Kalman filter each, from a sensor that is noisy and sometimes
// blind. The library has the prediction, and the measurement update is written here.
#include <array>
#include <cmath>
#include <random>

#include <ptxkit/builders.h>
#include <ptxkit/kernels/kalman.h>
#include <ptxkit/sim.h>

#include "support.h"

using namespace ptxkit;

namespace {

constexpr int kPoints = 4000;
constexpr int kSteps = 40;
constexpr int kAxes = 2;
constexpr int kStates = 2 * kAxes;  // the position, then the velocity
constexpr f32 kSensorNoise = 1.0f;  // these three are standard deviations
constexpr f32 kKick = 0.05f;        // to the velocity, in each step
constexpr f32 kFirstSpread = 3.0f;
constexpr f64 kBlindChance = 0.1;

using Matrix = std::array<f32, kStates * kStates>;
constexpr Matrix kMotion = {1, 0, 1, 0, 0, 1, 0, 1, 0, 0, 1, 0, 0, 0, 0, 1};

constexpr Matrix covariance(f32 position_deviation, f32 velocity_deviation) {
  Matrix matrix{};
  for (int i = 0; i < kStates; ++i) {
    const f32 deviation = i < kAxes ? position_deviation : velocity_deviation;
    matrix[i * kStates + i] = deviation * deviation;
  }
  return matrix;
}

// A thread for each filter, which it keeps in registers. The axes have independent noise, so they are taken
// in one at a time, and no matrix is inverted. A reading of NaN is a miss.
void update(KernelBuilder& k, Global<const f32> readings, Global<f32> means, Global<f32> covariances,
            Val<u32> points) {
  k.block_size(128);
  const Val point = k.global_thread_id().x;
  k.return_if(point >= points);
  const Tile z = load_vector(readings + point * kAxes, kAxes);
  k.return_if(is_nan(z[0]));

  const Global mean = means + point * kStates;
  const Global matrix = covariances + point * (kStates * kStates);
  Tile x = k.var(load_vector(mean, kStates));
  Tile p = k.var(load_vector(matrix, kStates * kStates));
  for (int axis = 0; axis < kAxes; ++axis) {
    const Tile row = p.slice(axis * kStates, kStates);
    const Val weight = 1.0f / (row[axis] + kSensorNoise * kSensorNoise);
    const Val surprise = z[axis] - x[axis];
    for (int i = 0; i < kStates; ++i) {
      x[i] += row[i] * weight * surprise;
      for (int j = 0; j < kStates; ++j) p[i * kStates + j] -= row[i] * row[j] * weight;
    }
  }
  store_vector(mean, x);
  store_vector(matrix, p);
}

// The truth, which the filters never see.
struct World {
  World() : states(kPoints * kStates) {
    for (f32& value : states) value = noise(kFirstSpread);
  }

  // Moves the points, and gives what the sensor sees.
  std::vector<f32> step() {
    std::vector<f32> readings;
    for (f32* state = states.data(); state != states.data() + states.size(); state += kStates) {
      const bool is_missed = std::bernoulli_distribution(kBlindChance)(random);
      for (int axis = 0; axis < kAxes; ++axis) {
        state[axis] += state[kAxes + axis];
        state[kAxes + axis] += noise(kKick);
        readings.push_back(is_missed ? NAN : state[axis] + noise(kSensorNoise));
      }
    }
    return readings;
  }

  f32 noise(f32 deviation) { return deviation * normal(random); }

  std::mt19937 random{1};
  std::normal_distribution<f32> normal;
  std::vector<f32> states;
};

// A filter that is right knows how wrong it is: over many points, its errors are as large as it says.
absl::Status check(const World& world, const std::vector<f32>& means, const std::vector<f32>& covariances) {
  constexpr const char* kNames[kStates] = {"x", "y", "dx", "dy"};
  for (int i = 0; i < kStates; ++i) {
    f64 squares = 0, variances = 0;
    for (int point = 0; point < kPoints; ++point) {
      const int at = point * kStates + i;
      squares += std::pow(means[at] - world.states[at], 2);
      variances += covariances[at * kStates + i];
    }
    const f64 error = std::sqrt(squares / kPoints);
    const f64 expected = std::sqrt(variances / kPoints);
    std::printf("%2s is off by %.3f, and the filters expect %.3f\n", kNames[i], error, expected);
    if (!(std::abs(error / expected - 1) < 0.05 && error < 0.6 * kSensorNoise))
      return absl::InternalError("the filters have lost track");
  }
  return absl::OkStatus();
}

absl::Status run() {
  PTXKIT_TRY(device, gpu_or_simulator());
  PTXKIT_TRY(predict, KalmanPredictPlan::create(device, {.batch = kPoints, .n = kStates}));
  PTXKIT_TRY(measure, device.load(build("update", update, device.target())));

  PTXKIT_TRY(workspace, device.allocate<std::byte>(predict.workspace_bytes()));
  PTXKIT_TRY(a, device.upload(kMotion));
  PTXKIT_TRY(q, device.upload(covariance(0, kKick)));
  PTXKIT_TRY(x, device.upload(std::vector<f32>(kPoints * kStates, 0)));
  constexpr Matrix kFirst = covariance(kFirstSpread, kFirstSpread);
  std::vector<f32> first_covariances;
  for (int i = 0; i < kPoints; ++i)
    first_covariances.insert(first_covariances.end(), kFirst.begin(), kFirst.end());
  PTXKIT_TRY(p, device.upload(first_covariances));
  PTXKIT_TRY(readings, device.allocate<f32>(kPoints * kAxes));

  World world;
  const Stream stream = device.default_stream();
  for (int step = 0; step < kSteps; ++step) {
    PTXKIT_RETURN_IF_ERROR(predict.run(stream, x, p, a, q, x, p, workspace));
    PTXKIT_RETURN_IF_ERROR(readings.upload(world.step()));
    PTXKIT_RETURN_IF_ERROR(measure.launch({.grid = ceil_div(kPoints, 128)}, readings, x, p, kPoints));
  }
  PTXKIT_TRY(means, x.download());
  PTXKIT_TRY(covariances, p.download());
  std::printf("%s: %d points after %d steps, with a sensor that is off by %g\n", device.name().c_str(),
              kPoints, kSteps, kSensorNoise);
  return check(world, means, covariances);
}

}  // namespace

int main() { return exit_code(run()); }

// Lesson 2: variables, branches and loops, on the device and while building.
#include <iostream>
#include <vector>

#include <ptxkit/builders.h>
#include <ptxkit/sim.h>

using namespace ptxkit;

// How many steps of the Collatz map take i + 1 to 1. A `Val` never changes, and ends with the body that made
// it. A `Var` can be assigned, so it carries a result out of a branch or around a loop.
void collatz(KernelBuilder& k, Global<u32> steps, Val<u32> n) {
  const Val i = k.global_thread_id().x;
  k.return_if(i >= n);

  Var x = k.var(cast<u64>(i) + 1);  // nothing converts without a `cast`
  Var count = k.var<u32>(0);
  k.while_([&] { return x != 1; },
           [&] {
             k.if_((x & 1) == 0, [&] { x >>= 1; }).else_([&] { x = 3 * x + 1; });
             count += 1;
           });
  steps[i] = count;
}

// A native `if` or loop runs while building. This one leaves a chain of multiplications, and no branch.
Val<u32> power(Val<u32> base, int exponent) {
  if (exponent == 1) return base;
  const Val root = power(base, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * base;
}

// So what a lambda captures specialises its kernel, as a template argument would, but at run time.
auto sum_of_powers(int exponent) {
  return [=](KernelBuilder& k, Global<u32> total, Val<u32> n) {
    Var sum = k.var<u32>(0);
    k.for_(1, n + 1, [&](Val<u32> j) { sum += power(j, exponent); });
    total[0] = sum;
  };
}

// A native `return` leaves only the lambda. `build` refuses this, and says where and why.
void mistake(KernelBuilder& k, Global<u32> out, Val<u32> n) {
  const Val i = k.global_thread_id().x;
  k.if_(i >= n, [] { return; });
  out[i] = 0;
}

absl::Status run() {
  PTXKIT_TRY(device, gpu_or_simulator());

  PTXKIT_TRY(count_steps, device.load(build("collatz", collatz, device.target())));
  PTXKIT_TRY(steps, device.allocate<u32>(10));
  PTXKIT_RETURN_IF_ERROR(count_steps.launch({.grid = 1, .block = 32}, steps, steps.size()));
  PTXKIT_TRY(counts, steps.download());
  std::cout << "9 reaches 1 in " << counts[8] << " steps on " << device.name() << "\n";
  if (counts != std::vector<u32>{0, 1, 7, 2, 5, 8, 16, 3, 19, 6}) return absl::InternalError("wrong steps");

  PTXKIT_TRY(sum_cubes, device.load(build("sum_of_cubes", sum_of_powers(3), device.target())));
  PTXKIT_TRY(total, device.allocate<u32>(1));
  PTXKIT_RETURN_IF_ERROR(sum_cubes.launch({.grid = 1, .block = 1}, total, 10));
  PTXKIT_TRY(sum, total.download());
  std::cout << "the first 10 cubes add up to " << sum[0] << "\n";
  if (sum[0] != 55 * 55) return absl::InternalError("wrong sum");

  const absl::Status refusal = device.load(build("mistake", mistake, device.target())).status();
  std::cout << refusal.message() << "\n";
  return refusal.ok() ? absl::InternalError("the mistake went unnoticed") : absl::OkStatus();
}

int main() {
  const absl::Status status = run();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}

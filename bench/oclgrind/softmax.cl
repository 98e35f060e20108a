// `softmax_kernel` in OpenCL: a group for each row, in three passes. Oclgrind has no shuffles, so the
// reductions are trees in local memory.
#define THREADS 256

float group_reduce(local float* slots, float value, bool is_sum) {
  const uint me = get_local_id(0);
  slots[me] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint distance = THREADS / 2; distance > 0; distance /= 2) {
    if (me < distance) {
      slots[me] = is_sum ? slots[me] + slots[me + distance] : fmax(slots[me], slots[me + distance]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  return slots[0];
}

kernel void softmax(global const float* input, global float* output, uint n) {
  local float tops[THREADS], sums[THREADS];
  global const float* x = input + get_group_id(0) * n;
  global float* y = output + get_group_id(0) * n;
  const uint me = get_local_id(0);

  float top = -INFINITY;
  for (uint j = me; j < n; j += THREADS) top = fmax(top, x[j]);
  top = group_reduce(tops, top, false);

  float sum = 0;
  for (uint j = me; j < n; j += THREADS) sum += exp(x[j] - top);
  sum = group_reduce(sums, sum, true);

  for (uint j = me; j < n; j += THREADS) y[j] = exp(x[j] - top) / sum;
}

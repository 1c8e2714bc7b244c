#version 450
// Each workgroup adds up 64 numbers.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Numbers { int numbers[]; };
layout(binding = 1) writeonly buffer Sums { int sums[]; };
shared int partial[64];

void main() {
  uint t = gl_LocalInvocationID.x;
  partial[t] = numbers[gl_GlobalInvocationID.x];
  barrier();
  for (uint k = 32; k > 0; k /= 2) {
    if (t < k) partial[t] += partial[t + k];
    barrier();
  }
  if (t == 0) sums[gl_WorkGroupID.x] = partial[0];
}

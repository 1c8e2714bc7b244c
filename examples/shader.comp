#version 450
// Replaces each number by the count of Collatz steps that take it to 1.
layout(local_size_x = 8) in;
layout(binding = 0) buffer Numbers { uint values[]; } numbers;
layout(push_constant) uniform Sizes { uint count; } sizes;

void main() {
  uint i = gl_GlobalInvocationID.x;
  if (i >= sizes.count) return;
  uint n = numbers.values[i];
  uint steps = 0u;
  while (n > 1u) {
    if (n % 2u == 0u) n /= 2u;
    else n = 3u * n + 1u;
    steps += 1u;
  }
  numbers.values[i] = steps;
}

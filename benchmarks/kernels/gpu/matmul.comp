#version 450
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform Arguments { uint n; };
shared float from_a[16][16], from_b[16][16];

void main() {
  uint x = gl_LocalInvocationID.x, y = gl_LocalInvocationID.y;
  uint column = gl_GlobalInvocationID.x, row = gl_GlobalInvocationID.y;
  float sum = 0.0;
  for (uint start = 0; start < n; start += 16) {
    from_a[y][x] = a[row * n + start + x];
    from_b[y][x] = b[(start + y) * n + column];
    barrier();
    for (uint k = 0; k < 16; k++) sum += from_a[y][k] * from_b[k][x];
    barrier();
  }
  c[row * n + column] = sum;
}

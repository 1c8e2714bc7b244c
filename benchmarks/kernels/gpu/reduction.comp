#version 450
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Sums { float sums[]; };
shared float tree[256];

void main() {
  uint i = gl_LocalInvocationID.x;
  tree[i] = x[gl_GlobalInvocationID.x];
  barrier();
  for (uint distance = 128; distance > 0; distance >>= 1) {
    if (i < distance) tree[i] += tree[i + distance];
    barrier();
  }
  if (i == 0) sums[gl_WorkGroupID.x] = tree[0];
}

#version 450
#pragma use_vulkan_memory_model
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_null_initializer : require
#extension GL_EXT_debug_printf : require
layout(local_size_x = 4, local_size_y = 2) in;
layout(binding = 0) coherent buffer Narrow { int8_t bytes[4]; f16vec2 halves; int16_t shorts[2]; float sum; int64_t wide; };
layout(binding = 1) uniform Sizes { uvec4 sizes[2]; mat4 turn; } each[2];
layout(push_constant) uniform Push { uint16_t count; double scale; };
shared float zeros[100000] = {};

void main() {
  [[unroll]] for (uint i = 0u; i < count; i++) [[flatten]] if (i > 2u) bytes[i] += int8_t(-3);
  [[dependency_length(4)]] do { halves *= f16vec2(6e-8hf, -2.5hf); } while (halves.x > 0.0hf);
  switch (int(shorts[0] * int16_t(-7))) { case -1: shorts[1] = int16_t(0); }
  atomicAdd(sum, float(scale * 1e22lf) + zeros[count] + each[1].turn[2].y);
  atomicMin(wide, -5000000000l + int64_t(subgroupClusteredAdd(each[0].sizes[1].x, 2u)));
  debugPrintfEXT("%f", sum);
}

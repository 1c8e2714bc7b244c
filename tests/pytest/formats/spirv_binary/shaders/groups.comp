#version 450
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x = 8, local_size_x_id = 0) in;
layout(constant_id = 1) const int COUNT = 3;
layout(constant_id = 2) const bool FLIP = true;
layout(constant_id = 3) const float SCALE = 0.5;
const ivec2 PAIR = ivec2(COUNT, 2).yx * 2;
const uint SLOTS = FLIP ? uint(PAIR.y) + gl_WorkGroupSize.x : 1u;
layout(binding = 0) coherent buffer Data { uint words[]; };
shared uint slots[SLOTS];

void main() {
  uint i = gl_LocalInvocationIndex, u = words[i], h = gl_SubgroupSize + gl_SubgroupID + gl_NumSubgroups;
  if (i < SLOTS) atomicStore(slots[i], u, gl_ScopeWorkgroup, 0, 0);
  memoryBarrierShared(); barrier(); subgroupBarrier(); groupMemoryBarrier(); memoryBarrierBuffer();
  h += atomicLoad(slots[0], gl_ScopeWorkgroup, 0, 0);
  barrier();
  atomicAdd(slots[0], u); atomicMax(slots[0], 1u); atomicCompSwap(slots[0], ~0u, 1u);
  barrier();
  for (int round = 0; round < COUNT; round++) {
    if ((u >> round & 1u) == 0u) { h += subgroupAdd(u); continue; }
    h = h * 3u + subgroupExclusiveAdd(u) + uint(subgroupElect()) + subgroupBroadcastFirst(u);
    if (u > 40u) { h ^= subgroupMax(u); break; }
    h += subgroupBallotBitCount(subgroupBallot(true));
  }
  uvec4 mask = subgroupBallot(u > 9u) & gl_SubgroupLeMask | 1u;
  h += uint(subgroupAll(u > 1u)) + uint(subgroupAny(u > 9u)) + uint(subgroupAllEqual(u));
  h += uint(subgroupInverseBallot(uvec4(5))) + uint(subgroupBallotBitExtract(mask, 1u));
  h += subgroupBallotFindLSB(mask) + subgroupBallotFindMSB(mask) + subgroupBallotExclusiveBitCount(mask);
  h += subgroupBroadcast(u, 0u) + subgroupShuffle(u, 0u) + subgroupShuffleXor(u, 1u);
  h += subgroupShuffleUp(u, 0u) + subgroupShuffleDown(u, 0u);
  h += subgroupQuadBroadcast(u, 2u) + subgroupQuadSwapDiagonal(u);
  h += subgroupInclusiveMul(u) + subgroupMin(u) + subgroupAnd(u) + subgroupOr(u) + subgroupXor(u);
  h += uint(subgroupMin(int(u)) + subgroupMax(ivec2(u)).y) + uint(subgroupXor(u > 5u));
  h += uint(subgroupAdd(u * SCALE) + subgroupMax(float(u)) + subgroupMin(float(u)) + subgroupMul(1.0));
  words[i] = h + slots[0];
}

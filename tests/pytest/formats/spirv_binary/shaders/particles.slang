struct Particle { float3 at; float mass; float2x2 spin; int tags[2]; };
struct Settings { float step; uint count; bool heavy; };
interface IForce { float3 on(Particle p); }
struct Gravity : IForce { float g; float3 on(Particle p) { return float3(0, -g * p.mass, 0); } }

[vk::constant_id(0)] const int ROUNDS = 3;
[vk::constant_id(1)] const uint WIDTH = 4;
RWStructuredBuffer<Particle> particles;
RWByteAddressBuffer counters;
ConstantBuffer<Settings> settings;
groupshared float masses[WIDTH * 2];

void push<F : IForce>(inout Particle p, F force) { p.at += force.on(p) * settings.step; }

[numthreads(WIDTH, 1, 1)]
void main(uint3 id : SV_DispatchThreadID, uint lane : SV_GroupIndex, uniform float g) {
  Particle p = particles[id.x];
  masses[lane] = p.mass;
  AllMemoryBarrierWithGroupSync();
  outer: for (int i = 0; i < ROUNDS; i++) {
    for (int j = 0; j < 2; j++) {
      if (p.tags[j] < 0) break outer;
      if (settings.heavy) continue;
      push(p, Gravity(g + masses[j]));
    }
  }
  p.spin = mul(p.spin, transpose(p.spin)) + f16tof32(f32tof16(p.mass));
  if (WaveIsFirstLane()) counters.InterlockedAdd(0, WaveActiveCountBits(id.x < settings.count));
  particles[id.x] = p;
}

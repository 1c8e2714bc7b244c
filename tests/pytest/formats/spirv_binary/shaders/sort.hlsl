RWStructuredBuffer<uint> words : register(u0);
struct Pair { int key; float2 value; };
groupshared uint tile[8];
static const int PRIMES[4] = {2, 3, 5, 7};
static uint calls = 0;

void order(inout uint low, inout uint high) {
  calls++;
  if (low <= high) return;
  uint swapped = low; low = high; high = swapped;
}

[numthreads(8, 1, 1)]
void main(uint3 id : SV_DispatchThreadID, uint lane : SV_GroupIndex) {
  tile[lane] = words[id.x];
  for (uint round = 0; round < 8; round++) {
    GroupMemoryBarrierWithGroupSync();
    if ((lane + round) % 2 == 1 || lane == 7) continue;
    uint low = tile[lane], high = tile[lane + 1];
    order(low, high);
    tile[lane] = low; tile[lane + 1] = high;
  }
  GroupMemoryBarrierWithGroupSync();
  uint count, stride, sum = 0;
  words.GetDimensions(count, stride);
  Pair pair = {-int(lane), float2(lane, 0.5)};
  for (int i = 0; i < 4; i++) {
    switch (tile[lane] % PRIMES[i]) {
      case 0: continue;
      case 1: sum += 100; break;
      default: if (sum > 100) { words[id.x] = sum + calls; return; }
    }
    sum += firstbithigh(pair.key) + countbits(tile[lane]) + uint(mul(float2x2(1, 2, 3, 4), pair.value).x);
  }
  words[id.x] = tile[lane] * 1000 + sum + count + WaveActiveSum(0u);
}

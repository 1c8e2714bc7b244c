#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer Data { uint words[]; };
struct Item { vec3 at; float mass[2]; mat2x3 frame; };
layout(binding = 1, std430) buffer Items { Item first; layout(row_major) mat3x2 rows; float rest[]; } items;
const float TABLE[4] = {1.0, -0.0, 1.0 / 0.0, 1e-40};
const Item ONE = Item(vec3(0, -0.0, 0), float[2](2, 3), mat2x3(1));
uint hash = 1u;

void put(uint x) { hash = hash * 31u + x; }
void put(float x) { put(floatBitsToUint(x)); }
void put(vec4 x) { put(x.x + 2.0 * x.y + 3.0 * x.z + 5.0 * x.w); }
void put(vec2 x) { put(x.xyyx); }
void put(vec3 x) { put(x.xyzx); }

void main() {
  uint i = gl_GlobalInvocationID.x, u = words[i], carry, high;
  int s = int(u) - 9, exponent;
  float x = float(u % 7u) / 8.0 + 0.0625, whole;
  vec3 v = vec3(x, 1, -x), n = normalize(v.zxy);
  mat3 m = outerProduct(v, n) + mat3(2);
  put(determinant(m)); put(inverse(m) * v); put(v * transpose(m) * (m * m * x));
  put(modf(x * 9.0, whole)); put(whole); put(frexp(x, exponent)); put(ldexp(x, exponent));
  put(faceforward(v, n, v)); put(refract(v, n, x)); put(reflect(v, n)); put(cross(v, n));
  put(length(v) + distance(v, n) + dot(v, n)); put(mix(v, n, x)); put(mix(v, n, lessThan(v, n)));
  put(vec4(sin(x), cos(x), tan(x), asin(x))); put(vec4(acos(x), atan(x), atan(x, 2.0), sinh(x)));
  put(vec4(cosh(x), tanh(x), asinh(x), acosh(x + 1.0))); put(vec4(atanh(x), pow(x, x), exp(x), log(x)));
  put(vec4(exp2(x), log2(x), sqrt(x), inversesqrt(x))); put(vec4(round(x), roundEven(x), trunc(x), abs(x)));
  put(vec4(sign(x), floor(x), ceil(x), fract(x))); put(vec4(radians(x), degrees(x), mod(x, 0.3), fma(x, x, x)));
  put(vec4(min(x, 0.5), max(x, 0.5), clamp(x, 0.2, 0.4), step(0.5, x) + smoothstep(0.0, 1.0, x)));
  put(unpackUnorm4x8(packSnorm4x8(v.xyzx))); put(unpackSnorm4x8(packUnorm4x8(v.xyzx)));
  put(unpackUnorm2x16(packSnorm2x16(v.xz))); put(unpackSnorm2x16(packUnorm2x16(v.xz)));
  put(unpackHalf2x16(packHalf2x16(v.xz))); put(unpackDouble2x32(packDouble2x32(uvec2(u, 1u << 30)) * 3.0lf).x);
  put(uint(abs(s) + sign(s) + min(s, 1) + max(s, 1) + clamp(s, -2, 2) + s / 3 + s % 5 + (s >> 1u) - s * ~s));
  put(min(u, 3u) + max(u, 3u) + clamp(u, 2u, 5u) + u / 3u + u % 5u + (u >> 1) + (u << 2) + (u & 6u | u ^ 9u));
  put(uint(bitCount(u) + findLSB(u) + findMSB(u) + findMSB(s) + bitfieldExtract(s, 1, 3)));
  put(bitfieldReverse(u) + bitfieldInsert(u, 5u, 2, 3) + bitfieldExtract(u, 1, 3));
  put(uaddCarry(u, ~5u, carry) + carry); put(usubBorrow(u, 9u, carry) + carry);
  umulExtended(u, ~u, high, carry); put(high + carry);
  put(uint(any(isnan(v)) || all(not(isinf(v))) != (s < 0 && u >= 3u)));
  precise float exact = x * x + x;
  Item item = ONE;
  if ((u & 1u) == 0u) item = items.first;
  put(item.at * item.mass[u & 1u] + item.frame[1] + exact); put(items.rows * v);
  put(TABLE[u & 3u]); put(v[u % 3u]); put(uint(items.rest.length()));
  words[i] = hash;
}

// RUN: xdsl-opt %s | filecheck %s

// CHECK-LABEL: func.func @math_clamp(
// CHECK-NEXT:   %r0 = math.clampf %f to [%f, %f] fastmath<nnan> : f32
func.func @math_clamp(%f: f32) {
  %r0 = math.clampf %f to [%f, %f] fastmath<nnan> : f32
  return
}

// CHECK-LABEL: func.func @math_classes(
// CHECK-NEXT:   %r0 = math.erfc %v : vector<4xf32>
// CHECK-NEXT:   %r1 = math.isnan %v : vector<4xf32>
// CHECK-NEXT:   %r2 = math.isinf %f {tag} : f32
// CHECK-NEXT:   %r3 = math.isfinite %f : f32
// CHECK-NEXT:   %r4 = math.isnormal %f : f32
func.func @math_classes(%f: f32, %v: vector<4xf32>) {
  %r0 = math.erfc %v : vector<4xf32>
  %r1 = math.isnan %v : vector<4xf32>
  %r2 = math.isinf %f {tag} : f32
  %r3 = math.isfinite %f : f32
  %r4 = math.isnormal %f : f32
  return
}

// CHECK-LABEL: func.func @math_sincos(
// CHECK-NEXT:   %r0, %r0_1 = math.sincos %f : f32
func.func @math_sincos(%f: f32) {
  %r0:2 = math.sincos %f : f32
  return
}

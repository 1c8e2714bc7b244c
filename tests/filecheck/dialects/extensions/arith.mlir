// RUN: xdsl-opt %s | filecheck %s

// CHECK-LABEL: func.func @added_ops(
// CHECK-NEXT:   %remainder = arith.remf %x, %y : f32
// CHECK-NEXT:   %widened = arith.index_castui %a : i32 to index
func.func @added_ops(%a: i32, %x: f32, %y: f32) {
  %remainder = arith.remf %x, %y : f32
  %widened = arith.index_castui %a : i32 to index
  return
}

// CHECK-LABEL: func.func @flags(
// CHECK-NEXT:   %plain = arith.trunci %l : i64 to i32
// CHECK-NEXT:   %narrow = arith.trunci %l overflow<nsw,nuw> : i64 to i32
// CHECK-NEXT:   %signed = arith.divsi %a, %b exact : i32
// CHECK-NEXT:   %unsigned = arith.divui %a, %b exact : i32
// CHECK-NEXT:   %arithmetic = arith.shrsi %a, %b exact : i32
// CHECK-NEXT:   %logical = arith.shrui %a, %b exact : i32
// CHECK-NEXT:   %double = arith.extf %x fastmath<contract> : f32 to f64
// CHECK-NEXT:   %half = arith.truncf %x fastmath<fast> : f32 to f16
// CHECK-NEXT:   %equal = arith.cmpi eq, %i, %j {tag} : index
func.func @flags(%i: index, %j: index, %a: i32, %b: i32, %l: i64, %x: f32) {
  %plain = arith.trunci %l : i64 to i32
  %narrow = arith.trunci %l overflow<nsw, nuw> : i64 to i32
  %signed = arith.divsi %a, %b exact : i32
  %unsigned = arith.divui %a, %b exact : i32
  %arithmetic = arith.shrsi %a, %b exact : i32
  %logical = arith.shrui %a, %b exact : i32
  %double = arith.extf %x fastmath<contract> : f32 to f64
  %half = arith.truncf %x fastmath<fast> : f32 to f16
  %equal = arith.cmpi eq, %i, %j {tag} : index
  return
}

// CHECK-LABEL: func.func @elementwise(
// CHECK-NEXT:   %less = arith.cmpi ult, %vi, %vi : vector<4xi32>
// CHECK-NEXT:   %ordered = arith.cmpf olt, %v, %v fastmath<fast> : vector<4xf32>
// CHECK-NEXT:   %picked = arith.select %less, %v, %v : vector<4xi1>, vector<4xf32>
// CHECK-NEXT:   %indices = arith.index_cast %vi : vector<4xi32> to vector<4xindex>
// CHECK-NEXT:   %bytes = arith.trunci %vi : vector<4xi32> to vector<4xi8>
// CHECK-NEXT:   %zeros = arith.extui %vi : vector<4xi32> to vector<4xi64>
// CHECK-NEXT:   %signs = arith.extsi %ti : tensor<8xi32> to tensor<8xi64>
// CHECK-NEXT:   %e = arith.sitofp %vi : vector<4xi32> to vector<4xf32>
// CHECK-NEXT:   %f = arith.uitofp %vi : vector<4xi32> to vector<4xf32>
// CHECK-NEXT:   %g = arith.fptosi %v : vector<4xf32> to vector<4xi32>
// CHECK-NEXT:   %h = arith.fptoui %v : vector<4xf32> to vector<4xi32>
func.func @elementwise(%v: vector<4xf32>, %vi: vector<4xi32>, %ti: tensor<8xi32>) {
  %less = arith.cmpi ult, %vi, %vi : vector<4xi32>
  %ordered = arith.cmpf olt, %v, %v fastmath<fast> : vector<4xf32>
  %picked = arith.select %less, %v, %v : vector<4xi1>, vector<4xf32>
  %indices = arith.index_cast %vi : vector<4xi32> to vector<4xindex>
  %bytes = arith.trunci %vi : vector<4xi32> to vector<4xi8>
  %zeros = arith.extui %vi : vector<4xi32> to vector<4xi64>
  %signs = arith.extsi %ti : tensor<8xi32> to tensor<8xi64>
  %e = arith.sitofp %vi : vector<4xi32> to vector<4xf32>
  %f = arith.uitofp %vi : vector<4xi32> to vector<4xf32>
  %g = arith.fptosi %v : vector<4xf32> to vector<4xi32>
  %h = arith.fptoui %v : vector<4xf32> to vector<4xi32>
  return
}

// CHECK-LABEL: func.func @float_bit_patterns(
// CHECK-NEXT:   %lowest = arith.constant dense<0xff800000> : vector<4xf32>
// CHECK-NEXT:   %some = arith.constant dense<[1.500000e+00, 0x7c00]> : tensor<2xf16>
// CHECK-NEXT:   %integers = arith.constant dense<[16, 1]> : vector<2xi32>
func.func @float_bit_patterns() {
  %lowest = arith.constant dense<0xFF800000> : vector<4xf32>
  %some = arith.constant dense<[1.5, 0x7C00]> : tensor<2xf16>
  %integers = arith.constant dense<[0x10, 1]> : vector<2xi32>
  return
}

// CHECK-LABEL: func.func @zeros_of_both_signs(
// CHECK-NEXT:   arith.constant dense<[0.000000e+00, -0.000000e+00]> : vector<2xf32>
func.func @zeros_of_both_signs() {
  %zeros = arith.constant dense<[0.0, -0.0]> : vector<2xf32>
  return
}

// CHECK-LABEL: func.func @arith_rounding_modes(
// CHECK-NEXT:   %r0 = arith.truncf %f to_nearest_even : f32 to f16
// CHECK-NEXT:   %r1 = arith.truncf %v toward_zero fastmath<fast> : vector<4xf32> to vector<4xbf16>
func.func @arith_rounding_modes(%f: f32, %v: vector<4xf32>) {
  %r0 = arith.truncf %f to_nearest_even : f32 to f16
  %r1 = arith.truncf %v toward_zero fastmath<fast> : vector<4xf32> to vector<4xbf16>
  return
}

// CHECK-LABEL: func.func @arith_carry_of_indices(
// CHECK-NEXT:   %r0, %r0_1 = arith.addui_extended %n, %n : index, i1
func.func @arith_carry_of_indices(%n: index) {
  %r0:2 = arith.addui_extended %n, %n : index, i1
  return
}

// CHECK-LABEL: func.func @arith_scaling(
// CHECK-NEXT:   %s = arith.truncf %f : f32 to f8E8M0FNU
// CHECK-NEXT:   %q = arith.scaling_truncf %f, %s : f32, f8E8M0FNU to f4E2M1FN
// CHECK-NEXT:   %r0 = arith.scaling_extf %q, %s : f4E2M1FN, f8E8M0FNU to f32
func.func @arith_scaling(%f: f32) {
  %s = arith.truncf %f : f32 to f8E8M0FNU
  %q = arith.scaling_truncf %f, %s : f32, f8E8M0FNU to f4E2M1FN
  %r0 = arith.scaling_extf %q, %s : f4E2M1FN, f8E8M0FNU to f32
  return
}

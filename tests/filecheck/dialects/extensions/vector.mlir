// RUN: xdsl-opt %s | filecheck %s

// CHECK-LABEL: func.func @building(
// CHECK-NEXT:   %square = vector.shape_cast %v : vector<4xf32> to vector<2x2xf32>
// CHECK-NEXT:   %counting = vector.step : vector<4xindex>
// CHECK-NEXT:   %pair = vector.from_elements %x, %y : vector<2xf32>
func.func @building(%x: f32, %y: f32, %v: vector<4xf32>) {
  %square = vector.shape_cast %v : vector<4xf32> to vector<2x2xf32>
  %counting = vector.step : vector<4xindex>
  %pair = vector.from_elements %x, %y : vector<2xf32>
  return
}

// CHECK-LABEL: func.func @printing(
// CHECK-NEXT:   "vector.print"(%a) : (i32) -> ()
// CHECK-NEXT:   vector.print %x : f32 punctuation <comma>
func.func @printing(%a: i32, %x: f32) {
  vector.print %a : i32
  vector.print %x : f32 punctuation <comma>
  return
}

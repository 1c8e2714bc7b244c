// RUN: xdsl-opt %s | filecheck %s

// CHECK-LABEL: func.func @index_constants(
// CHECK-NEXT:   %r0 = index.constant {tag} -3
// CHECK-NEXT:   %r1 = index.bool.constant true
// CHECK-NEXT:   %r2 = index.sizeof
func.func @index_constants() {
  %r0 = index.constant {tag} -3
  %r1 = index.bool.constant true
  %r2 = index.sizeof
  return
}

// CHECK-LABEL: func.func @index_arithmetic(
// CHECK-NEXT:   %r0 = index.ceildivs %n, %n {tag}
// CHECK-NEXT:   %r1 = index.cmp ult(%n, %n)
// CHECK-NEXT:   %r2 = index.casts %n : index to i32
// CHECK-NEXT:   %r3 = index.castu %a : i32 to index
func.func @index_arithmetic(%a: i32, %n: index) {
  %r0 = index.ceildivs %n, %n {tag}
  %r1 = index.cmp ult(%n, %n)
  %r2 = index.casts %n : index to i32
  %r3 = index.castu %a : i32 to index
  return
}

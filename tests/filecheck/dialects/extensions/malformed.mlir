// RUN: xdsl-opt %s --split-input-file --parsing-diagnostics | filecheck %s

// CHECK: expected one entry for each induction variable
func.func @f() {
  scf.forall (%p, %q) in (4) {}
  return
}

// -----

// CHECK: 9223372036854775808 is out of range for a static index
func.func @f() {
  scf.forall (%p) in (9223372036854775808) {}
  return
}

// -----

// CHECK: expected a region of one block
func.func @f() {
  scf.forall (%p) in (4) {
    cf.br ^next
^next:
  }
  return
}

// -----

// CHECK: a mask has at most 64 bits
func.func @f() {
  scf.forall (%p) in (4) {} {mapping = [#gpu.mask<0x10000000000000000>]}
  return
}

// -----

// CHECK: expected three ids and three sizes
func.func @f(%n: index) {
  gpu.launch blocks(%p) in (%q = %n)
  return
}

// -----

// CHECK: expected an operand for each dimension and symbol
func.func @f() {
  affine.if affine_set<(d0) : (d0 == 0)>() {}
  return
}

// -----

// CHECK: '*' needs a constant or symbols on one side
func.func @f(%i: index, %j: index) {
  %r = affine.apply affine_map<(d0, d1) -> (d0 * d1)>(%i, %j)
  return
}

// -----

// CHECK: division by zero in an affine expression
func.func @f() {
  %r = affine.apply affine_map<() -> (1 mod 0)>()
  return
}

// -----

// CHECK: too many bits for f16
func.func @f() {
  %r = arith.constant dense<0x10000> : vector<2xf16>
  return
}

// -----

// CHECK: expected one of addf, addi
func.func @f(%i: index, %a: i32, %mi: memref<8xi32>) {
  %r = memref.atomic_rmw subi %a, %mi[%i] : (i32, memref<8xi32>) -> i32
  return
}

// -----

// CHECK: expected a ranked memref type
func.func @f(%u: memref<*xf32>) {
  %r = memref.load %u[] : memref<*xf32>
  return
}

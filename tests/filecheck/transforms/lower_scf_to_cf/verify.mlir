// RUN: xdsl-opt %s --split-input-file --verify-diagnostics -p verify-cfg | filecheck %s

// CHECK: 'func.return' operand 0 (%inside) does not dominate this use
func.func @from_a_skipped_loop(%c: i1) -> i32 {
  cf.br ^head
^head:
  cf.cond_br %c, ^body, ^end
^body:
  %inside = arith.constant 1 : i32
  cf.br ^head
^end:
  return %inside : i32
}

// -----

// CHECK: 'cf.br' passes (i1) to ^next, whose arguments are (i32)
func.func @wrong_type(%c: i1) {
  cf.br ^next(%c : i1)
^next(%x: i32):
  return
}

// -----

// CHECK: 'scf.yield' has operand types (i1), but 'scf.execute_region' needs (i32)
func.func @wrong_yield(%c: i1) {
  %r = scf.execute_region -> i32 {
    scf.yield %c : i1
  }
  return
}

// RUN: xdsl-opt %s -p lower-scf-to-cf,verify-cfg | filecheck %s

// CHECK-LABEL: @choose
// CHECK-NEXT:    cf.cond_br %c, ^[[THEN:\w+]], ^[[ELSE:\w+]]
// CHECK-NEXT:  ^[[THEN]]:
// CHECK-NEXT:    cf.br ^[[JOIN:\w+]](%a : i32)
// CHECK-NEXT:  ^[[ELSE]]:
// CHECK-NEXT:    cf.br ^[[JOIN]](%b : i32)
// CHECK-NEXT:  ^[[JOIN]](%chosen: i32):
// CHECK-NEXT:    cf.br ^[[END:\w+]]
// CHECK-NEXT:  ^[[END]]:
// CHECK-NEXT:    func.return %chosen : i32
func.func @choose(%c: i1, %a: i32, %b: i32) -> i32 {
  %chosen = scf.if %c -> (i32) {
    scf.yield %a : i32
  } else {
    scf.yield %b : i32
  }
  return %chosen : i32
}

// CHECK-LABEL: @wide_cases
// CHECK-NEXT:    %[[FLAG:\w+]] = arith.index_cast %n : index to i64
// CHECK-NEXT:    cf.switch %[[FLAG]] : i64, [
// CHECK-NEXT:      default: ^{{\w+}},
// CHECK-NEXT:      -7: ^{{\w+}},
// CHECK-NEXT:      1099511627776: ^{{\w+}}
func.func @wide_cases(%n: index) {
  scf.index_switch %n
  case -7 {}
  case 1099511627776 {}
  default {}
  return
}

// CHECK-LABEL: @no_cases
// CHECK:         cf.switch %{{\w+}} : i64, [
// CHECK-NEXT:      default: ^{{\w+}}
// CHECK-NEXT:    ]
func.func @no_cases(%n: index) {
  scf.index_switch %n
  default {}
  return
}

// CHECK-LABEL: @two_exits
// CHECK:         cf.br ^[[END:\w+]](%a : i32)
// CHECK:         cf.br ^[[END]](%b : i32)
// CHECK-NEXT:  ^[[END]](%left: i32):
// CHECK-NEXT:    func.return %left : i32
func.func @two_exits(%c: i1, %a: i32, %b: i32) -> i32 {
  %left = scf.execute_region -> i32 {
    cf.cond_br %c, ^one, ^other
  ^one:
    scf.yield %a : i32
  ^other:
    scf.yield %b : i32
  }
  return %left : i32
}

// CHECK-LABEL: @one_block_parent
// CHECK-NEXT:    memref.alloca_scope {
// CHECK-NEXT:      scf.execute_region {
// CHECK-NEXT:        cf.cond_br %c, ^[[THEN:\w+]], ^[[END:\w+]]
// CHECK-NEXT:      ^[[THEN]]:
// CHECK-NEXT:        cf.br ^[[END]]
// CHECK-NEXT:      ^[[END]]:
// CHECK-NEXT:        scf.yield
func.func @one_block_parent(%c: i1) {
  memref.alloca_scope {
    scf.if %c {
    }
  }
  return
}

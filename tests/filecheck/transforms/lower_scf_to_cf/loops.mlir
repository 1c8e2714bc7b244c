// RUN: xdsl-opt %s --allow-unregistered-dialect -p lower-scf-to-cf,verify-cfg | filecheck %s

// CHECK-LABEL: @sum
// CHECK-NEXT:    cf.br ^[[COND:\w+]](%from, %init : index, f32)
// CHECK-NEXT:  ^[[COND]](%i: index, %acc: f32):
// CHECK-NEXT:    %[[MORE:\w+]] = arith.cmpi slt, %i, %to : index
// CHECK-NEXT:    cf.cond_br %[[MORE]], ^[[BODY:\w+]], ^[[END:\w+]]
// CHECK-NEXT:  ^[[BODY]]:
// CHECK-NEXT:    %twice = arith.addf %acc, %acc : f32
// CHECK-NEXT:    %[[NEXT:\w+]] = arith.addi %i, %by overflow<nsw> : index
// CHECK-NEXT:    cf.br ^[[COND]](%[[NEXT]], %twice : index, f32)
// CHECK-NEXT:  ^[[END]]:
// CHECK-NEXT:    func.return %acc : f32
func.func @sum(%from: index, %to: index, %by: index, %init: f32) -> f32 {
  %r = scf.for %i = %from to %to step %by iter_args(%acc = %init) -> (f32) {
    %twice = arith.addf %acc, %acc : f32
    scf.yield %twice : f32
  }
  return %r : f32
}

// CHECK-LABEL: @narrow_unsigned
// CHECK:         arith.cmpi ult, %i, %to : i8
// CHECK:         %[[LEFT:\w+]] = arith.subi %to, %i : i8
// CHECK-NEXT:    %[[SHORT:\w+]] = arith.minui %by, %[[LEFT]] : i8
// CHECK-NEXT:    arith.addi %i, %[[SHORT]] overflow<nuw> : i8
func.func @narrow_unsigned(%from: i8, %to: i8, %by: i8) {
  scf.for unsigned %i = %from to %to step %by : i8 {
  }
  return
}

// CHECK-LABEL: @do_while
// CHECK-NEXT:    cf.br ^[[LOOP:\w+]](%a, %b : i32, i32)
// CHECK-NEXT:  ^[[LOOP]](%x: i32, %y: i32):
// CHECK-NEXT:    cf.cond_br %c, ^[[LOOP]](%y, %x : i32, i32), ^[[END:\w+]] {hint = #llvm.linkage<{{.*}}>}
// CHECK-NEXT:  ^[[END]]:
// CHECK-NEXT:    func.return %y : i32
func.func @do_while(%c: i1, %a: i32, %b: i32) -> i32 {
  %r:2 = scf.while (%x = %a, %y = %b) : (i32, i32) -> (i32, i32) {
    scf.condition(%c) %y, %x : i32, i32
  } do {
  ^bb0(%p: i32, %q: i32):
    scf.yield %p, %q : i32, i32
  } attributes {hint = #llvm.linkage<internal>, other = 1 : i32}
  return %r#0 : i32
}

// CHECK-LABEL: @swap_is_no_do_while
// CHECK:       ^[[LOOP:\w+]](%x: i32, %y: i32):
// CHECK-NEXT:    cf.cond_br %c, ^[[AFTER:\w+]](%x, %y : i32, i32), ^{{\w+}}
// CHECK-NEXT:  ^[[AFTER]](%p: i32, %q: i32):
// CHECK-NEXT:    cf.br ^[[LOOP]](%q, %p : i32, i32)
func.func @swap_is_no_do_while(%c: i1, %a: i32, %b: i32) {
  %r:2 = scf.while (%x = %a, %y = %b) : (i32, i32) -> (i32, i32) {
    scf.condition(%c) %x, %y : i32, i32
  } do {
  ^bb0(%p: i32, %q: i32):
    scf.yield %q, %p : i32, i32
  }
  return
}

// CHECK-LABEL: @annotated_nest
// CHECK:       ^[[ROWS:\w+]](%row: index):
// CHECK:       ^[[COLUMNS:\w+]](%column: index):
// CHECK:         "some.work"(%row, %column)
// CHECK:         cf.br ^[[COLUMNS]](%{{\w+}} : index) {hint = #llvm.loop_annotation<{{.*}}>}
// CHECK:         cf.br ^[[ROWS]](%{{\w+}} : index){{$}}
func.func @annotated_nest(%n: index) {
  scf.forall (%row, %column) in (%n, 4) {
    "some.work"(%row, %column) : (index, index) -> ()
  } {hint = #llvm.loop_annotation<mustProgress = true>, type = !llvm.ptr}
  return
}

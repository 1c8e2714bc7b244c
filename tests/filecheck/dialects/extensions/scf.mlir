// RUN: xdsl-opt %s | filecheck %s

// CHECK-LABEL: func.func @for_loops(
// CHECK-NEXT:   %one = scf.for %k = %i to %n step %j iter_args(%p = %a) -> (i32) {
// CHECK-NEXT:     scf.yield %p : i32
// CHECK-NEXT:   } {tag}
// CHECK-NEXT:   %two, %two_1 = scf.for unsigned %e = %a to %b step %b iter_args(%f = %a, %g = %x) -> (i32, f32) : i32 {
// CHECK-NEXT:     scf.yield %e, %g : i32, f32
// CHECK-NEXT:   }
func.func @for_loops(%n: index, %i: index, %j: index, %a: i32, %b: i32, %x: f32) {
  %one = scf.for %k = %i to %n step %j iter_args(%p = %a) -> i32 {
    scf.yield %p : i32
  } {tag}
  %two:2 = scf.for unsigned %e = %a to %b step %b iter_args(%f = %a, %g = %x) -> (i32, f32) : i32 {
    scf.yield %e, %g : i32, f32
  }
  return
}

// CHECK-LABEL: func.func @if_with_a_bare_result_type(
// CHECK-NEXT:   %r = scf.if %c -> (i32) {
// CHECK-NEXT:     scf.yield %a : i32
// CHECK-NEXT:   } else {
// CHECK-NEXT:     scf.yield %b : i32
// CHECK-NEXT:   }{tag}
func.func @if_with_a_bare_result_type(%c: i1, %a: i32, %b: i32) {
  %r = scf.if %c -> i32 {
    scf.yield %a : i32
  } else {
    scf.yield %b : i32
  } {tag}
  return
}

// CHECK-LABEL: func.func @while_that_carries_nothing(
// CHECK-NEXT:   scf.while () : () -> () {
// CHECK-NEXT:     scf.condition(%c)
// CHECK-NEXT:   } do {
// CHECK-NEXT:     scf.yield
// CHECK-NEXT:   } attributes {tag}
func.func @while_that_carries_nothing(%c: i1) {
  scf.while : () -> () {
    scf.condition(%c)
  } do {
    scf.yield
  } attributes {tag}
  return
}

// CHECK-LABEL: func.func @parallel_loops(
// CHECK-NEXT:   "scf.parallel"(%i, %i, %n, %n, %j, %j) <{operandSegmentSizes = array<i32: 2, 2, 2, 0>}> ({
// CHECK-NEXT:   ^bb0(%e: index, %f: index):
// CHECK-NEXT:     scf.reduce
// CHECK-NEXT:   }) {tag} : (index, index, index, index, index, index) -> ()
// CHECK-NEXT:   %r, %r_1 = "scf.parallel"(%i, %n, %j, %x, %a) <{operandSegmentSizes = array<i32: 1, 1, 1, 2>}> ({
// CHECK-NEXT:   ^bb0(%k: index):
// CHECK-NEXT:     scf.reduce(%y, %b : f32, i32) {
// CHECK-NEXT:     ^bb0(%p: f32, %q: f32):
// CHECK-NEXT:       scf.reduce.return %p : f32
// CHECK-NEXT:     }, {
// CHECK-NEXT:     ^bb0(%g: i32, %h: i32):
// CHECK-NEXT:       scf.reduce.return %h : i32
// CHECK-NEXT:     }
// CHECK-NEXT:   }) : (index, index, index, f32, i32) -> (f32, i32)
func.func @parallel_loops(%n: index, %i: index, %j: index, %a: i32, %b: i32, %x: f32, %y: f32) {
  scf.parallel (%e, %f) = (%i, %i) to (%n, %n) step (%j, %j) {
  } {tag}
  %r:2 = scf.parallel (%k) = (%i) to (%n) step (%j) init (%x, %a) -> (f32, i32) {
    scf.reduce(%y, %b : f32, i32) {
    ^bb0(%p: f32, %q: f32):
      scf.reduce.return %p : f32
    }, {
    ^bb0(%g: i32, %h: i32):
      scf.reduce.return %h : i32
    }
  }
  return
}

// CHECK-LABEL: func.func @execute_regions(
// CHECK-NEXT:   scf.execute_region {
// CHECK-NEXT:     cf.cond_br %c, ^one, ^two
// CHECK-NEXT:   ^one:
// CHECK-NEXT:     scf.yield
// CHECK-NEXT:   ^two:
// CHECK-NEXT:     scf.yield
// CHECK-NEXT:   } {tag}
// CHECK-NEXT:   scf.execute_region {
// CHECK-NEXT:     cf.br ^last
// CHECK-NEXT:   ^last:
// CHECK-NEXT:     scf.yield
// CHECK-NEXT:   }
// CHECK-NEXT:   %kept = scf.execute_region -> (i32) no_inline {
// CHECK-NEXT:     scf.yield %a : i32
// CHECK-NEXT:   }
// CHECK-NEXT:   %r, %r_1 = scf.execute_region -> (i32, f32) {
// CHECK-NEXT:     scf.yield %a, %x : i32, f32
// CHECK-NEXT:   }{tag}
func.func @execute_regions(%c: i1, %a: i32, %x: f32) {
  scf.execute_region {
    cf.cond_br %c, ^one, ^two
^one:
    scf.yield
^two:
    scf.yield
  } {tag}
  "scf.execute_region"() ({
    "cf.br"() [^last] : () -> ()
^last:
    "scf.yield"() : () -> ()
  }) : () -> ()
  %kept = scf.execute_region -> i32 no_inline {
    scf.yield %a : i32
  }
  %r:2 = scf.execute_region -> (i32, f32) {
    scf.yield %a, %x : i32, f32
  } {tag}
  return
}

// CHECK-LABEL: func.func @switch_with_an_implicit_yield(
// CHECK-NEXT:   scf.index_switch %i {tag}
// CHECK-NEXT:   case -1 {
// CHECK-NEXT:     scf.yield
// CHECK-NEXT:   }
// CHECK-NEXT:   case 4294967296 {
// CHECK-NEXT:     scf.yield
// CHECK-NEXT:   }
// CHECK-NEXT:   default {
// CHECK-NEXT:     %q = arith.muli %i, %i : index
// CHECK-NEXT:     scf.yield
// CHECK-NEXT:   }
func.func @switch_with_an_implicit_yield(%i: index) {
  scf.index_switch %i {tag}
  case -1 {
    scf.yield
  }
  case 4294967296 {
    scf.yield
  }
  default {
    %q = arith.muli %i, %i : index
  }
  return
}

// CHECK-LABEL: func.func @forall_with_shared_outputs(
// CHECK-NEXT:   %r = scf.forall (%p, %q) = (1, %i) to (%n, 4) step (%j, 2) shared_outs(%o = %t) -> (tensor<4x8xf32>) {
// CHECK-NEXT:     scf.forall.in_parallel {
// CHECK-NEXT:       tensor.parallel_insert_slice %t1 into %o[%q, 0] [1, 8] [1, 1] {tag} : tensor<8xf32> into tensor<4x8xf32>
// CHECK-NEXT:     }
// CHECK-NEXT:   } {tag}
// CHECK-NEXT:   %same = scf.forall (%k) in (%n) shared_outs(%out = %t) -> (tensor<4x8xf32>) {
// CHECK-NEXT:     scf.forall.in_parallel {
// CHECK-NEXT:     }
// CHECK-NEXT:   }
func.func @forall_with_shared_outputs(%n: index, %i: index, %j: index, %t: tensor<4x8xf32>, %t1: tensor<8xf32>) {
  %r = scf.forall (%p, %q) = (1, %i) to (%n, 4) step (%j, 2) shared_outs(%o = %t) -> tensor<4x8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %t1 into %o[%q, 0] [1, 8] [1, 1] {tag} : tensor<8xf32> into tensor<4x8xf32>
    }
  } {tag}
  %same = scf.forall (%k) in (%n) shared_outs(%out = %t) -> (tensor<4x8xf32>) {
  }
  return
}

// CHECK-LABEL: func.func @forall_mappings(
// CHECK-NEXT:   scf.forall (%p, %q) in (4, %n) {
// CHECK-NEXT:   } {mapping = [#gpu.block<y>, #gpu.block<x>]}
// CHECK-NEXT:   scf.forall (%e) in (4) {
// CHECK-NEXT:   } {mapping = [#gpu.warpgroup<z>]}
// CHECK-NEXT:   scf.forall (%f) in (4) {
// CHECK-NEXT:   } {mapping = [#gpu.warp<x>]}
// CHECK-NEXT:   scf.forall (%g) in (4) {
// CHECK-NEXT:   } {mapping = [#gpu.thread<linear_dim_9>]}
// CHECK-NEXT:   scf.forall (%h) in (4) {
// CHECK-NEXT:   } {mapping = [#gpu.lane<linear_dim_0>, #gpu.mask<18446744073709551615>]}
// CHECK-NEXT:   scf.forall (%k) in (4) {
// CHECK-NEXT:   } {mapping = [#gpu.memory_space<private>]}
func.func @forall_mappings(%n: index) {
  scf.forall (%p, %q) in (4, %n) {
  } {mapping = [#gpu.block<y>, #gpu.block<x>]}
  scf.forall (%e) in (4) {
  } {mapping = [#gpu.warpgroup<z>]}
  scf.forall (%f) in (4) {
  } {mapping = [#gpu.warp<x>]}
  scf.forall (%g) in (4) {
  } {mapping = [#gpu.thread<linear_dim_9>]}
  scf.forall (%h) in (4) {
  } {mapping = [#gpu.lane<linear_dim_0>, #gpu.mask<0xffffffffffffffff>]}
  scf.forall (%k) in (4) {
  } {mapping = [#gpu.memory_space<private>]}
  return
}

// CHECK-LABEL: func.func @branch_weights(
// CHECK-NEXT:   cf.cond_br %c weights([90, 10]), ^one(%a : i32), ^two {tag}
// CHECK-NEXT: ^one(%p: i32):
// CHECK-NEXT:   cf.br ^two
// CHECK-NEXT: ^two:
func.func @branch_weights(%c: i1, %a: i32) {
  cf.cond_br %c weights([90, 10]), ^one(%a : i32), ^two {tag}
^one(%p: i32):
  cf.br ^two
^two:
  return
}

// CHECK-LABEL: func.func @message_that_is_not_ascii(
// CHECK-NEXT:   cf.assert %c, "n \E2\89\A4 4"
func.func @message_that_is_not_ascii(%c: i1) {
  cf.assert %c, "n \E2\89\A4 4"
  return
}

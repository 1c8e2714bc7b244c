// What xDSL reads by itself prints the same with the extensions on and off.

// RUN: env PCF_XDSL_NO_EXTENSIONS=1 xdsl-opt %s > %t
// RUN: xdsl-opt %s | diff - %t

"memref.global"() <{sym_name = "table", sym_visibility = "private", type = memref<2xi32>, initial_value}> : () -> ()

func.func @control_flow(%c: i1, %a: i32, %n: index) {
  %sum = scf.for %i = %a to %a step %a iter_args(%last = %a) -> (i32) : i32 {
    scf.yield %i : i32
  } {tag}
  scf.for %j = %n to %n step %n {
    scf.if %c {
    } {tag}
  }
  %picked = scf.if %c -> (i32) {
    scf.yield %a : i32
  } else {
    scf.yield %sum : i32
  }
  %final = scf.while (%value = %a) : (i32) -> i32 {
    scf.condition(%c) %value : i32
  } do {
  ^bb0(%next: i32):
    scf.yield %next : i32
  } attributes {tag}
  %once = scf.execute_region -> (i32) {
    scf.yield %a : i32
  }
  %case = scf.index_switch %n {tag} -> i32
  case 2 {
    scf.yield %a : i32
  }
  default {
    scf.yield %once : i32
  }
  "scf.parallel"(%n, %n, %n) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
  ^bb0(%k: index):
    scf.reduce
  }) : (index, index, index) -> ()
  cf.assert %c, "holds" {tag}
  cf.cond_br %c, ^one(%a : i32), ^two {tag}
^one(%passed: i32):
  cf.br ^two
^two:
  return
}

func.func @arithmetic(%a: i32, %x: f32, %v: vector<4xf32>) {
  %0 = arith.cmpi slt, %a, %a : i32
  %1 = arith.cmpf olt, %x, %x fastmath<fast> : f32
  %2 = arith.select %0, %v, %v {tag} : vector<4xf32>
  %3 = arith.divsi %a, %a : i32
  %4 = arith.divui %a, %a {tag} : i32
  %5 = arith.shrsi %a, %a : i32
  %6 = arith.shrui %a, %a : i32
  %7 = arith.extf %v : vector<4xf32> to vector<4xf64>
  %8 = arith.truncf %x : f32 to f16
  %9 = arith.extsi %a : i32 to i64
  %10 = arith.extui %a : i32 to i64
  %11 = arith.trunci %a {tag} : i32 to i8
  %12 = arith.fptosi %x : f32 to i32
  %13 = arith.fptoui %x : f32 to i32
  %14 = arith.sitofp %a : i32 to f32
  %15 = arith.uitofp %a : i32 to f32
  %16 = arith.index_cast %a : i32 to index
  %17 = arith.constant dense<[1.5, 2.0]> : tensor<2xf32>
  %18 = arith.constant dense<"0x0000803F"> : tensor<1xf32>
  "vector.print"(%a) : (i32) -> ()
  return
}

func.func @memory(%n: index, %x: f32) {
  %m = memref.alloc(%n) {alignment = 64 : i64, tag} : memref<?xf32>
  %stack = memref.alloca() {alignment = 16 : i64} : memref<4xf32>
  %0 = memref.load %m[%n] {nontemporal = true, alignment = 4} : memref<?xf32>
  memref.store %x, %m[%n] {tag} : memref<?xf32>
  %1 = memref.dim %m, %n {tag} : memref<?xf32>
  %2 = memref.reinterpret_cast %m to offset: [0], sizes: [2], strides: [1] : memref<?xf32> to memref<2xf32>
  %3 = "memref.cast"(%m) : (memref<?xf32>) -> memref<*xf32>
  %4 = "memref.memory_space_cast"(%m) : (memref<?xf32>) -> memref<?xf32, 1>
  %5 = "memref.rank"(%m) : (memref<?xf32>) -> index
  %6 = "memref.extract_aligned_pointer_as_index"(%m) : (memref<?xf32>) -> index
  %7 = "memref.atomic_rmw"(%x, %m, %n) <{kind = 0}> : (f32, memref<?xf32>, index) -> f32
  "memref.copy"(%m, %m) : (memref<?xf32>, memref<?xf32>) -> ()
  return
}

func.func @affine(%n: index, %m: memref<4xf32>) {
  %0 = affine.apply affine_map<(d0)[s0] -> (d0 * 2 + s0)>(%n)[%n]
  %1 = affine.min affine_map<(d0) -> (d0, 4)>(%n)
  %2 = affine.load %m[1] : memref<4xf32>
  "affine.store"(%2, %m, %n) <{map = affine_map<(d0) -> (0)>}> : (f32, memref<4xf32>, index) -> ()
  %3 = affine.vector_load %m[0] : memref<4xf32>, vector<4xf32>
  affine.vector_store %3, %m[0] : memref<4xf32>, vector<4xf32>
  "affine.if"(%n) <{condition = affine_set<(d0) : (d0 >= 0)>}> ({
    affine.yield
  }, {}) : (index) -> ()
  return
}

func.func @structured(%t: tensor<4xf32>, %m: memref<4x4xf32>) {
  linalg.matmul {tag} ins(%m, %m : memref<4x4xf32>, memref<4x4xf32>) outs(%m : memref<4x4xf32>)
  %0 = linalg.generic {doc = "copy", library_call = "copy", indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>) attrs = {tag} {
  ^bb0(%in: f32, %out: f32):
    linalg.yield %in : f32
  } -> tensor<4xf32>
  return
}

func.func @gpu(%n: index) {
  "gpu.launch"(%n, %n, %n, %n, %n, %n) <{operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0>}> ({
  ^bb0(%bx: index, %by: index, %bz: index, %tx: index, %ty: index, %tz: index, %gx: index, %gy: index, %gz: index, %sx: index, %sy: index, %sz: index):
    %0 = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
    %1 = "gpu.block_id"() <{dimension = #gpu<dim y>}> : () -> index
    %2 = "gpu.block_dim"() <{dimension = #gpu<dim z>}> : () -> index
    %3 = "gpu.grid_dim"() <{dimension = #gpu<dim x>}> : () -> index
    %4 = "gpu.global_id"() <{dimension = #gpu<dim x>}> : () -> index
    %5 = "gpu.lane_id"() : () -> index
    %6 = "gpu.subgroup_id"() : () -> index
    %7 = "gpu.num_subgroups"() : () -> index
    %8 = "gpu.subgroup_size"() : () -> index
    "gpu.barrier"() : () -> ()
    "gpu.terminator"() : () -> ()
  }) : (index, index, index, index, index, index) -> ()
  return
}

"gpu.module"() <{sym_name = "kernels"}> ({
  "gpu.func"() <{function_type = (index) -> (), kernel}> ({
  ^bb0(%n: index):
    "gpu.return"() : () -> ()
  }) {sym_name = "kernel"} : () -> ()
}) : () -> ()

func.func @host(%n: index, %u: memref<*xf32>) {
  %0 = "gpu.alloc"() <{operandSegmentSizes = array<i32: 0, 0, 0>}> : () -> memref<4xf32>
  "gpu.memcpy"(%0, %0) {operandSegmentSizes = array<i32: 0, 1, 1>} : (memref<4xf32>, memref<4xf32>) -> ()
  "gpu.dealloc"(%0) {operandSegmentSizes = array<i32: 0, 1>} : (memref<4xf32>) -> ()
  "gpu.host_register"(%u) : (memref<*xf32>) -> ()
  "gpu.host_unregister"(%u) : (memref<*xf32>) -> ()
  "gpu.launch_func"(%n, %n, %n, %n, %n, %n, %n) <{kernel = @kernels::@kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1, 0>}> : (index, index, index, index, index, index, index) -> ()
  "gpu.wait"() : () -> ()
  return
}

func.func private @declared(i32) -> i32

func.func @calls(%a: i32 {llvm.noundef}) {
  %r = func.call @declared(%a) : (i32) -> i32
  func.return
}

func.func @tensors(%f: f32, %a: i32, %n: index, %m: memref<4xf32>, %shape: tensor<2xindex>) {
  %empty = tensor.empty() : tensor<4xf32>
  %square = tensor.reshape %empty(%shape) : (tensor<4xf32>, tensor<2xindex>) -> tensor<2x2xf32>
  %rows = tensor.expand_shape %empty [[0, 1]] output_shape [2, 2] : tensor<4xf32> into tensor<2x2xf32>
  %padded = tensor.pad %empty low[%n] high[1] {
  ^bb0(%i: index):
    tensor.yield %f : f32
  } : tensor<4xf32> to tensor<?xf32>
  %new = bufferization.alloc_tensor(%n) {memory_space = 1 : i64} : tensor<?xf32>
  %clone = bufferization.clone %m : memref<4xf32> to memref<4xf32>
  %held = bufferization.to_tensor %m restrict : memref<4xf32> to tensor<4xf32>
  %buffer = bufferization.to_buffer %held : tensor<4xf32> to memref<4xf32>
  bufferization.materialize_in_destination %held in writable %m : (tensor<4xf32>, memref<4xf32>) -> ()
  %sum, %carry = arith.addui_extended %a, %a : i32, i1
  "affine.parallel"() <{lowerBoundsMap = affine_map<() -> (0)>, lowerBoundsGroups = dense<1> : tensor<1xi32>, upperBoundsMap = affine_map<() -> (4)>, upperBoundsGroups = dense<1> : tensor<1xi32>, steps = [1], reductions = []}> ({
  ^bb0(%j: index):
    affine.yield
  }) : () -> ()
  return
}

func.func @linalg(%m: memref<1x1xf32>, %x: memref<1x1x1x1xf32>, %y: memref<1x1x1x1x1xf32>, %v: memref<1xf32>, %s: f32, %c: memref<1x1xi1>, %b: memref<1x1xi8>, %w: memref<1x1xi32>, %z: i32) {
  linalg.exp ins(%m : memref<1x1xf32>) outs(%m : memref<1x1xf32>)
  linalg.log ins(%m : memref<1x1xf32>) outs(%m : memref<1x1xf32>)
  linalg.sqrt ins(%m : memref<1x1xf32>) outs(%m : memref<1x1xf32>)
  linalg.copy ins(%m : memref<1x1xf32>) outs(%m : memref<1x1xf32>)
  linalg.add ins(%m, %m : memref<1x1xf32>, memref<1x1xf32>) outs(%m : memref<1x1xf32>)
  linalg.sub ins(%m, %m : memref<1x1xf32>, memref<1x1xf32>) outs(%m : memref<1x1xf32>)
  linalg.mul ins(%m, %m : memref<1x1xf32>, memref<1x1xf32>) outs(%m : memref<1x1xf32>)
  linalg.max ins(%m, %m : memref<1x1xf32>, memref<1x1xf32>) outs(%m : memref<1x1xf32>)
  linalg.min ins(%m, %m : memref<1x1xf32>, memref<1x1xf32>) outs(%m : memref<1x1xf32>)
  linalg.conv_2d_nchw_fchw {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%x, %x : memref<1x1x1x1xf32>, memref<1x1x1x1xf32>) outs(%x : memref<1x1x1x1xf32>)
  linalg.conv_2d_nhwgc_gfhwc {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%y, %y : memref<1x1x1x1x1xf32>, memref<1x1x1x1x1xf32>) outs(%y : memref<1x1x1x1x1xf32>)
  linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%x, %x : memref<1x1x1x1xf32>, memref<1x1x1x1xf32>) outs(%x : memref<1x1x1x1xf32>)
  linalg.conv_2d_ngchw_gfchw {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%y, %y : memref<1x1x1x1x1xf32>, memref<1x1x1x1x1xf32>) outs(%y : memref<1x1x1x1x1xf32>)
  linalg.conv_2d_ngchw_fgchw {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%y, %y : memref<1x1x1x1x1xf32>, memref<1x1x1x1x1xf32>) outs(%y : memref<1x1x1x1x1xf32>)
  linalg.conv_2d_nhwc_fhwc {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%x, %x : memref<1x1x1x1xf32>, memref<1x1x1x1xf32>) outs(%x : memref<1x1x1x1xf32>)
  linalg.select ins(%c, %m, %m : memref<1x1xi1>, memref<1x1xf32>, memref<1x1xf32>) outs(%m : memref<1x1xf32>)
  linalg.fill ins(%s : f32) outs(%m : memref<1x1xf32>)
  linalg.quantized_matmul ins(%b, %b, %z, %z : memref<1x1xi8>, memref<1x1xi8>, i32, i32) outs(%w : memref<1x1xi32>)
  linalg.transpose ins(%m : memref<1x1xf32>) outs(%m : memref<1x1xf32>) permutation = [1, 0]
  linalg.broadcast ins(%v : memref<1xf32>) outs(%m : memref<1x1xf32>) dimensions = [1]
  linalg.reduce ins(%m : memref<1x1xf32>) outs(%v : memref<1xf32>) dimensions = [1] (%in: f32, %init: f32) {
    linalg.yield %in : f32
  }
  func.return
}

func.func @vectors(%m: memref<4xf32>, %i: index, %x: f32) {
  %k = vector.create_mask %i : vector<4xi1>
  %0 = vector.load %m[%i] {nontemporal = true} : memref<4xf32>, vector<4xf32>
  vector.store %0, %m[%i] {tag} : memref<4xf32>, vector<4xf32>
  %1 = vector.maskedload %m[%i], %k, %0 : memref<4xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %m[%i], %k, %1 : memref<4xf32>, vector<4xi1>, vector<4xf32>
  %2 = vector.transfer_read %m[%i], %x, %k : memref<4xf32>, vector<4xf32>
  vector.transfer_write %2, %m[%i] {in_bounds = [true]} : vector<4xf32>, memref<4xf32>
  %3 = "gpu.all_reduce"(%x) <{op = #gpu<all_reduce_op max>}> ({}) : (f32) -> f32
  %4 = "gpu.all_reduce"(%x) ({
  ^bb0(%a: f32, %b: f32):
    "gpu.yield"(%a) : (f32) -> ()
  }) : (f32) -> f32
  return
}

func.func @transfers(%n: index, %slow: memref<f32>, %fast: memref<f32, 1>, %tag: memref<i32>) {
  "memref.dma_start"(%slow, %fast, %n, %tag) {operandSegmentSizes = array<i32: 1, 0, 1, 0, 1, 1, 0>} : (memref<f32>, memref<f32, 1>, index, memref<i32>) -> ()
  return
}

// RUN: xdsl-opt %s | filecheck %s

// CHECK-LABEL: func.func @ids(
// CHECK-NEXT:   %thread = gpu.thread_id x
// CHECK-NEXT:   %block = gpu.block_id y upper_bound 8 {tag}
// CHECK-NEXT:   %threads = gpu.block_dim z
// CHECK-NEXT:   %blocks = gpu.grid_dim x
// CHECK-NEXT:   %global = gpu.global_id y
// CHECK-NEXT:   %lane = "gpu.lane_id"() : () -> index
// CHECK-NEXT:   %bounded = gpu.lane_id upper_bound 64
// CHECK-NEXT:   %subgroup = "gpu.subgroup_id"() : () -> index
// CHECK-NEXT:   %subgroups = gpu.num_subgroups upper_bound 4 : index
// CHECK-NEXT:   %lanes = gpu.subgroup_size upper_bound 64 : index
// CHECK-NEXT:   "gpu.barrier"() : () -> ()
func.func @ids() {
  %thread = gpu.thread_id x
  %block = gpu.block_id y upper_bound 8 {tag}
  %threads = gpu.block_dim z
  %blocks = gpu.grid_dim x
  %global = gpu.global_id y
  %lane = gpu.lane_id
  %bounded = gpu.lane_id upper_bound 64
  %subgroup = gpu.subgroup_id : index
  %subgroups = gpu.num_subgroups upper_bound 4 : index
  %lanes = gpu.subgroup_size upper_bound 64 : index
  gpu.barrier
  return
}

// CHECK-LABEL: func.func @launch(
// CHECK-NEXT:   gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %i, %gz = %j) threads(%tx, %ty, %tz) in (%sx = %j, %sy = %n, %sz = %i) {
// CHECK-NEXT:     %sum = arith.addi %gx, %tz : index
// CHECK-NEXT:     "gpu.terminator"() : () -> ()
// CHECK-NEXT:   }
func.func @launch(%n: index, %i: index, %j: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %i, %gz = %j) threads(%tx, %ty, %tz) in (%sx = %j, %sy = %n, %sz = %i) {
    %sum = arith.addi %gx, %tz : index
    gpu.terminator
  }
  return
}

// CHECK-LABEL: func.func @launch_with_every_clause(
// CHECK-NEXT:   %ready = builtin.unrealized_conversion_cast to !gpu.async.token
// CHECK-NEXT:   %done = gpu.launch async [%ready] clusters(%cx, %cy, %cz) in (%nx = %i, %ny = %i, %nz = %j) blocks(%bx, %by, %bz) in (%gx = %n, %gy = %i, %gz = %j) threads(%tx, %ty, %tz) in (%sx = %j, %sy = %n, %sz = %i) dynamic_shared_memory_size %a module(@kernels) function(@kernel) workgroup(%shared: memref<4xf32, #gpu.address_space<workgroup>>) private(%own: memref<1xf32, #gpu.address_space<private>>) {
// CHECK-NEXT:     %sum = arith.addi %cy, %nz : index
// CHECK-NEXT:     "gpu.terminator"() : () -> ()
// CHECK-NEXT:   } {tag}
func.func @launch_with_every_clause(%n: index, %i: index, %j: index, %a: i32) {
  %ready = builtin.unrealized_conversion_cast to !gpu.async.token
  %done = gpu.launch async [%ready] clusters(%cx, %cy, %cz) in (%nx = %i, %ny = %i, %nz = %j) blocks(%bx, %by, %bz) in (%gx = %n, %gy = %i, %gz = %j) threads(%tx, %ty, %tz) in (%sx = %j, %sy = %n, %sz = %i) dynamic_shared_memory_size %a module(@kernels) function(@kernel) workgroup(%shared: memref<4xf32, #gpu.address_space<workgroup>>) private(%own: memref<1xf32, #gpu.address_space<private>>) {
    %sum = arith.addi %cy, %nz : index
    gpu.terminator
  } {tag}
  return
}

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

// CHECK-LABEL: func.func @device_memory(
// CHECK:        "gpu.memcpy"(%allocated, %device, %host) {tag} : (!gpu.async.token, memref<?xf32, 1 : i64>, memref<?xf32>) -> !gpu.async.token
// CHECK-NEXT:   "gpu.wait"(%copied) : (!gpu.async.token) -> ()
// CHECK-NEXT:   "gpu.dealloc"(%device) {tag} : (memref<?xf32, 1 : i64>) -> ()
func.func @device_memory(%n: index, %host: memref<?xf32>, %any: memref<*xf32>) {
  gpu.host_register %any : memref<*xf32>
  %shared = gpu.alloc host_shared () : memref<4xf32>
  %start = gpu.wait async
  %device, %allocated = gpu.alloc async [%start] (%n) : memref<?xf32, 1>
  %copied = gpu.memcpy async [%allocated] %device, %host : memref<?xf32, 1>, memref<?xf32> {tag}
  gpu.wait [%copied]
  gpu.dealloc %device {tag} : memref<?xf32, 1>
  gpu.host_unregister %any : memref<*xf32>
  return
}

// CHECK-LABEL: builtin.module @outlined
// CHECK:        gpu.func @fill(%x: f32 {llvm.noundef}) workgroup(%tile: memref<4xf32, 3 : i64>) private(%own: memref<f32, 5 : i64>) kernel attributes {known_block_size = array<i32: 4, 1, 1>} {
// CHECK:        gpu.func @same(%y: f32) -> (f32) {
// CHECK:        "gpu.launch_func"(%n, %i, %n, %i, %i, %n, %x) <{kernel = @kernels::@fill, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1, 0>}>
builtin.module @outlined attributes {gpu.container_module} {
  gpu.module @kernels attributes {tag} {
    gpu.func @fill(%x: f32 {llvm.noundef}) workgroup(%tile: memref<4xf32, 3>) private(%own: memref<f32, 5>) kernel attributes {known_block_size = array<i32: 4, 1, 1>} {
      memref.store %x, %own[] : memref<f32, 5>
      gpu.return
    }
    gpu.func @same(%y: f32) -> f32 {
      gpu.return %y : f32
    }
  }
  func.func @start(%n: index, %i: index, %l: i64, %bytes: i32, %x: f32) {
    gpu.launch_func @kernels::@fill blocks in (%n, %i, %n) threads in (%i, %i, %n) args(%x : f32)
    %ready = gpu.wait async
    %done = gpu.launch_func async [%ready] @kernels::@fill clusters in (%l, %l, %l) blocks in (%l, %l, %l) threads in (%l, %l, %l) : i64 dynamic_shared_memory_size %bytes args(%x : f32) {tag}
    return
  }
}

// CHECK-LABEL: func.func @between_lanes(
// CHECK-NEXT:   gpu.shuffle xor %x, %n, %n : f32
// CHECK-NEXT:   gpu.rotate %x, 1, 16 : f32
// CHECK-NEXT:   gpu.subgroup_broadcast %x, specific_lane %n : f32
// CHECK-NEXT:   gpu.subgroup_broadcast %x, first_active_lane : f32
// CHECK-NEXT:   gpu.subgroup_reduce add %x : (f32) -> f32
// CHECK-NEXT:   gpu.subgroup_reduce maxsi %v uniform cluster(size = 4, stride = 2) : (vector<2xi32>) -> vector<2xi32>
// CHECK-NEXT:   gpu.all_reduce add %x uniform {
// CHECK:        gpu.all_reduce minnumf %x {
func.func @between_lanes(%x: f32, %n: i32, %v: vector<2xi32>) {
  %0:2 = gpu.shuffle xor %x, %n, %n : f32
  %1:2 = gpu.rotate %x, 1, 16 : f32
  %2 = gpu.subgroup_broadcast %x, specific_lane %n : f32
  %3 = gpu.subgroup_broadcast %x, first_active_lane : f32
  %4 = gpu.subgroup_reduce add %x : (f32) -> f32
  %5 = gpu.subgroup_reduce maxsi %v uniform cluster(size = 4, stride = 2) : (vector<2xi32>) -> vector<2xi32>
  %6 = gpu.all_reduce add %x uniform {} : (f32) -> f32
  %7 = gpu.all_reduce minnumf %x {} : (f32) -> f32
  %8 = gpu.all_reduce %x {
  ^bb0(%a: f32, %b: f32):
    gpu.yield %a : f32
  } : (f32) -> f32
  return
}

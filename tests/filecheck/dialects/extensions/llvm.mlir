// RUN: xdsl-opt %s | xdsl-opt | filecheck %s
// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | filecheck %s
// RUN: xdsl-opt %s -t pcf-llvm | filecheck %s --check-prefix=IR

llvm.func @memory(%p: !llvm.ptr, %i: i32, %lanes: vector<4xi32>, %mask: vector<4xi1>) {
  // CHECK: llvm.getelementptr inbounds|nuw %p[%i, 1] : (!llvm.ptr, i32) -> !llvm.ptr, vector<2xi32>
  // IR: getelementptr inbounds nuw <2 x i32>, ptr {{.*}}, i32 1
  %lane = llvm.getelementptr inbounds|nuw %p[%i, 1] : (!llvm.ptr, i32) -> !llvm.ptr, vector<2xi32>
  // CHECK: llvm.getelementptr nusw %p[%lanes]
  // IR: getelementptr nusw i32, ptr {{.*}}, <4 x i32>
  %each = llvm.getelementptr nusw %p[%lanes] : (!llvm.ptr, vector<4xi32>) -> vector<4x!llvm.ptr>, i32
  // CHECK: llvm.load volatile %p atomic syncscope("singlethread") acquire {alignment = 4 : i64, nontemporal}
  // IR: load atomic volatile i32, ptr {{.*}} syncscope("singlethread") acquire, align 4, !nontemporal
  %v = llvm.load volatile %p atomic syncscope("singlethread") acquire {alignment = 4 : i64, nontemporal} : !llvm.ptr -> i32
  // CHECK: llvm.store %i, %p atomic release
  // IR: store atomic i32 {{.*}} release, align 4
  llvm.store %i, %p atomic release {alignment = 4 : i64} : i32, !llvm.ptr
  // CHECK: llvm.store volatile %i, %p : i32, !llvm.ptr
  // IR: store volatile i32
  llvm.store volatile %i, %p : i32, !llvm.ptr
  // CHECK: llvm.atomicrmw _xor %p, %i monotonic : !llvm.ptr, i32
  // IR: atomicrmw xor ptr {{.*}} monotonic
  %old = llvm.atomicrmw _xor %p, %i monotonic : !llvm.ptr, i32
  // CHECK: llvm.cmpxchg weak %p, %i, %v acq_rel monotonic : !llvm.ptr, i32
  // IR: cmpxchg weak ptr {{.*}} acq_rel monotonic
  %pair = llvm.cmpxchg weak %p, %i, %v acq_rel monotonic : !llvm.ptr, i32
  // CHECK: llvm.fence seq_cst
  // IR: fence seq_cst
  llvm.fence seq_cst
  // CHECK: llvm.intr.masked.gather %each, %mask {alignment = 4 : i32}
  // IR: llvm.masked.gather"(<4 x ptr> align 4 {{.*}}, <4 x i32> poison)
  %read = llvm.intr.masked.gather %each, %mask {alignment = 4 : i32} : (vector<4x!llvm.ptr>, vector<4xi1>) -> vector<4xi32>
  // CHECK: llvm.intr.masked.store %read, %p, %mask {alignment = 4 : i32} : vector<4xi32>, vector<4xi1> into !llvm.ptr
  // IR: llvm.masked.store"(<4 x i32> {{.*}}, ptr align 4
  llvm.intr.masked.store %read, %p, %mask {alignment = 4 : i32} : vector<4xi32>, vector<4xi1> into !llvm.ptr
  // CHECK: "llvm.intr.memmove"(%p, %lane, %i) <{isVolatile = true}>
  // IR: llvm.memmove"({{.*}}, i1 1)
  "llvm.intr.memmove"(%p, %lane, %i) <{isVolatile = true}> : (!llvm.ptr, !llvm.ptr, i32) -> ()
  llvm.return
}

llvm.func @values(%q: !llvm.ptr, %k: i32, %w: vector<2xf32>) {
  // CHECK: llvm.fcmp "olt" %w, %w {fastmathFlags = #llvm.fastmath<nnan>} : vector<2xf32>
  // IR: fcmp nnan olt <2 x float>
  %less = llvm.fcmp "olt" %w, %w {fastmathFlags = #llvm.fastmath<nnan>} : vector<2xf32>
  // CHECK: llvm.mlir.zero : vector<2xf32>
  %zero = llvm.mlir.zero : vector<2xf32>
  // CHECK: llvm.select %less, %w, %zero : vector<2xi1>, vector<2xf32>
  // IR: select <2 x i1> {{.*}}, <2 x float> zeroinitializer
  %chosen = llvm.select %less, %w, %zero : vector<2xi1>, vector<2xf32>
  // CHECK: llvm.icmp "ult" %q, %q : !llvm.ptr
  // IR: icmp ult ptr
  %below = llvm.icmp "ult" %q, %q : !llvm.ptr
  // CHECK: llvm.extractelement %w[%k : i32] : vector<2xf32>
  // IR: extractelement <2 x float>
  %x = llvm.extractelement %w[%k : i32] : vector<2xf32>
  // IR: shufflevector {{.*}} <i32 3, i32 poison>
  %mixed = llvm.shufflevector %w, %w [3, -1] : vector<2xf32>
  // CHECK: llvm.uitofp nneg %k : i32 to bf16
  // IR: uitofp nneg i32 {{.*}} to bfloat
  %real = llvm.uitofp nneg %k : i32 to bf16
  // CHECK: llvm.trunc %k overflow<nsw> : i32 to i8
  // IR: trunc nsw i32
  %short = "llvm.trunc"(%k) <{overflowFlags = 1 : i32}> : (i32) -> i8
  // CHECK: llvm.mlir.poison : i32
  %bad = llvm.mlir.poison : i32
  // CHECK: llvm.freeze %bad : i32
  // IR: freeze i32 poison
  %any = llvm.freeze %bad : i32
  // CHECK: llvm.intr.powi(%x, %k) {fastmathFlags = #llvm.fastmath<afn>} : (f32, i32) -> f32
  // IR: call afn float @"llvm.powi"
  %power = llvm.intr.powi(%x, %k) {fastmathFlags = #llvm.fastmath<afn>} : (f32, i32) -> f32
  llvm.return
}

llvm.func @branches(%c: i1, %j: i8) {
  // CHECK: llvm.cond_br %c weights([1, 2]), ^head(%j : i8), ^exit
  // IR: br i1 {{.*}}, !prof !{!"branch_weights", i32 1, i32 2}
  llvm.cond_br %c weights([1, 2]), ^head(%j : i8), ^exit
^head(%n: i8):
  // CHECK: llvm.switch %n : i8, ^exit [
  // CHECK-NEXT: -1: ^head(%j : i8),
  // CHECK-NEXT: 2: ^latch
  // CHECK-NEXT: ] {branch_weights = array<i32: 1, 2, 3>}
  // IR: switch i8 {{.*}} [i8 -1, label %"head" i8 2, label %"latch"], !prof
  llvm.switch %n : i8, ^exit [-1: ^head(%j : i8), 2: ^latch] {branch_weights = array<i32: 1, 2, 3>}
^latch:
  // CHECK: llvm.br ^head(%n : i8) {loop_annotation = #llvm.loop_annotation<vectorize = <disable = true>, unroll = <count = 2 : i32>>}
  // IR: !0 = distinct !{!0, !{!"llvm.loop.vectorize.enable", i1 0}, !{!"llvm.loop.unroll.count", i32 2}}
  llvm.br ^head(%n : i8) {loop_annotation = #llvm.loop_annotation<vectorize = <disable = true>, unroll = #llvm.loop_unroll<count = 2 : i32>>}
^exit:
  llvm.return
}

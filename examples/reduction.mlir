// The sum of an array, through shared scratch and a barrier.
//
// Each of four threads adds up every fourth element and leaves that in its slot. After the
// barrier, thread 0 adds up the slots. Delete the barrier, and `-t pcf-run` reports the race.
//
//   xdsl-opt -t pcf-run examples/reduction.mlir

#team = #pcf_ext.threads<4>
!slots = !pcf.sref<4xi64, #team>
!view = memref<4xi64, strided<[?], offset: ?>>

func.func @sum(%x: memref<?xi64>) -> i64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %n = memref.dim %x, %c0 : memref<?xi64>
  %total = memref.alloca() : memref<i64>

  // The initializer runs once, so all threads get the same scratch.
  pcf.generic scope(#team) initialize {
    %scratch = pcf.alloc() : !slots
    pcf.yield %scratch : !slots
  } -> (%shared: !slots)
    execute[%id: index, %count: index] {
    %slots = pcf.get_memref %shared[0] [4] [1] : !slots to !view
    %mine = scf.for %i = %id to %n step %count iter_args(%sum = %zero) -> (i64) {
      %item = memref.load %x[%i] : memref<?xi64>
      %next = arith.addi %sum, %item : i64
      scf.yield %next : i64
    }
    memref.store %mine, %slots[%id] : !view

    pcf_ext.barrier scope(#team)

    // All threads but the first are done.
    %is_other = arith.cmpi ne, %id, %c0 : index
    pcf.br.cond_return %is_other ^combine
  ^combine:
    %all = scf.for %slot = %c0 to %count step %c1 iter_args(%sum = %zero) -> (i64) {
      %part = memref.load %slots[%slot] : !view
      %next = arith.addi %sum, %part : i64
      scf.yield %next : i64
    }
    memref.store %all, %total[] : memref<i64>
    pcf.return
  }
  %result = memref.load %total[] : memref<i64>
  return %result : i64
}

// Returns 0 + 1 + ... + 99 = 4950.
func.func @main() -> i64 {
  %n = arith.constant 100 : index
  %x = memref.alloca(%n) : memref<?xi64>
  pcf.loop scope(#team) count(%n)
    execute[%i: index] {
    %value = arith.index_cast %i : index to i64
    memref.store %value, %x[%i] : memref<?xi64>
    pcf.return
  }
  %sum = func.call @sum(%x) : (memref<?xi64>) -> i64
  return %sum : i64
}

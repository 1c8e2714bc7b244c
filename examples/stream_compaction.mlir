// Stream compaction: copy the items above a threshold to the front of `kept`, in order, and
// return how many there are. An exclusive prefix sum of the flags gives each item its place.
//
//   xdsl-opt examples/stream_compaction.mlir -t pcf-run

func.func @compact(%items: memref<?xf32>, %threshold: f32, %kept: memref<?xf32>) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %items, %c0 : memref<?xf32>
  %count = pcf_ext.scan exclusive scope(#pcf_ext.threads) count(%n) start(%c0) identity(%c0) : index
  input(%i: index) {
    %item = memref.load %items[%i] : memref<?xf32>
    %keep = arith.cmpf ogt, %item, %threshold : f32
    %flag = arith.select %keep, %c1, %c0 : index
    pcf_ext.yield %flag : index
  } combiner(%earlier: index, %later: index) {
    %sum = arith.addi %earlier, %later : index
    pcf_ext.yield %sum : index
  } scan(%i: index, %place: index) {
    %item = memref.load %items[%i] : memref<?xf32>
    %keep = arith.cmpf ogt, %item, %threshold : f32
    scf.if %keep {
      memref.store %item, %kept[%place] : memref<?xf32>
    }
    pcf_ext.yield
  }
  func.return %count : index
}

// Of the remainders of 0 to 99 by 7, 28 are above 4.
func.func @main() -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %n = arith.constant 100 : index
  %threshold = arith.constant 4.0 : f32
  %items = memref.alloc(%n) : memref<?xf32>
  %kept = memref.alloc(%n) : memref<?xf32>
  scf.for %i = %c0 to %n step %c1 {
    %remainder = arith.remui %i, %c7 : index
    %integer = arith.index_cast %remainder : index to i32
    %item = arith.sitofp %integer : i32 to f32
    memref.store %item, %items[%i] : memref<?xf32>
  }
  %count = func.call @compact(%items, %threshold, %kept)
      : (memref<?xf32>, f32, memref<?xf32>) -> index
  memref.dealloc %items : memref<?xf32>
  memref.dealloc %kept : memref<?xf32>
  func.return %count : index
}

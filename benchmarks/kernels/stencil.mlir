// Each inner point of out is the mean of that point of in and its four neighbours.
func.func @stencil(%in: memref<?x?xf32>, %out: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %fifth = arith.constant 0.2 : f32
  %height = memref.dim %in, %c0 : memref<?x?xf32>
  %width = memref.dim %in, %c1 : memref<?x?xf32>
  %rows = arith.subi %height, %c2 : index
  %columns = arith.subi %width, %c2 : index
  pcf.loop scope(#pcf_ext.threads) count(%columns, %rows) execute[%left: index, %up: index] {
    %x = arith.addi %left, %c1 : index
    %y = arith.addi %up, %c1 : index
    %right = arith.addi %left, %c2 : index
    %down = arith.addi %up, %c2 : index
    %here = memref.load %in[%y, %x] : memref<?x?xf32>
    %north = memref.load %in[%up, %x] : memref<?x?xf32>
    %south = memref.load %in[%down, %x] : memref<?x?xf32>
    %west = memref.load %in[%y, %left] : memref<?x?xf32>
    %east = memref.load %in[%y, %right] : memref<?x?xf32>
    %s1 = arith.addf %here, %north : f32
    %s2 = arith.addf %s1, %south : f32
    %s3 = arith.addf %s2, %west : f32
    %s4 = arith.addf %s3, %east : f32
    %mean = arith.mulf %s4, %fifth : f32
    memref.store %mean, %out[%y, %x] : memref<?x?xf32>
    pcf.return
  }
  return
}

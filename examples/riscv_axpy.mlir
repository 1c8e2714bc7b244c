// y = a * x + y, in the ops that xDSL's RISC-V back end takes. docs/guides/risc-v.md compiles it.
func.func public @axpy(%a: i32, %x: memref<8xi32>, %y: memref<8xi32>) {
  %n = arith.constant 8 : index
  pcf.loop scope(#pcf.sequential) count(%n) execute[%i: index] {
    %xi = memref.load %x[%i] : memref<8xi32>
    %yi = memref.load %y[%i] : memref<8xi32>
    %scaled = arith.muli %a, %xi : i32
    %sum = arith.addi %scaled, %yi : i32
    memref.store %sum, %y[%i] : memref<8xi32>
    pcf.return
  }
  return
}

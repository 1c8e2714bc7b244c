// y = a * x + y, in the ops that xDSL's RISC-V back end takes. docs/guides/risc-v.md compiles it.
func.func public @saxpy(%a: f32, %x: memref<8xf32>, %y: memref<8xf32>) {
  %n = arith.constant 8 : index
  pcf.loop scope(#pcf.sequential) count(%n) execute[%i: index] {
    %xi = memref.load %x[%i] : memref<8xf32>
    %yi = memref.load %y[%i] : memref<8xf32>
    %scaled = arith.mulf %a, %xi : f32
    %sum = arith.addf %scaled, %yi : f32
    memref.store %sum, %y[%i] : memref<8xf32>
    pcf.return
  }
  return
}

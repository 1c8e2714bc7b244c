// The number of steps, up to limit, that each point of [-2, 1) x [-1.5, 1.5) takes to escape.
// Rows differ in cost, so they are dealt out in turn.
func.func @mandelbrot(%limit: i32, %out: memref<?x?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %none = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %zero = arith.constant 0.0 : f64
  %four = arith.constant 4.0 : f64
  %span = arith.constant 3.0 : f64
  %left = arith.constant -2.0 : f64
  %top = arith.constant -1.5 : f64
  %n = memref.dim %out, %c0 : memref<?x?xi32>
  %size = func.call @real(%n) : (index) -> f64
  %pitch = arith.divf %span, %size : f64
  pcf.loop scope(#pcf_ext.threads<cyclic>) count(%n) execute[%y: index] {
    %row = func.call @real(%y) : (index) -> f64
    %dy = arith.mulf %row, %pitch : f64
    %ci = arith.addf %top, %dy : f64
    scf.for %x = %c0 to %n step %c1 {
      %column = func.call @real(%x) : (index) -> f64
      %dx = arith.mulf %column, %pitch : f64
      %cr = arith.addf %left, %dx : f64
      %end:5 = scf.while (%k = %none, %r = %zero, %i = %zero) : (i32, f64, f64) -> (i32, f64, f64, f64, f64) {
        %rr = arith.mulf %r, %r fastmath<contract> : f64
        %ii = arith.mulf %i, %i fastmath<contract> : f64
        %norm = arith.addf %rr, %ii fastmath<contract> : f64
        %inside = arith.cmpf ole, %norm, %four : f64
        %early = arith.cmpi slt, %k, %limit : i32
        %go = arith.andi %early, %inside : i1
        scf.condition(%go) %k, %r, %i, %rr, %ii : i32, f64, f64, f64, f64
      } do {
      ^bb0(%k: i32, %r: f64, %i: f64, %rr: f64, %ii: f64):
        %difference = arith.subf %rr, %ii fastmath<contract> : f64
        %next_r = arith.addf %difference, %cr fastmath<contract> : f64
        %twice = arith.addf %r, %r : f64
        %cross = arith.mulf %twice, %i fastmath<contract> : f64
        %next_i = arith.addf %cross, %ci fastmath<contract> : f64
        %next_k = arith.addi %k, %one : i32
        scf.yield %next_k, %next_r, %next_i : i32, f64, f64
      }
      memref.store %end#0, %out[%y, %x] : memref<?x?xi32>
    }
    pcf.return
  }
  return
}

func.func private @real(%n: index) -> f64 {
  %integer = arith.index_cast %n : index to i64
  %real = arith.sitofp %integer : i64 to f64
  return %real : f64
}

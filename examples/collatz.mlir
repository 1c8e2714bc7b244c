// The number of Collatz steps from 27 down to 1, which is 111: an scf.if inside an scf.while.
//   xdsl-opt examples/collatz.mlir -p lower-scf-to-cf,verify-cfg
func.func @main() -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %three = arith.constant 3 : i64
  %start = arith.constant 27 : i64
  %last, %total = scf.while (%n = %start, %steps = %zero) : (i64, i64) -> (i64, i64) {
    %more = arith.cmpi ne, %n, %one : i64
    scf.condition(%more) %n, %steps : i64, i64
  } do {
  ^bb0(%value: i64, %so_far: i64):
    %odd = arith.trunci %value : i64 to i1
    %next = scf.if %odd -> (i64) {
      %tripled = arith.muli %value, %three : i64
      %up = arith.addi %tripled, %one : i64
      scf.yield %up : i64
    } else {
      %down = arith.shrui %value, %one : i64
      scf.yield %down : i64
    }
    %counted = arith.addi %so_far, %one : i64
    scf.yield %next, %counted : i64, i64
  }
  return %total : i64
}

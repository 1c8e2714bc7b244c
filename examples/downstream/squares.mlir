// The cores put the squares of 0 to 7 in the scratchpad, wait, and add them up: 140.
// Without `sync true`, the interpreter reports a race.
//
//   pip install ./examples/downstream
//   xdsl-opt examples/downstream/squares.mlir -t pcf-run
//   xdsl-opt examples/downstream/squares.mlir -p lower-pcf
//   xdsl-opt examples/downstream/squares.mlir -p lower-pcf -t 'pcf-run{workers=3}'

!scratchpad = !pcf.sref<8xi64, #toychip.cores>

func.func @main() -> i64 {
  %n = arith.constant 8 : index
  %squares = pcf.alloc() : !scratchpad
  pcf.loop sync true scope(#toychip.cores) count(%n)
    execute[%i: index] {
    %whole = arith.index_cast %i : index to i64
    %square = arith.muli %whole, %whole : i64
    %cell = vector.broadcast %square : i64 to vector<1xi64>
    pcf.write_slice %cell into %squares[%i] [1] [1] : vector<1xi64> into !scratchpad
    pcf.return
  }
  %all = pcf.read_slice %squares[0] [8] [1] : !scratchpad to vector<8xi64>
  %sum = vector.reduction <add>, %all : vector<8xi64> into i64
  return %sum : i64
}

; LLVM calls these two to round to bf16, and only recent C runtimes have them.
define bfloat @round_to_bf16(float %value) {
  %bits = bitcast float %value to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %half = add i32 %odd, 32767
  %sum = add i32 %bits, %half
  %rounded = lshr i32 %sum, 16
  %quiet = or i32 %high, 64
  %nan = fcmp uno float %value, 0.0
  %chosen = select i1 %nan, i32 %quiet, i32 %rounded
  %short = trunc i32 %chosen to i16
  %result = bitcast i16 %short to bfloat
  ret bfloat %result
}

; Rounding to the odd float first keeps the second rounding from meeting a false tie.
define bfloat @round_double_to_bf16(double %value) {
  %nearest = fptrunc double %value to float
  %back = fpext float %nearest to double
  %back.bits = bitcast double %back to i64
  %value.bits = bitcast double %value to i64
  %inexact = fcmp one double %back, %value
  %larger = icmp ugt i64 %back.bits, %value.bits
  %overshot = and i1 %inexact, %larger
  %down = zext i1 %overshot to i32
  %sticky = zext i1 %inexact to i32
  %bits = bitcast float %nearest to i32
  %truncated = sub i32 %bits, %down
  %odd.bits = or i32 %truncated, %sticky
  %odd = bitcast i32 %odd.bits to float
  %result = call bfloat @round_to_bf16(float %odd)
  ret bfloat %result
}

// RUN: xdsl-opt %s -p lower-util-globals | filecheck %s
// RUN: xdsl-opt %s -p lower-util-globals -t pcf-run | filecheck %s --check-prefix RESULT

util.global private @answer : i32
util.initializer {
  %value = arith.constant 42 : i32
  util.global.store %value, @answer : i32
  util.return
}
util.func @main() -> i32 {
  %value = util.global.load @answer : i32
  util.return %value : i32
}

// CHECK-NOT:  util.global
// CHECK:      util.func @main
// CHECK-NEXT:   util.call @initialize_
// CHECK-NEXT:   memref.get_global @answer
// CHECK-NEXT:   memref.load

// RESULT: 42

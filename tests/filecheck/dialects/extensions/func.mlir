// RUN: xdsl-opt %s | xdsl-opt | filecheck %s

// CHECK: sym_name = "argument_attributes"{{.*}} arg_attrs = [{}, {llvm.signext}]
// CHECK-NEXT: }) {tag} : () -> ()
func.func private @argument_attributes(() -> i32, i8 {llvm.signext} loc("a.c":1:2)) attributes {tag}

// CHECK: sym_name = "result_attributes"{{.*}} res_attrs = [{llvm.zeroext}]
func.func private @result_attributes(i8) -> (i8 {llvm.zeroext})

// CHECK: func.func private @plain(i8) -> i8
func.func private @plain(i8) -> i8

// CHECK: func.func @kept_apart() attributes {no_inline} {
// CHECK-NEXT: func.call @kept_apart() {no_inline} : () -> ()
"func.func"() <{sym_name = "kept_apart", function_type = () -> (), no_inline}> ({
  "func.call"() <{callee = @kept_apart, no_inline}> : () -> ()
  func.return
}) : () -> ()

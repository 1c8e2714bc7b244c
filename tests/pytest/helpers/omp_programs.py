"""OpenMP scan loops, from a few parts."""

PLUS = """
omp.declare_reduction @plus : i64 init {
^bb0(%unused: i64):
  %zero = arith.constant 0 : i64
  omp.yield(%zero : i64)
} combiner {
^bb0(%l: i64, %r: i64):
  %sum = arith.addi %l, %r : i64
  omp.yield(%sum : i64)
}
"""

ADD_ITEM = """
  %old = memref.load %x[] : memref<i64>
  %new = arith.addi %old, %item : i64
  memref.store %new, %x[] : memref<i64>
"""
INPUT = "%item = memref.load %items[%i] : memref<?xi64>" + ADD_ITEM
OUTPUT = """
  %prefix = memref.load %x[] : memref<i64>
  memref.store %prefix, %out[%i] : memref<?xi64>
"""
INCLUSIVE = "\n omp.scan inclusive(%x : memref<i64>)\n"
EXCLUSIVE = "\n omp.scan exclusive(%x : memref<i64>)\n"
REDUCTION = "reduction(mod: inscan, @plus %total -> %x : memref<i64>)"
ARGUMENTS = "%n: index, %items: memref<?xi64>, %out: memref<?xi64>, %total: memref<i64>"


def scan_loop(
    body=INPUT + INCLUSIVE + OUTPUT,
    *,
    header="(%i) : index = (%c0) to (%n) step (%c1)",
    wrapper=f"omp.wsloop {REDUCTION} {{ NEST }}",
    around="omp.parallel { LOOP\n omp.terminator }",
    arguments=ARGUMENTS,
    before=PLUS,
):
    """By default `@scan(n, items, out, total)` is an inclusive prefix sum."""
    nest = f"omp.loop_nest {header} {{\n {body}\n omp.yield }}"
    return f"""{before}
    func.func @scan({arguments}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      {around.replace("LOOP", wrapper.replace("NEST", nest))}
      func.return
    }}"""

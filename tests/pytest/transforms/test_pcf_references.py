"""convert-sref-to-memref, and the buffers that lower-pcf frees."""

import pytest
from pcf_programs import (
    assert_gives,
    assert_gives_in_mlir,
    assert_refused,
    count,
    lowered,
    program,
)

REF = """!ref = !pcf.sref<4xi64, #pcf.sequential>
!low = memref<4xi64, strided<[1]>>
!odd = memref<4xi64, strided<[2], offset: 1>>
func.func private @mark(%ref: !ref, %at: index, %digit: i64) {
  %cell = vector.broadcast %digit : i64 to vector<1xi64>
  pcf.write_slice %cell into %ref[%at] [1] [1] : vector<1xi64> into !ref
  return
}
func.func private @second(%a: !ref, %b: !ref) -> !ref {
  return %b : !ref
}
"""


def mark(ref, at):
    return f"func.call @mark({ref}, {at}, %one) : (!ref, index, i64) -> ()"


def with_two_layouts(body):
    """%low is digits 0 to 3, and %odd is digits 1, 3, 5 and 7."""
    return program(
        f"""
    %true = arith.constant true
    %false = arith.constant false
    %first = memref.subview %out[0] [4] [1] : memref<8xi64> to !low
    %other = memref.subview %out[1] [4] [2] : memref<8xi64> to !odd
    %r:2 = pcf.generic scope(#pcf.sequential) execute(%low = %first, %odd = %other)[]
      : (!ref, !ref) -> (!low, !odd) {{
      {body}
      pcf.return
    }}""",
        REF,
    )


FLOWS = {
    "select": (f"%x = arith.select %false, %low, %odd : !ref\n{mark('%x', '%c2')}", "00000100"),
    "if": (
        f"""%x = scf.if %true -> (!ref) {{ scf.yield %low : !ref }} else {{ scf.yield %odd : !ref }}
        {mark("%x", "%c2")}""",
        "00100000",
    ),
    "for": (
        f"""%x:2 = scf.for %i = %c0 to %c3 step %c1
          iter_args(%a = %low, %b = %odd) -> (!ref, !ref) {{
          {mark("%a", "%i")}
          scf.yield %b, %a : !ref, !ref
        }}
        {mark("%x#0", "%c3")}""",
        "10110001",
    ),
    "while": (
        f"""%x, %end = scf.while (%a = %low, %i = %c0) : (!ref, index) -> (!ref, index) {{
          {mark("%a", "%i")}
          %more = arith.cmpi ult, %i, %c1 : index
          scf.condition(%more) %a, %i : !ref, index
        }} do {{
        ^body(%b: !ref, %j: index):
          scf.yield %odd, %c1 : !ref, index
        }}
        {mark("%x", "%c3")}""",
        "10010001",
    ),
    "index_switch and execute_region": (
        f"""%x = scf.index_switch %c1 -> !ref
        case 1 {{
          %y = scf.execute_region -> !ref {{ scf.yield %odd : !ref }}
          scf.yield %y : !ref
        }}
        default {{ scf.yield %low : !ref }}
        {mark("%x", "%c0")}""",
        "01000000",
    ),
    "branches": (
        f"""cf.cond_br %false, ^join(%low : !ref), ^pick
        ^pick:
          cf.switch %one : i64, [default: ^join(%low : !ref), 1: ^last(%c2, %odd : index, !ref)]
        ^last(%at: index, %y: !ref):
          pcf.br.cond_return %false ^join(%y : !ref)
        ^join(%x: !ref):
          {mark("%x", "%c3")}""",
        "00000001",
    ),
    "calls": (
        f"""%x = func.call @second(%odd, %low) : (!ref, !ref) -> !ref
        %y = func.call @second(%low, %odd) : (!ref, !ref) -> !ref
        {mark("%x", "%c2")}
        {mark("%y", "%c2")}""",
        "00100100",
    ),
    "a masked read gives zeros": (
        f"""{mark("%low", "%c0")}
        {mark("%low", "%c2")}
        %lanes = pcf.read_slice %low[0] [%c2] [1] : !ref to vector<4xi64>
        pcf.write_slice %lanes into %odd[1] [3] [1] : vector<4xi64> into !ref""",
        "10110000",
    ),
    "a strided copy out of a view": (
        f"""{mark("%low", "%c0")}
        %view = pcf.get_memref %low[0] [%c1] [2] : !ref to memref<1xi64, strided<[?], offset: ?>>
        pcf.write_slice %view into %odd[%c2] [%c1] [%c3]
          : memref<1xi64, strided<[?], offset: ?>> into !ref""",
        "10000100",
    ),
    "a negative stride and a stride of 0": (
        f"""{mark("%low", "%c0")}
        %same = pcf.get_memref %low[0] [2] [0] : !ref to memref<2xi64, strided<[?], offset: ?>>
        pcf.write_slice %same into %odd[3] [2] [-2]
          : memref<2xi64, strided<[?], offset: ?>> into !ref""",
        "10010001",
    ),
    "an empty slice at the end": (
        f"""%lanes = pcf.read_slice %low[4] [0] [1] : !ref to vector<2xi64>
        {mark("%low", "%c0")}""",
        "10000000",
    ),
    "a constant offset that is out of bounds but never used": (
        f"""scf.if %false {{
          %lanes = pcf.read_slice %low[%c8] [1] [1] : !ref to vector<1xi64>
        }}
        {mark("%low", "%c0")}""",
        "10000000",
    ),
}


@pytest.mark.parametrize("name", FLOWS)
def test_layouts_flow_in_the_interpreter(name):
    body, digits = FLOWS[name]
    assert "pcf." not in str(assert_gives(with_two_layouts(body), digits))


@pytest.mark.parametrize("name", FLOWS)
def test_layouts_flow_in_mlir(name):
    body, digits = FLOWS[name]
    assert_gives_in_mlir(with_two_layouts(body), digits)


def signatures(module):
    return {op.sym_name.data: str(op.function_type) for op in module.ops}


def test_a_signature_keeps_what_all_its_callers_agree_on():
    module = lowered(with_two_layouts(mark("%odd", "%c0")), "convert-sref-to-memref")
    assert signatures(module)["mark"].startswith("(memref<4xi64, strided<[2], offset: 1>>, ")
    unknown = "memref<4xi64, strided<[?], offset: ?>>"
    assert signatures(module)["second"] == f"({unknown}, {unknown}) -> {unknown}"


def test_memory_spaces_that_differ_meet_in_the_default_space():
    module = lowered("""
    !ref = !pcf.sref<4xi64, #pcf_ext.gpu_thread>
    func.func private @use(!ref)
    func.func @f(%global: memref<4xi64>, %c: i1) -> memref<4xi64> {
      %r:2 = pcf.generic scope(#pcf_ext.gpu_thread) execute(%tied = %global, %fresh)[]
        : (!ref, !ref) -> (memref<4xi64>, memref<4xi64>) {
        %either = arith.select %c, %tied, %fresh : !ref
        pcf.return
      }
      return %r#1 : memref<4xi64>
    }""")
    types = {op.name: str(op.results[0].type) for op in module.walk() if op.results}
    assert types["memref.alloc"] == "memref<4xi64, #gpu.address_space<workgroup>>"
    assert types["arith.select"] == "memref<4xi64>"
    assert count(module, "memref.memory_space_cast") == 2
    assert count(module, "memref.dealloc") == 0


def test_a_sync_on_return_is_not_lost_when_tokens_were_not_resolved():
    module = lowered(
        """func.func @f(%m: memref<4xi64>) {
          %r = pcf.generic scope(#pcf_ext.gpu_thread) execute(%ref = %m)[]
            : (!pcf.sref<4xi64, sync(#pcf_ext.gpu_thread)>) -> (memref<4xi64>) { pcf.return }
          return
        }""",
        "convert-sref-to-memref,lower-structural-pcf",
    )
    assert count(module, "gpu.barrier") == 1


FRESH = """%fresh = pcf.generic scope(#pcf.sequential) execute(%ref)[] : (!ref) -> (memref<4xi64>) {
  func.call @mark(%ref, %c0, %one) : (!ref, index, i64) -> ()
  pcf.return
}"""
COPY_OUT = """%digit0 = memref.load {0}[%c0] : memref<4xi64>
memref.store %digit0, %out[%c0] : memref<8xi64>"""
HELPERS = f"""{REF}
func.func private @same(%m: memref<4xi64>) -> memref<4xi64> {{ return %m : memref<4xi64> }}
func.func private @drop(%m: memref<4xi64>) {{
  memref.dealloc %m : memref<4xi64>
  return
}}"""
DROP = "func.call @drop(%fresh) : (memref<4xi64>) -> ()"
SAME = "func.call @same(%fresh) : (memref<4xi64>) -> memref<4xi64>"


@pytest.mark.parametrize(
    ("body", "added_frees"),
    [
        (f"{FRESH}\n{COPY_OUT.format('%fresh')}", 1),
        (f"{FRESH}\n%alias = {SAME}\n{COPY_OUT.format('%alias')}", 1),
        (f"scf.for %i = %c0 to %c2 step %c1 {{ {FRESH}\n{COPY_OUT.format('%fresh')} }}", 1),
        (
            f"""scf.execute_region {{ {FRESH}
              %go = arith.constant true
              cf.cond_br %go, ^use(%fresh : memref<4xi64>), ^skip
            ^use(%alias: memref<4xi64>):
              {COPY_OUT.format("%alias")}
              scf.yield
            ^skip:
              scf.yield
            }}""",
            2,
        ),
        (
            f"""%escaped = scf.execute_region -> memref<4xi64> {{ {FRESH}
              scf.yield %fresh : memref<4xi64>
            }}
            {COPY_OUT.format("%escaped")}""",
            1,
        ),
        (
            f"{FRESH}\n{COPY_OUT.format('%fresh')}\n{DROP}",
            0,
        ),
    ],
)
def test_a_buffer_is_freed_once_after_its_last_use_unless_it_escapes(body, added_frees):
    module = assert_gives(program(body, HELPERS), "10000000")
    assert count(module, "memref.dealloc") - 1 == added_frees


def test_a_buffer_is_not_freed_under_a_task_that_may_still_run():
    task = f"""
    "omp.task"() <{{operandSegmentSizes = array<i32: 0, 0, 0, 0, 0, 0, 0, 0, 0>}}> ({{
      {COPY_OUT.format("%fresh")}
      omp.terminator
    }}) : () -> ()"""
    assert count(lowered(program(f"{FRESH}\n{task}", REF)), "memref.dealloc") == 0


@pytest.mark.parametrize("last", ["", "memref.dealloc %m : memref<4xi64>"])
def test_recursive_callees_or_else_their_caller_free_a_buffer(last):
    call = "func.call @{}(%{}) : (memref<4xi64>) -> ()".format
    callees = f"""
    func.func private @ping(%m: memref<4xi64>) {{ {call("pong", "m")} return }}
    func.func private @pong(%m: memref<4xi64>) {{ {call("ping", "m")} {last} return }}"""
    module = lowered(program(f"{FRESH}\n{call('ping', 'fresh')}", REF + callees))
    assert count(module, "memref.dealloc") == 1


def result(scope, type):
    return f"""%r = pcf.generic scope({scope}) execute(%ref)[]
      : (!pcf.sref<4xi64, {scope}>) -> ({type}) {{ pcf.return }}"""


NEW = "%new = pcf.alloc() : !ref\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (result("#pcf.sequential", "tensor<4xi64>"), "'pcf.generic' .* must be bufferized first"),
        (result("#pcf_ext.gpu_block", "memref<4xi64>"), "failed to get memory space"),
        (result("#pcf.sequential", "!odd"), "allocates its results row-major"),
        (result("#pcf.sequential", "memref<4xi64, affine_map<(i) -> (i mod 2)>>"), "strided"),
        ("%s = pcf.alloc() : !pcf.sref<4xi64, #iree_gpu.lane_scope>", "failed to get memory space"),
        (NEW + '"other.use"(%new) : (!ref) -> ()', "'other.use' cannot take a !pcf.sref"),
        ('%x = "other.make"() : () -> !ref', "'other.make' makes a reference of unknown origin"),
        ('"other.op"() {held = [!ref]} : () -> ()', "'other.op' holds a !pcf.sref"),
        (NEW + "%t = pcf.read_slice %new[2] [3] [1] : !ref to tensor<3xi64>", "out of bounds"),
        (NEW + "%t = pcf.read_slice %new[0] [3] [1] : !ref to tensor<2xi64>", "has size 3"),
        (
            NEW + "scf.execute_region { cf.br ^b(%new : !ref) ^b(%i: index): scf.yield }",
            "whose arguments are .index.",
        ),
    ],
)
def test_what_cannot_be_converted_is_refused(body, message):
    assert_refused(program(body, REF), "convert-sref-to-memref", message)


@pytest.mark.parametrize(
    "name", ["pcf-resolve-tokens", "convert-sref-to-memref", "lower-structural-pcf", "lower-pcf"]
)
def test_a_use_before_its_definition_is_refused(name):
    body = """%r = pcf.generic scope(#pcf.sequential) execute(%ref = %r)[]
      : (!ref) -> (memref<4xi64>) { pcf.return }"""
    assert_refused(program(body, REF), name, "does not dominate")


def test_lower_pcf_leaves_no_scope_behind():
    text = "func.func private @f() attributes {scope = #pcf_ext.threads}"
    assert_refused(text, "lower-pcf", "holds #pcf_ext.threads, which has no lowering there")

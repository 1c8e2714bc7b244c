"""Ops nested in ops of the same scope, and what their workers share."""

import numpy as np
import pytest
from pcf_programs import (
    CONSTANTS,
    assert_gives,
    assert_gives_in_mlir,
    assert_refused,
    bump,
    count,
    lowered,
    program,
)

import pcf_xdsl

TEAM = """#team = #pcf_ext.threads<4>
!slots = !pcf.sref<?xindex, #team>
!view = memref<?xindex, strided<[?], offset: ?>>
"""

# Each worker leaves id + 1 in its slot, then adds its right neighbour's to its own digit.
EXCHANGE = f"""
%slots = pcf.get_memref %shared[0] [%n] [1] : !slots to !view
%next = arith.addi %id, %c1 : index
memref.store %next, %slots[%id] : !view
pcf_ext.barrier scope(#team)
%right = arith.remui %next, %n : index
%theirs = memref.load %slots[%right] : !view
{bump("%id", "%theirs")}
pcf.return"""


def in_team(body):
    return f"pcf.generic scope(#team) execute[%me: index, %all: index] {{\n{body}\npcf.return\n}}"


def loop(counted, index, body, scope="#team", sync="false"):
    head = f"pcf.loop sync {sync} scope({scope}) count({counted}) execute[{index}: index]"
    return f"{head} {{\n{body}\npcf.return\n}}"


def filled(name, size, value, scope="#team"):
    """A loop that allocates its result, and fills it."""
    ref = f"!pcf.sref<?xindex, {scope}>"
    return f"""{name} = pcf.loop sync true scope({scope}) count({size}) execute(%ref)[%at: index]
      : ({ref}) -> (memref<?xindex>{{{size}}}) {{
      %cell = vector.broadcast {value} : index to vector<1xindex>
      pcf.write_slice %cell into %ref[%at] [1] [1] : vector<1xindex> into {ref}
      pcf.return
    }}"""


CELL = "%base = arith.muli %i, %c2 : index\n%at = arith.addi %base, %j : index\n" + bump("%at")
PROGRAMS = {
    "loops share the team": (
        in_team(
            loop("%c8", "%i", bump("%i"), sync="true")
            + loop("%c7", "%i", bump("%i"), "#pcf_ext.threads<cyclic>")
        ),
        "22222221",
    ),
    "a one-thread loop shares the team too": (
        in_team(loop("%c8", "%i", bump("%i"), "#pcf_ext.threads<1>")),
        "11111111",
    ),
    "a loop in a user's omp.parallel": (
        f"omp.parallel {{\n{loop('%c8', '%i', bump('%i'))}\nomp.terminator\n}}",
        "11111111",
    ),
    **{
        f"a loop in omp.{name} runs whole": (
            f"""omp.parallel {{
              omp.{name} {{ {loop("%c8", "%i", bump("%i"), sync="true")} omp.terminator }}
              omp.terminator
            }}""",
            "11111111",
        )
        for name in ("single", "master")
    },
    "a loop in an iteration runs whole": (
        loop("%c3", "%i", loop("%c2", "%j", CELL, sync="true")),
        "11111100",
    ),
    "a generic in an iteration has one worker": (
        loop(
            "%c3",
            "%i",
            f"""pcf.generic scope(#team) execute[%id: index, %n: index] {{
              pcf_ext.barrier scope(#team)
              %at = arith.addi %i, %id : index
              {bump("%at", "%n")}
              pcf.return
            }}""",
        ),
        "11100000",
    ),
    "an initializer runs once": (
        f"""pcf.generic scope(#team) initialize {{
          {bump("%c7")}
          pcf.yield %c3 : index
        }} -> (%x: index) execute[%id: index, %n: index] {{
          {bump("%id", "%x")}
          pcf.return
        }}""",
        "33330001",
    ),
    "a nested initializer runs once each time, and all get its value": (
        in_team(f"""scf.for %round = %c0 to %c3 step %c1 {{
          pcf.generic scope(#team) initialize {{
            {bump("%c7")}
            %seen = memref.load %out[%c7] : memref<8xi64>
            %x = arith.index_cast %seen : i64 to index
            pcf.yield %x : index
          }} -> (%x: index) execute[%id: index, %n: index] {{
            {bump("%id", "%x")}
            pcf.return
          }}
        }}"""),
        "66660003",
    ),
    "an allocation in the body is shared, and may use the count": (
        f"""pcf.generic scope(#team) execute[%id: index, %n: index] {{
          %twice = arith.muli %n, %c2 : index
          %size = arith.subi %twice, %c1 : index
          %shared = pcf.alloc(%size) : !slots
          {EXCHANGE}
        }}""",
        "23410000",
    ),
    "a nested initializer's allocation is shared": (
        in_team(f"""pcf.generic scope(#team) initialize {{
          %new = pcf.alloc(%all) : !slots
          pcf.yield %new : !slots
        }} -> (%shared: !slots) execute[%id: index, %n: index] {{ {EXCHANGE} }}"""),
        "23410000",
    ),
    "the result of an op in an iteration is that iteration's own": (
        loop(
            "%c8",
            "%i",
            f"""%size = arith.addi %i, %c1 : index
            {filled("%r", "%size", "%i")}
            %last = memref.load %r[%i] : memref<?xindex>
            {bump("%i", "%last")}""",
        ),
        "01234567",
    ),
    "a nested untied result is shared": (
        in_team(f"""%r = pcf.generic scope(#team) execute(%shared)[%id: index, %n: index]
          : (!slots) -> (memref<?xindex>{{%c4}}) {{ {EXCHANGE} }}"""),
        "23410000",
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_in_the_interpreter(name):
    body, digits = PROGRAMS[name]
    module = assert_gives(program(body, TEAM), digits)
    assert count(module, "omp.parallel") == 1
    assert count(module, "memref.dealloc") == count(module, "memref.alloc") - 1


@pytest.mark.parametrize("name", PROGRAMS)
def test_on_libomp(name):
    body, digits = PROGRAMS[name]
    assert_gives_in_mlir(program(body, TEAM), digits)


def test_scratch_can_follow_the_size_of_a_team_that_the_runtime_chooses():
    body, _ = PROGRAMS["an allocation in the body is shared, and may use the count"]
    assert_gives(program(body, TEAM.replace("<4>", "")), "23451000", workers=5)


@pytest.mark.parametrize("scope", ["#team", "#pcf_ext.gpu_thread"])
def test_a_result_in_a_loop_is_not_overwritten_while_it_is_read(scope):
    body = f"""pcf.generic sync true scope({scope}) execute[%me: index, %all: index] {{
      scf.for %round = %c1 to %c4 step %c1 {{
        {filled("%r", "%c4", "%round", scope)}
        %first = memref.load %r[%c0] : memref<?xindex>
        {bump("%me", "%first")}
      }}
      pcf.return
    }}"""
    kernel = f"func.func @kernel(%out: memref<8xi64>) {{ {CONSTANTS} {body} return }}"
    out = np.zeros(8, np.int64)
    pcf_xdsl.run(lowered(program("", TEAM + kernel)), "kernel", out)
    assert out.tolist() == [6, 6, 6, 6, 0, 0, 0, 0]


def test_a_result_has_its_own_shape_when_the_runtime_grants_fewer_threads():
    """libomp gives a nested team of no stated size one thread, and its allocation room for more."""
    body = f"""%r = pcf.generic scope(#team) execute(%ref)[]
      : (!pcf.sref<?x2x?xi8, #team>) -> (memref<?x2x?xi8>{{%c3, %all}}) {{ pcf.return }}
    %width = memref.dim %r, %c2 : memref<?x2x?xi8>
    {bump("%me", "%width")}"""
    kernel = f"func.func @shape(%out: memref<8xi64>) {{ {CONSTANTS} {in_team(body)} return }}"
    call = "func.call @shape(%out) : (memref<8xi64>) -> ()"
    outer = loop("%c1", "%i", call, "#pcf_ext.threads<2>")
    assert_gives(program(call, TEAM + kernel), "44440000")
    assert_gives_in_mlir(program(outer, TEAM.replace("<4>", "") + kernel), "10000000")


@pytest.mark.parametrize(
    "size",
    ["minsi %n, %c8", "minui %c8, %n", "shli %n, %c1", "ceildivsi %n, %c1"],
)
def test_scratch_may_have_any_size_that_grows_with_the_team(size):
    body = f"""pcf.generic scope(#team) execute[%id: index, %n: index] {{
      %size = arith.{size} : index
      %shared = pcf.alloc(%size) : !slots
      {EXCHANGE}
    }}"""
    assert_gives(program(body, TEAM), "23410000")


def test_a_gpu_initializer_with_effects_runs_on_one_thread():
    module = lowered(
        """
    !counter = memref<i32>
    func.func @kernel(%calls: !counter, %seen: memref<?xi32>) {
      %one = arith.constant 1 : i32
      pcf.generic scope(#pcf_ext.gpu_thread) initialize {
        %old = memref.load %calls[] : !counter
        %new = arith.addi %old, %one : i32
        memref.store %new, %calls[] : !counter
        pcf.yield %new : i32
      } -> (%value: i32) execute[%id: index, %n: index] {
        memref.store %value, %seen[%id] : memref<?xi32>
        pcf.return
      }
      return
    }""",
        "lower-structural-pcf",
    )
    calls, seen = np.array(4, np.int32), np.zeros(6, np.int32)
    pcf_xdsl.run(module, "kernel", calls, seen, workers={"gpu_thread": (3, 2)})
    assert (calls, seen.tolist()) == (5, [5] * 6)


def test_a_gpu_initializer_in_a_loop_waits_for_the_last_rounds_readers():
    module = lowered(f"""
    !cell = !pcf.sref<1xi64, #pcf_ext.gpu_thread>
    func.func @kernel(%seen: memref<3x4xi64>) {{
      {CONSTANTS}
      scf.for %round = %c0 to %c3 step %c1 {{
        pcf.generic scope(#pcf_ext.gpu_thread) initialize {{
          %new = pcf.alloc() : !cell
          %number = arith.index_cast %round : index to i64
          %lanes = vector.broadcast %number : i64 to vector<1xi64>
          pcf.write_slice %lanes into %new[0] [1] [1] : vector<1xi64> into !cell
          pcf.yield %new : !cell
        }} -> (%cell: !cell) execute[%id: index, %n: index] {{
          %value = pcf.read_slice %cell[0] [1] [1] : !cell to vector<1xi64>
          vector.store %value, %seen[%round, %id] : memref<3x4xi64>, vector<1xi64>
          pcf.return
        }}
      }}
      return
    }}""")
    seen = np.full((3, 4), -1, np.int64)
    pcf_xdsl.run(module, "kernel", seen)
    assert seen.tolist() == [[0] * 4, [1] * 4, [2] * 4]


def initialized(scope, initializer, leading="index"):
    return f"""pcf.generic scope({scope}) initialize {{
      {initializer}
    }} -> (%given: {leading}) execute[] {{ pcf.return }}"""


def carried(scope):
    """Each round reads the last round's result while it makes its own."""
    return f"""{filled("%start", "%c4", "%c0", scope)}
    %end = scf.for %round = %c0 to %c3 step %c1 iter_args(%last = %start) -> (memref<?xindex>) {{
      {filled("%next", "%c4", "%round", scope)}
      %old = memref.load %last[%c0] : memref<?xindex>
      scf.yield %next : memref<?xindex>
    }}"""


def test_a_loop_may_carry_the_result_of_an_op_that_launches():
    assert_gives(program(carried("#team"), TEAM), "0")


GPU = "#pcf_ext.gpu_thread"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (in_team(carried("#team")), "a loop carries it to the next round"),
        (carried(GPU), "a loop carries it to the next round"),
        (
            in_team("""%first = pcf.alloc(%c4) : !slots
              cf.br ^round(%first : !slots)
            ^round(%last: !slots):
              cf.br ^body
            ^body:
              %next = pcf.alloc(%c4) : !slots
              %done = arith.constant true
              %old = pcf.read_slice %last[0] [1] [1] : !slots to vector<1xindex>
              pcf.br.cond_return %done ^round(%next : !slots)
            ^unused:"""),
            "a loop carries it to the next round",
        ),
        (
            in_team(f"""scf.for %round = %c0 to %c3 step %c1 {{
              {filled("%r", "%c4", "%round")}
              memref.dealloc %r : memref<?xindex>
            }}"""),
            "remove the memref.dealloc",
        ),
        (
            loop("%c2", "%i", filled("%r", "%c4", "%i", GPU), GPU),
            "all of them would get the same buffer",
        ),
        (
            loop(
                "%c0", "%i", "%size = arith.divui %c8, %c0 : index\n%s = pcf.alloc(%size) : !slots"
            ),
            "a size is only known later",
        ),
        (
            initialized("#pcf_ext.gpu_block", f"{bump('%c0')}\npcf.yield %c0 : index"),
            "'func.call' must run once for all workers",
        ),
        (in_team("%s = pcf.alloc(%me) : !slots"), "a size is only known later"),
        (
            in_team("""%minus = arith.constant -1 : index
              %less = arith.muli %all, %minus : index
              %size = arith.addi %less, %c8 : index
              %s = pcf.alloc(%size) : !slots"""),
            "more workers never need less",
        ),
        (
            in_team("%size = arith.divui %c8, %all : index\n%s = pcf.alloc(%size) : !slots"),
            "a size is only known later",
        ),
        (
            in_team(
                initialized(
                    "#team",
                    "%m = memref.alloc() : memref<i1>\npcf.yield %m : memref<i1>",
                    "memref<i1>",
                )
            ),
            "cannot hand a memref<i1> from its initializer",
        ),
        (
            in_team(initialized("#team", loop("%c2", "%i", "") + "\npcf.yield %c0 : index")),
            "in their initializer; move it to the body",
        ),
        (
            initialized(
                "#pcf_ext.gpu_block",
                "memref.store %one, %out[%c0] : memref<8xi64>\npcf.yield %c0 : index",
            ),
            "'memref.store' must run once for all workers",
        ),
    ],
)
def test_what_workers_cannot_share_is_refused(body, message):
    assert_refused(program(body, TEAM), "lower-pcf", message)


def test_the_structure_is_kept_until_a_lone_workers_buffer_is_allocated():
    text = program(loop("%c2", "%i", in_team("%s = pcf.alloc(%i) : !slots")), TEAM)
    assert_refused(text, "lower-structural-pcf", "run lower-pcf, or convert-sref-to-memref")


def test_an_unrelated_function_with_openmps_name_is_refused():
    text = program(in_team(""), TEAM + "func.func private @omp_get_thread_num(i8)")
    assert_refused(text, "lower-pcf", "@omp_get_thread_num must be OpenMP's function")

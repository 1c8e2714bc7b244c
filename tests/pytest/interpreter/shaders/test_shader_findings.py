"""What the interpreter finds in shaders, and what Vulkan's memory model allows."""

import numpy as np
import pytest
from checked_shaders import run, shader
from paths import ROOT

import pcf_xdsl
from pcf_xdsl.interpreter import (
    BarrierDivergence,
    DivisionByZero,
    OutOfBounds,
    Race,
    StepLimit,
    UninitializedRead,
)
from pcf_xdsl.notebook import worker_map

SHARED = "shared uint s[8]; shared uint flag;"
SIZES = pytest.mark.parametrize("subgroup_size", [1, 4, 32])


def outcome(module, **options):
    try:
        run(module, **options)
    except Race:
        return "race"
    return "fine"


def barrier(scope, memory, kind):
    semantics = f"gl_StorageSemantics{kind}, gl_SemanticsAcquireRelease"
    return f"controlBarrier(gl_Scope{scope}, gl_Scope{memory}, {semantics});"


def sums(name, **options):
    buffers = {(0, 0): np.arange(128, dtype=np.int32), (0, 1): np.zeros(2, np.int32)}
    module = pcf_xdsl.parse_file(ROOT / f"examples/{name}.spv")
    return pcf_xdsl.dispatch(module, groups=(2,), buffers=buffers, device="interpreter", **options)


def test_a_race_names_the_element_both_invocations_and_the_line():
    with pytest.raises(Race) as caught:
        sums("sum")
    race = caught.value
    assert (race.buffer, race.element) == ("partial", (16,))
    assert [worker.ids for worker in race.workers] == [(0, 0, 0), (16, 0, 0)]
    assert str(race).startswith("sum.comp:13: error: 'spirv.Load' is in a race on partial[16]")
    assert str(race).count("if (t < k) partial[t] += partial[t + k];") == 2


def test_a_trace_makes_a_worker_map():
    trace = sums("sum_fixed", trace=True)
    assert [buffer.name for buffer in trace.buffers] == ["numbers", "sums", "partial", "partial"]
    assert [str(trace.workers[n]) for n in trace.buffers[1].writer] == [
        f"invocation (0, 0, 0) of workgroup ({n}, 0, 0)" for n in range(2)
    ]
    assert len(trace.buffers[0].readers) == 128
    assert "sums (2)" in str(worker_map(trace))
    with pytest.raises(Race) as caught:
        sums("sum", trace=True)
    assert caught.value.trace.buffers[2].raced.nonzero()[0].tolist() == list(range(1, 32))
    assert "race: 31 elements" in str(worker_map(caught.value))


@pytest.mark.parametrize(
    ("between", "in_shared", "in_buffer"),
    [
        ("", "race", "race"),
        ("barrier();", "fine", "race"),
        ("memoryBarrier();", "race", "race"),
        ("memoryBarrierBuffer(); barrier();", "fine", "fine"),
        ("groupMemoryBarrier(); barrier();", "fine", "fine"),
        ("barrier(); memoryBarrierBuffer();", "fine", "race"),
        ("subgroupBarrier();", "race", "race"),
        ("data[32 + t] = subgroupAdd(t);", "race", "race"),
        (barrier("Workgroup", "Workgroup", "Buffer"), "race", "fine"),
        (barrier("Workgroup", "Subgroup", "Shared"), "race", "race"),
        ("controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, 0, 0);", "race", "race"),
    ],
)
def test_a_barrier_orders_only_the_memory_that_it_names(between, in_shared, in_buffer):
    for array, expected in ("s", in_shared), ("data", in_buffer):
        module = shader(f"{array}[t] = t; {between} data[8 + t] = {array}[7 - t];", SHARED)
        assert outcome(module, subgroup_size=4) == expected


def test_a_subgroup_barrier_orders_its_own_lanes():
    module = shader("s[t] = t; subgroupBarrier(); data[t] = s[t ^ 3];", SHARED)
    assert [outcome(module, subgroup_size=n) for n in (2, 4, 8)] == ["race", "fine", "fine"]


def test_vulkans_own_model_wants_an_acquire_too():
    model, fence = "#pragma use_vulkan_memory_model", "memoryBarrierBuffer();"
    for after, expected in ("", "race"), (fence, "fine"):
        body = f"data[t] = t; {fence} barrier(); {after} data[8 + t] = data[7 - t];"
        assert outcome(shader(body, model)) == expected


def test_a_write_after_the_fence_is_not_released():
    module = shader("memoryBarrierBuffer(); data[t] = t; barrier(); data[8 + t] = data[7 - t];")
    assert outcome(module) == "race"


@SIZES
def test_a_read_before_another_invocations_write_is_a_race_and_not_its_consequence(subgroup_size):
    module = shader("data[t] = 8 / s[7 - t]; s[t] = 1;", SHARED)
    with pytest.raises((Race, UninitializedRead)):
        run(module, subgroup_size=subgroup_size)
    with pytest.raises(Race):
        run(shader("data[t] = s[7 - t]; s[t] = 1;", SHARED), subgroup_size=subgroup_size)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if (t == 0) data[0] = 1;", "race"),
        ("data[g] = 1; memoryBarrier(); barrier(); data[32 + g] = data[g ^ 8];", "race"),
        ("atomicAdd(data[0], 1);", "fine"),
        ("atomicAdd(data[0], 1); data[1 + g] = data[0];", "race"),
        ("atomicAdd(data[0], 1, gl_ScopeWorkgroup, 0, 0);", "race"),
        ("atomicAdd(data[gl_WorkGroupID.x], 1, gl_ScopeWorkgroup, 0, 0);", "fine"),
    ],
)
def test_between_workgroups(body, expected):
    assert outcome(shader(body), groups=2) == expected


@pytest.mark.parametrize(
    ("release", "acquire", "qualifier", "expected"),
    [
        ("memoryBarrierBuffer();", "memoryBarrierBuffer();", "coherent", "fine"),
        ("memoryBarrierBuffer();", "memoryBarrierBuffer();", "", "race"),
        ("memoryBarrierBuffer();", "", "coherent", "race"),
        ("", "memoryBarrierBuffer();", "coherent", "race"),
        ("groupMemoryBarrier();", "groupMemoryBarrier();", "coherent", "race"),
    ],
)
def test_the_last_workgroup_may_read_what_the_others_released(
    release, acquire, qualifier, expected
):
    body = f"""data[8 + g] = g; {release} barrier();
    if (t == 0) {{ {release} flag = atomicAdd(data[0], 1); {acquire} }}
    barrier();
    if (flag == 2) data[40 + t] = data[8 + t] + data[16 + t];"""
    assert outcome(shader(body, SHARED, qualifier=qualifier), groups=3) == expected


@pytest.mark.parametrize(
    ("store", "load", "expected"),
    [
        ("Release", "Acquire", "fine"),
        ("Relaxed", "Acquire", "race"),
        ("Release", "Relaxed", "race"),
    ],
)
def test_a_subgroup_may_wait_for_another_through_an_atomic(store, load, expected):
    def order(name):
        kind = "None" if name == "Relaxed" else "Shared"
        return f"gl_ScopeWorkgroup, gl_StorageSemantics{kind}, gl_Semantics{name}"

    body = f"""if (t == 0) flag = 0;
    barrier();
    if (t == 0) {{ while (atomicLoad(flag, {order(load)}) == 0) {{}} data[0] = s[0]; }}
    if (t == 7) {{ s[0] = 5; atomicStore(flag, 1u, {order(store)}); }}"""
    assert outcome(shader(body, SHARED), subgroup_size=4) == expected


def test_waiting_for_a_later_workgroup_is_a_finding():
    module = shader(
        "if (g == 0) while (atomicOr(data[0], 0) == 0) {} if (g == 8) atomicOr(data[0], 1);"
    )
    with pytest.raises(StepLimit, match="later workgroup"):
        run(module, groups=2)


def test_a_long_loop_passes_the_step_limit_that_the_caller_sets():
    module = shader("uint n = 0; for (uint i = 0; i < 100; i++) n += i; data[t] = n;")
    with pytest.raises(StepLimit, match="raise max_steps"):
        run(module, max_steps=500)
    assert run(module, max_steps=5000)[0] == 4950


def test_buffers_that_overlap_are_one_memory():
    module = shader("data[t] = other[t];", "layout(binding = 1) buffer Other { uint other[]; };")
    memory = np.zeros(9, np.uint32)

    def copy(source):
        buffers = {(0, 0): memory, (0, 1): source}
        pcf_xdsl.dispatch(module, groups=(1,), buffers=buffers, device="interpreter")

    copy(memory)
    with pytest.raises(Race):
        copy(memory[1:])


@SIZES
@pytest.mark.parametrize(
    "body",
    [
        "if (t < 4) barrier();",
        "if (t == 7) return; barrier();",
        "if (t < 4) barrier(); else barrier();",
        "if (t < 4) wait(); else wait();",
        "for (uint i = 0; i < 2; i++) if (i == t / 4) barrier();",
    ],
)
def test_a_barrier_in_divergent_control_flow(body, subgroup_size):
    with pytest.raises(BarrierDivergence, match=r"invocation \([47], 0, 0\)"):
        run(shader(body, "void wait() { barrier(); }"), subgroup_size=subgroup_size)


ITEMS = "struct Item { vec2 at; float mass[2]; }; shared Item items[4];"


@pytest.mark.parametrize(
    ("kind", "body", "name", "element"),
    [
        (OutOfBounds, "data[57 + t] = 1;", "data[64]", (64,)),
        (OutOfBounds, "data[t] = s[int(t) - 1];", "s[-1]", (-1,)),
        (OutOfBounds, "if (t == 2) items[1].mass[t] = 1;", "items[1].mass[2]", (1, 2)),
        (OutOfBounds, "atomicAdd(s[t + 1], 1);", "s[8]", (8,)),
        (OutOfBounds, "uint own[2] = {1, 2}; data[t] = own[t];", "own[2]", (2,)),
        (UninitializedRead, "if (t < 7) s[t] = 1; barrier(); data[t] = s[t];", "s[7]", (7,)),
        (UninitializedRead, "atomicAdd(flag, 1);", "flag", ()),
        (UninitializedRead, "uint n; if (t < 4) n = 1; data[t] = n;", "n", ()),
        (UninitializedRead, "vec2 v; v.x = 1; data[t] = uint(length(v));", "v[1]", (1,)),
        (UninitializedRead, "if (g == 0) flag = 1; barrier(); data[g] = flag;", "flag", ()),
    ],
)
def test_a_fault_names_its_place(kind, body, name, element):
    with pytest.raises(kind, match=r"shader\.comp:\d+") as caught:
        run(shader(body, SHARED + ITEMS), groups=1 + ("g == 0" in body))
    assert f" {name}" in str(caught.value).splitlines()[0]
    assert caught.value.element == element


COPIES = """
struct Pair { uint x, y; }; struct Mixed { uint8_t tag; Pair pair; };
Pair half_of(uint t) { Pair r; r.x = t; if (t < 4) return r; r.y = 1; return r; }
uint second(const Pair p) { return p.y; }
uint next(uint a) { return a + 1; }
void maybe(uint t, out uint a) { if (t > 3) a = 1; }
"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("Pair p = half_of(t); data[t] = p.y;", "r.y was never written, and p.y copies it"),
        ("data[t] = half_of(t).y;", "r.y was never written"),
        ("Pair p; p.x = 1; data[t] = second(p);", "p.y was never written"),
        ("uint n; data[t] = next(n);", "n was never written ("),
        ("uint n = 1; maybe(t, n); data[t] = n;", "n was never written ("),
        ("Pair p; p.x = 1; Mixed m; m.pair = p; data[t] = m.pair.y;", "p.y was never written,"),
    ],
)
def test_what_was_never_written_is_followed_through_copies_and_calls(body, message):
    with pytest.raises(UninitializedRead) as caught:
        run(shader(body, COPIES))
    assert f": {message}" in str(caught.value)


def test_a_result_that_is_partly_set_may_be_used_where_it_is_set():
    body = "Pair p = half_of(t); data[t] = half_of(t).x; if (t >= 4) data[t] += second(p);"
    assert run(shader(body, COPIES))[:8].tolist() == [0, 1, 2, 3, 5, 6, 7, 8]


def test_copying_what_is_partly_set_is_no_fault():
    before = "void maybe(bool sets, out uint x) { if (sets) x = 1; }"
    body = """uint n; maybe(t < 4, n);
    uvec4 v; v.xy = uvec2(2, 3); uvec4 w = v;
    data[t] = (t < 4 ? n + 0 : 0) + w.x + w.yx.x;"""
    assert run(shader(body, before))[:8].tolist() == [6] * 4 + [5] * 4


def test_only_active_lanes_divide_by_zero():
    assert run(shader("if (t > 0) data[t] = 8 / t;"))[:3].tolist() == [0, 8, 4]
    with pytest.raises(DivisionByZero, match=r"invocation \(3, 0, 0\)"):
        run(shader("data[t] = 8 / (t ^ 3);"))


def test_arguments_that_are_refused():
    module = shader("data[t] = 1;")
    with pytest.raises(ValueError, match="dispatch fewer groups"):
        run(module, groups=2**20)
    with pytest.raises(ValueError, match='need device="interpreter"'):
        run(module, device="cpu", trace=True)
    with pytest.raises(ValueError, match="max_steps must be positive"):
        run(module, max_steps=0)

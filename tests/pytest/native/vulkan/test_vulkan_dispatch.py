import gc
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from binaries import glslang, read
from driver import vulkan_device
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl


def shader(body, declarations="", size=4, header=""):
    buffers = """layout(binding = 0) buffer X { uint x[]; };
        layout(set = 40, binding = 60000) readonly buffer Y { uint y[]; };"""
    return glslang(
        f"""#version 450\n{header}\nlayout(local_size_x = {size}) in; {buffers} {declarations}
        void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}"""
    )


def add_scaled():
    declarations = """layout(push_constant) uniform P { uint factor; };
        layout(binding = 1) uniform U { uint extra; };"""
    return shader("if (i < x.length()) x[i] += factor * y[i] + extra;", declarations)


X, Y, EXTRA = (0, 0), (40, 60000), (0, 1)


def numbers(count=8):
    return np.arange(count, dtype=np.uint32)


def launch(run, x, y, groups=(2,)):
    run(groups=groups, buffers={X: x, Y: y, EXTRA: np.uint32([100])}, push_constants=[3])


def pretending(limits=None, without=(), **changes):
    """The device, as if it were a lesser one or one of another kind."""
    real = vulkan_device()
    limits, features = {**real.limits, **(limits or {})}, real.features - set(without)
    return type(real)(replace(real.hardware, limits=limits, features=features, **changes))


@cache
def of_kind(kind):
    return pretending(kind=kind)


@pytest.fixture(params=["cpu", "discrete"], ids=["mapped", "staged"])
def device(request):
    return of_kind(request.param)


def test_dispatch_changes_arrays_in_place_whatever_their_sizes(device):
    module = read(add_scaled())
    for count in 8, 5000, 3, 0:
        x, y = numbers(count), numbers(count)
        y.flags.writeable = False
        launch(lambda **given: pcf_xdsl.dispatch(module, device=device, **given), x, y, (1250,))
        assert x.tolist() == (4 * numbers(count) + 100).tolist()


def test_an_array_stays_on_the_device_between_calls(device):
    run, x, y = device.load(add_scaled()), device.array(numbers()), device.array(numbers())
    launch(run, x, y)
    y.write(1)
    launch(run, x, y)
    launch(run, host := numbers(), x)
    assert x.numpy().tolist() == (4 * numbers() + 203).tolist()
    assert host.tolist() == (numbers() + 3 * np.asarray(x) + 100).tolist()
    assert device.array(np.ones((0, 3))).numpy().shape == (0, 3)
    assert device.array(numbers().reshape(2, 4).T).numpy().tolist()[1] == [1, 5]


def test_an_array_is_refused_by_other_devices():
    x, module = of_kind("cpu").array(numbers()), read(add_scaled())
    for other in "interpreter", of_kind("discrete"):
        with pytest.raises(TypeError, match="memory of another device"):
            launch(lambda d=other, **given: pcf_xdsl.dispatch(module, device=d, **given), x, x)


def test_overlapping_arrays_are_one_memory(device):
    second = "layout(binding = 2) buffer Z { uint z[]; };"
    run = device.load(shader("x[i] = 7; z[i + 4] = 9;", second))
    run((1,), {X: (whole := numbers(80)), (0, 2): whole})
    assert whole[:9].tolist() == [7] * 4 + [9] * 4 + [8]
    run((1,), {X: whole[64:], (0, 2): whole[:70]})
    assert whole[62:72].tolist() == [62, 63, 7, 7, 7, 7, 68, 69, 70, 71]
    if device.limits["minStorageBufferOffsetAlignment"] > 4:
        with pytest.raises(Exception, match="arrays that overlap must be a multiple of"):
            run((1,), {X: whole[1:], (0, 2): whole})


def test_threads_take_turns(device):
    run = device.load(add_scaled())

    def work(count):
        x = numbers(count)
        for _ in range(10):
            launch(run, x, device.array(np.ones(count, np.uint32)), (count,))
        return (x - numbers(count)).tolist() == [1030] * count

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [5, 300, 7000, 64]))


def test_repeated_calls_make_nothing_and_everything_is_freed(device):
    def alive():
        gc.collect()
        # Each Vulkan object has one.
        return sum(isinstance(each, weakref.finalize) and each.alive for each in gc.get_objects())

    device.array([1])
    device.release_memory()
    before, run = alive(), device.load(add_scaled())
    launch(run, numbers(), numbers())
    after_one = alive()
    for _ in range(20):
        launch(run, numbers(), numbers())
        launch(run, device.array(numbers()), numbers())
    assert alive() == after_one > before
    del run
    device.release_memory()
    assert alive() == before


def test_writing_past_a_buffer_harms_nothing():
    memory = numbers(16)
    with pytest.raises(DiagnosticException, match="writes outside the buffer"):
        vulkan_device().load(shader("x[i * 4096] = 5;"))((999,), {X: memory[:8]})
    assert memory[8:].tolist() == list(range(8, 16))


def extension(*names):
    return "".join(f"#extension GL_{name} : require\n" for name in names)


@pytest.mark.parametrize(
    ("arguments", "lesser", "message"),
    [
        (("x[i] = 1;", "", 512), {"limits": {"maxComputeWorkGroupSize": (256,) * 3}}, "along x"),
        (("x[i] = 1;", "", 512), {"limits": {"maxComputeWorkGroupInvocations": 256}}, "is 512"),
        (("s[i] = 1;", "shared uint s[1 << 20];"), {}, "workgroup memory in bytes is 4194304"),
        (("uint p[1 << 20]; p[i] = 1; x[i] = p[x[i]];",), {}, "private memory in bytes is"),
        (("x[i] = p[i];", "layout(push_constant) uniform P { uint p[2000]; };"), {}, "is 8000"),
        (("x[i] = y[i];",), {"limits": {"maxPerStageDescriptorStorageBuffers": 1}}, "buffers is 3"),
        (("x[i] = uint(x[i] * 0.1lf);",), {"without": ["shaderFloat64"]}, "capability Float64"),
        (
            ("x[i] = subgroupAdd(i);", "", 4, extension("KHR_shader_subgroup_arithmetic")),
            {"without": ["GroupNonUniformArithmetic"]},
            "capability GroupNonUniformArithmetic",
        ),
        (
            ("atomicAdd(s, 1.0);", "shared float s;", 4, extension("EXT_shader_atomic_float")),
            {"without": ["shaderSharedFloat32AtomicAdd"]},
            "on f32 in Workgroup memory",
        ),
    ],
)
def test_a_shader_that_the_device_cannot_run_is_refused(arguments, lesser, message):
    device = pretending(**lesser)
    with pytest.raises(pcf_xdsl.native.vulkan.DeviceError, match=message):
        device.load(shader(*arguments))


def test_a_launch_that_the_device_cannot_run_changes_nothing():
    limits = {"maxComputeWorkGroupCount": (9, 9, 9), "maxStorageBufferRange": 64}
    device, x = pretending(limits), numbers(17)
    error, run = pcf_xdsl.native.vulkan.DeviceError, device.load(add_scaled())
    with pytest.raises(error, match=r"groups along y is 10, but .* allows 9"):
        launch(run, x[:8], numbers(), (1, 10))
    with pytest.raises(error, match=r"the size in bytes of the buffer at binding \(0, 0\).* is 68"):
        launch(run, x, numbers())
    with pytest.raises(error, match="subgroups of 1, but"):
        device.load(add_scaled(), subgroup_size=1)
    assert x.tolist() == numbers(17).tolist()


def test_a_driver_that_another_process_started_is_refused():
    device = pretending(process=os.getppid())
    with pytest.raises(pcf_xdsl.native.vulkan.DeviceError, match="after a fork"):
        device.array([1])


def test_only_the_chosen_entry_point_has_to_fit():
    def entry(name, type):
        return f"""spirv.func @{name}() "None" {{
          %value = spirv.Constant 1.0 : {type}
          spirv.Return
        }}
        spirv.EntryPoint "GLCompute" @{name}
        spirv.ExecutionMode @{name} "LocalSize", 1, 1, 1
        """

    text = f"spirv.module Logical GLSL450 {{ {entry('narrow', 'f32')} {entry('wide', 'f64')} }}"
    module, device = pcf_xdsl.parse(text), pretending(without=["shaderFloat64"])
    pcf_xdsl.dispatch(module, groups=(1,), buffers={}, entry_point="narrow", device=device)
    with pytest.raises(pcf_xdsl.native.vulkan.DeviceError, match="Float64"):
        pcf_xdsl.dispatch(module, groups=(1,), buffers={}, entry_point="wide", device=device)


def test_devices_are_listed_and_chosen(monkeypatch):
    real = vulkan_device().hardware
    from pcf_xdsl.native.vulkan import choose_device, device, devices

    kinds = {"llvmpipe": "cpu", "Iris": "integrated", "RTX 4090": "discrete"}
    found = [replace(real, name=name, kind=kind) for name, kind in kinds.items()]
    monkeypatch.setattr(device, "find_hardware", lambda: found)
    monkeypatch.setattr(device, "_devices", cache(device._devices.__wrapped__))
    monkeypatch.delenv("PCF_XDSL_VULKAN_DEVICE", raising=False)
    assert [each.name for each in devices()] == ["RTX 4090", "Iris", "llvmpipe"]
    chosen = [choose_device(each).name for each in (None, 1, "cpu", "iris", "4090")]
    assert chosen == ["RTX 4090", "Iris", "llvmpipe", "Iris", "RTX 4090"]
    monkeypatch.setenv("PCF_XDSL_VULKAN_DEVICE", "2")
    assert choose_device().name == "llvmpipe"
    with pytest.raises(ValueError, match="choose from 0: RTX 4090"):
        choose_device(3)


def test_memory_types_of_a_discrete_gpu():
    vulkan_device()
    from pcf_xdsl.native.vulkan.memory import memory_types

    # Host, device, write-combined, cached but not coherent, cached, both, and protected.
    flags = [0, 0b1, 0b110, 0b1010, 0b1110, 0b111, 0b100001]
    assert memory_types(flags, 0b1111111, mapped=True) == [4, 2, 5]
    assert memory_types(flags, 0b1100011, mapped=False) == [1, 5, 0]


def python(code, **variables):
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment, text=True, capture_output=True, timeout=300)


@pytest.mark.parametrize(
    ("setup", "advice"),
    [
        ("import sys; sys.modules['vulkan'] = None", "pip install 'pcf_xdsl[vulkan]'"),
        ("", "mesa-vulkan-drivers"),
    ],
)
def test_what_is_missing_is_named(setup, advice, tmp_path):
    vulkan_device()
    code = f"{setup}\nfrom pcf_xdsl.native.vulkan import choose_device; choose_device()"
    none = str(tmp_path / "none.json")
    assert advice in python(code, VK_ICD_FILENAMES=none, VK_DRIVER_FILES=none).stderr


def test_khronos_validation_finds_nothing():
    vulkan_device()
    from pcf_xdsl.native.vulkan.loader import vk

    layer = "VK_LAYER_KHRONOS_validation"
    if all(each.layerName != layer for each in vk.vkEnumerateInstanceLayerProperties()):
        pytest.skip("vulkan-validationlayers is not installed")
    code = f"""
import runpy
tests = runpy.run_path({str(Path(__file__))!r})
for kind in "cpu", "discrete":
    for name in "dispatch_changes", "an_array_stays", "overlapping":
        test = next(test for key, test in tests.items() if key.startswith("test_" + name))
        test(tests["of_kind"](kind))
print("then one fault", flush=True)
queue = tests["of_kind"]("cpu").array([1]).memory.queue
queue.create(queue, "Buffer", size=4, usage=0)
"""
    checks = "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
    done = python(code, VK_INSTANCE_LAYERS=layer, VK_LAYER_ENABLES=checks)
    findings, _, provoked = done.stdout.partition("then one fault")
    assert "VUID" in provoked, done.stderr
    assert not findings.strip()

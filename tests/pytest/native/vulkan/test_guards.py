"""A shader that goes wrong on a driver is an error, as on the CPU."""

import numpy as np
import pytest
from binaries import glslang, read, validate
from driver import vulkan_device
from xdsl.utils.exceptions import DiagnosticException

import pcf_xdsl

FAR = 2**29 + 5
ACCESSES = {
    "x[at] = 1": r"writes outside the buffer at binding \(0, 0\)",
    "x[0] = x[at]": r"reads outside the buffer at binding \(0, 0\)",
    "atomicAdd(x[at], 1)": "writes outside the buffer",
    "x[0] = points[at].z": r"reads outside the buffer at binding \(0, 1\)",
    "tile[at] = 1": "writes outside @tile",
    "x[0] = tile[at]": "reads outside @tile",
    "own[at] = 1": "writes outside its variable",
    "x[0] = pick(own, at)": "reads outside its variable",
    "x[0] = table[at]": "reads outside the push constants",
}


@pytest.fixture(scope="module")
def accessing():
    cases = "".join(f"case {n}: {access}; break;" for n, access in enumerate(ACCESSES))
    return glslang(f"""#version 450
      layout(local_size_x = 1) in;
      layout(binding = 0) buffer X {{ uint head; uint x[]; }};
      layout(binding = 1) buffer P {{ uvec3 points[]; }};
      layout(push_constant) uniform C {{ int which; int at; uint table[4]; }};
      shared uint tile[4];
      uint pick(uint from[4], int i) {{ return from[i]; }}
      void main() {{
        uint own[4] = {{1, 2, 3, 4}};
        tile[which & 3] = 1;
        switch (which) {{ {cases} }}
        barrier();
        head = own[which & 3] + tile[which & 3];
      }}""")


def arguments(which, at):
    # The last point has no padding.
    buffers = {(0, 0): np.zeros(5, np.uint32), (0, 1): np.zeros(15, np.uint32)}
    return {"groups": (1,), "buffers": buffers, "push_constants": np.int32([which, at, 1, 2, 3, 4])}


@pytest.mark.parametrize("device", ["vulkan", "cpu"])
def test_an_access_out_of_bounds_is_the_same_error_as_on_the_cpu(accessing, device):
    vulkan_device() if device == "vulkan" else pytest.importorskip("llvmlite")
    module = read(accessing)
    for which, message in enumerate(ACCESSES.values()):
        for at in (4, -7, FAR):
            with pytest.raises(DiagnosticException, match=message):
                pcf_xdsl.dispatch(module, device=device, **arguments(which, at))
        pcf_xdsl.dispatch(module, device=device, **arguments(which, 3))


def test_with_no_checks_it_is_still_harmless(accessing):
    run = vulkan_device().load(accessing, check_bounds=False)
    for which in range(len(ACCESSES)):
        run(**(given := arguments(which, FAR)))
        assert given["buffers"][0, 0][0] > 0


def counting(version):
    return glslang(
        """#version 450
      layout(local_size_x = 4) in;
      layout(binding = 0) buffer X { uint rounds; uint x[]; };
      void main() {
        uint i = gl_GlobalInvocationID.x, value = 1;
        for (uint n = 0; n < (i == 6 ? rounds : 1); n++) value = 3 * value + x[i];
        x[i] = value;
        if (i == 6) return;
        x[i] = 0;
      }""",
        target=version,
    )


@pytest.mark.parametrize("version", ["vulkan1.0", "vulkan1.2"])
def test_what_the_driver_gets_is_valid(version, monkeypatch):
    device, given = vulkan_device(), []
    from pcf_xdsl.native.vulkan import Pipeline

    monkeypatch.setattr(Pipeline, "_compile", lambda self, code, size: given.append(code))
    device.load(binary := counting(version))
    assert len(validate(given[0], target="vulkan1.2")) > len(binary)


def test_a_long_loop_is_right_or_an_error():
    device = vulkan_device()
    run = device.load(counting("vulkan1.2"))
    for rounds in (65_000, *range(65_528, 65_540), 200_000, 5):
        x = np.uint32([rounds, *[0] * 8])
        try:
            run((2,), {(0, 0): x})
        except DiagnosticException as error:
            assert device.hardware.loop_limit and rounds > 65_000 and "65,535 rounds" in str(error)
        else:
            assert x[7] == pow(3, rounds, 2**32)

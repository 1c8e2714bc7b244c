"""Building SPIR-V binaries with other people's compilers, and judging ours with their tools."""

import ctypes
import shutil
import subprocess
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

import pcf_xdsl
from pcf_xdsl.formats.spirv_binary.files import read_binary
from pcf_xdsl.support.cfg_verifier import verify_cfg


def _run(name, *flags, stdin=b"", cwd=None):
    if shutil.which(name) is None:
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([name, *flags], input=stdin, capture_output=True, timeout=120, cwd=cwd)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done.stdout


@cache
def glslang(source, *flags, target="vulkan1.1", file="shader.comp"):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, file).write_text(source)
        _run(
            "glslangValidator", "-V", "--target-env", target, *flags, file, "-o", "out", cwd=folder
        )
        return Path(folder, "out").read_bytes()


@cache
def _slang_library():
    """Slang's Python package has no slangc, but its library takes the same arguments."""
    spec = find_spec("slangpy")
    found = list(Path(spec.origin).parent.glob("libslang-compiler.*")) if spec else []
    if not found:
        pytest.skip("slangpy is not installed")
    library = ctypes.CDLL(str(found[0]))
    library.spCreateSession.restype = library.spCreateCompileRequest.restype = ctypes.c_void_p
    library.spGetDiagnosticOutput.restype = ctypes.c_char_p
    return library, ctypes.c_void_p(library.spCreateSession(None))


def slang(path, *flags):
    library, session = _slang_library()
    request = ctypes.c_void_p(library.spCreateCompileRequest(session))
    words = [str(path), "-target", "spirv", "-entry", "main", "-stage", "compute", *flags]
    arguments = (ctypes.c_char_p * len(words))(*(word.encode() for word in words))
    failed = library.spProcessCommandLineArguments(request, arguments, len(words))
    assert not (failed or library.spCompile(request)), library.spGetDiagnosticOutput(request)
    blob = ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p))()
    assert library.spGetTargetCodeBlob(request, 0, ctypes.byref(blob)) == 0
    # After the three methods of IUnknown come the blob's address and its size.
    method = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p)
    return ctypes.string_at(*(method(blob[0][index])(blob) for index in (3, 4)))


def optimized(binary):
    return _run("spirv-opt", "-O", "-", "-o", "-", stdin=binary)


def linked(*binaries):
    with tempfile.TemporaryDirectory() as folder:
        names = [f"{number}.spv" for number in range(len(binaries))]
        for name, binary in zip(names, binaries, strict=True):
            Path(folder, name).write_bytes(binary)
        _run("spirv-link", "--target-env", "vulkan1.3", *names, "-o", "out", cwd=folder)
        return Path(folder, "out").read_bytes()


def assemble(text, target="spv1.3"):
    return _run("spirv-as", "--target-env", target, "-", "-o", "-", stdin=text.encode())


def disassemble(binary):
    return _run("spirv-dis", "-", stdin=binary).decode()


def validate(binary, *flags, target="vulkan1.3"):
    _run("spirv-val", "--target-env", target, *flags, "-", stdin=binary)
    return binary


def read(binary):
    module = read_binary("shader.spv", binary)
    verify_cfg(module)
    return module


def through_text(binary):
    return pcf_xdsl.parse(str(read(binary)))


def rewritten(binary, *flags):
    """The binary after a trip through our text, once the validator has accepted it."""
    return validate(pcf_xdsl.to_spirv(through_text(binary)), *flags)

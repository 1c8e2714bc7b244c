# A marimo notebook: marimo edit examples/shader_to_llvm.py

import marimo

app = marimo.App(width="medium")


@app.cell
def _():
    import marimo as mo
    import numpy as np

    import pcf_xdsl
    from pcf_xdsl import notebook

    return mo, notebook, np, pcf_xdsl


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    # A shader, from selection to LLVM

    This compute shader replaces each number by the count of Collatz steps that take it to 1.
    It has an early return, a loop, and an `if` inside the loop. In SPIR-V these are
    `spirv.mlir.selection` and `spirv.mlir.loop`: ops that hold blocks of their own.
    """)
    return


@app.cell
def _(mo, notebook, pcf_xdsl):
    shader = pcf_xdsl.parse_file(mo.notebook_dir() / "shader.mlir")
    notebook.show(shader)
    return (shader,)


@app.cell(hide_code=True)
def _(mo):
    lines = mo.ui.slider(0, 12, value=2, label="Lines per block")
    mo.md(f"""
    ## Structured control flow

    A dashed edge enters or leaves one of those ops. Each ends in a merge block, where its paths
    meet again.

    {lines}
    """)
    return (lines,)


@app.cell
def _(lines, notebook, shader):
    notebook.cfg(shader, "main", max_lines=lines.value)
    return


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## To the llvm dialect

    The conversion moves the blocks of each selection and loop into the function.
    """)
    return


@app.cell
def _(notebook, shader):
    pipeline = notebook.steps(shader, "convert-spirv-to-llvm,verify-cfg")
    pipeline[1]
    return (pipeline,)


@app.cell
def _(lines, notebook, pipeline):
    notebook.cfg(pipeline[-1].module, "main", max_lines=lines.value)
    return


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## To LLVM IR, and a run on the CPU

    The rest needs the `jit` extra.
    """)
    return


@app.cell
def _(notebook, pipeline):
    from pcf_xdsl.native.export import to_llvm_ir

    notebook.Listing(to_llvm_ir(pipeline[-1].module))
    return


@app.cell
def _(np, pcf_xdsl, shader):
    numbers = np.array([1, 2, 3, 6, 7, 9, 12, 18, 25, 27], np.uint32)
    pcf_xdsl.dispatch(
        shader,
        groups=(2, 1, 1),
        buffers={(0, 0): numbers},
        push_constants=np.array([len(numbers)], np.uint32),
    )
    np.testing.assert_array_equal(numbers, [0, 1, 7, 8, 16, 19, 9, 20, 23, 111])
    print(numbers)
    return


if __name__ == "__main__":
    app.run()

"""A small function for each of linalg's named ops, and for the forms of the others."""

import re

import numpy as np

from pcf_xdsl.dialects.extensions.linalg.table import ROWS

SIZES = [2, 3, 2, 2, 3, 2, 2, 1, 2]


def array_type(kind, shape, element):
    return f"{kind}<{''.join(f'{size}x' for size in shape)}{element}>"


def named_op(name, source="f32", target="f32", kind="tensor", attributes=()):
    """`@name`, which applies linalg.`name` to its arguments, with strides where it has them."""
    row, attributes = ROWS[name], list(attributes)
    shapes = [(2, 3)] * (row.num_inputs + 1)
    if row.subscripts:
        steps = [[2, 1, 3], [1, 2, 2]] if "strides" in row.takes else []
        steps = [each[: len(row.windows)] for each in steps]
        for key, values in zip(("strides", "dilations"), steps, strict=False):
            attributes.append(f"{key} = dense<{values}> : tensor<{len(values)}xi64>")
        last = [size - 1 for size in SIZES]
        shapes = [[i + 1 for i in m.eval(last[: m.num_dims], [])] for m in row.maps(*steps)]
    types = [array_type(kind, shape, source) for shape in shapes[:-1]]
    if name == "select":
        types[0] = array_type(kind, shapes[0], "i1")
    types = {"fill": [source], "fill_rng_2d": ["f64", "f64", "i32"]}.get(name, types)
    if row.num_inputs == 4:
        types[2:] = ["i32", "i32"]
    out = array_type(kind, shapes[-1], target)
    names = [f"%in{i}" for i in range(len(types))]
    listed = ", ".join(f"{each}: {type}" for each, type in zip(names, types, strict=True))
    op = (
        f"linalg.{name} {{{', '.join(attributes)}}} ins({', '.join(names)} : {', '.join(types)}) "
        f"outs(%out : {out})"
    )
    head = f"func.func @{name}_{source}_{target}({listed}, %out: {out})"
    if kind == "memref":
        return f"{head} {{\n  {op}\n  return\n}}"
    return f"{head} -> {out} {{\n  %r = {op} -> {out}\n  return %r : {out}\n}}"


def element_types(name):
    """Pairs of input and output element types that linalg.`name` takes."""
    row = ROWS[name]
    if row.num_inputs == 4:
        return [("i8", "i32")]
    if name == "div_unsigned" or name.endswith("_unsigned"):
        return [("i8", "i32" if row.subscripts else "i8")]
    if name == "copy":
        return [("f32", "f32"), ("i8", "f32"), ("f32", "i16"), ("f64", "f16"), ("i32", "i8")]
    if name in ("matmul", "dot", "conv_2d_nchw_fchw", "pooling_nchw_max"):
        return [("f32", "f32"), ("f16", "f32"), ("i8", "i32"), ("i32", "i32"), ("i1", "i1")]
    if name in ("add", "mul", "max", "min", "select", "fill"):
        return [("f32", "f32"), ("i32", "i32"), ("i1", "i1")]
    return [("f32", "f32"), ("i32", "i32")] if name in ("sub", "div") else [("f32", "f32")]


def every_named_op(kind="tensor"):
    unsigned = ["cast = #linalg.type_fn<cast_unsigned>"]
    functions = [named_op(name, *types, kind) for name in ROWS for types in element_types(name)]
    functions += [named_op(name, "i8", "i64", kind, unsigned) for name in ("copy", "batch_matmul")]
    return "\n".join(functions)


def arguments_for(function, rng, dynamic=4):
    """Random values for a function's arguments, away from zero so that they can divide."""

    def make(type):
        element = getattr(type, "element_type", type)
        shape = [dynamic if n < 0 else n for n in getattr(type, "get_shape", tuple)()]
        name = str(element)
        if name == "i1":
            values = rng.integers(0, 2, shape).astype(bool)
        elif name[0] == "i":
            values = np.asarray(rng.integers(1, 120, shape) * rng.choice([-1, 1], shape))
            values = values.astype("int64" if name == "index" else f"int{name[1:]}")
        else:
            values = np.asarray(rng.uniform(0.1, 3, shape), f"float{name[1:]}")
        return values if element is not type else values.item()

    return [make(type) for type in function.function_type.inputs]


def generic(maps, ins, outs, body, kind="memref", name="main"):
    """A function that is one linalg.generic on its arguments.

    `maps` is like "ijk: i,k; k,j; i,j", and `ins` and `outs` like ["2x3xf32"]. The body gets `%a`,
    `%b` and so on, and the arrays are `%A`, `%B` and so on.
    """
    loops, results = maps.split(": ")
    results = results.split(";")
    listed = ", ".join(f"affine_map<({', '.join(loops)}) -> ({each})>" for each in results)
    kinds = ", ".join('"parallel"' if loop in results[-1] else '"reduction"' for loop in loops)
    types = [f"{kind}<{each}>" for each in (*ins, *outs)]
    names = [f"%{letter}" for letter in "ABCDEF"[: len(types)]]

    def operands(keyword, part):
        return (
            f"{keyword}({', '.join(names[part])} : {', '.join(types[part])})" if types[part] else ""
        )

    elements = [re.sub(r"^([\d?]+x)*", "", each) for each in (*ins, *outs)]
    args = ", ".join(f"{n.lower()}: {element}" for n, element in zip(names, elements, strict=True))
    returned = ", ".join(types[len(ins) :]) if kind == "tensor" else ""
    values = ", ".join(f"%r{i}" for i in range(len(outs))) if returned else ""
    signature = ", ".join(f"{n}: {type}" for n, type in zip(names, types, strict=True))
    return f"""func.func @{name}({signature}) -> ({returned}) {{
      {values and f"{values} ="}
      linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}
          {operands("ins", slice(len(ins)))} {operands("outs", slice(len(ins), None))} {{
      ^bb0({args}):
        {body}
      }} {returned and f"-> ({returned})"}
      return {values and f"{values} : {returned}"}
    }}"""


def relayout(name, plain, packed, options, kind="memref", padding=False, function="main"):
    """A function of the source, the destination, a padding value and a tile size."""
    source, dest = (
        f"{kind}<{each}xf32>" for each in (plain, packed)[:: 1 if name == "pack" else -1]
    )
    pad = "padding_value(%pad : f32)" if padding else ""
    op = f"linalg.{name} %a {pad} {options} into %b : {source} -> {dest}"
    head = f"func.func @{function}(%a: {source}, %b: {dest}, %pad: f32, %n: index)"
    if kind == "memref":
        return f"{head} {{ {op}\n return }}"
    return f"{head} -> {dest} {{ %r = {op}\n return %r : {dest} }}"

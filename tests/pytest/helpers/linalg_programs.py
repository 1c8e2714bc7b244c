"""A small function for each of linalg's named ops, and for the forms of the others."""

from pcf_xdsl.dialects.extensions.linalg.table import ROWS

SIZES = [2, 3, 2, 4, 3, 2, 3, 2, 2]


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

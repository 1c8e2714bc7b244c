"""Whether a loop's tiles cover its result."""

import numpy as np
import pytest

import pcf_xdsl
from pcf_xdsl.analysis.coverage import covers


@pytest.mark.parametrize(
    ("space", "offsets", "sizes", "strides", "wanted"),
    [
        ("= (0, 0) to (4, 6) step (2, 3)", "%i, %j", (2, 3), "1, 1", True),
        ("= (0, 0) to (6, 4) step (3, 2)", "%j, %i", (2, 3), "1, 1", True),
        ("in (4, 1)", "%i, 0", (1, 6), "1, 1", True),
        ("in (4, 0)", "%i, 0", (1, 6), "1, 1", False),
        ("in (3, 6)", "%i, %j", (1, 1), "1, 1", False),
        ("in (4, 4)", "%i, %i", (1, 1), "1, 1", False),
        ("= (2, 0) to (4, 6) step (2, 3)", "%i, %j", (2, 3), "1, 1", False),
        ("= (0, 0) to (4, 6) step (2, 3)", "%i, %j", (2, 2), "1, 1", False),
        ("= (0, 0) to (4, 6) step (2, 3)", "%i, %j", (2, 2), "1, 2", False),
    ],
)
def test_tiles(space, offsets, sizes, strides, wanted):
    tile = "tensor<{}x{}xi32>".format(*sizes)
    module = pcf_xdsl.parse(f"""func.func @f(%init: tensor<4x6xi32>) -> tensor<4x6xi32> {{
      %ones = arith.constant dense<1> : {tile}
      %r = scf.forall (%i, %j) {space} shared_outs(%out = %init) -> tensor<4x6xi32> {{
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %ones into %out[{offsets}] {list(sizes)} [{strides}]
            : {tile} into tensor<4x6xi32>
        }}
      }} {{mapping = [#iree_codegen.workgroup_mapping<y>, #iree_codegen.workgroup_mapping<x>]}}
      return %r : tensor<4x6xi32>
    }}""")
    for form in (module, pcf_xdsl.lower(module, "convert-forall-to-pcf")):
        loop = next(op for op in form.walk() if op.name in ("scf.forall", "pcf.loop"))
        assert covers(loop.results[0], [4, 6]) == wanted
    if wanted:
        assert pcf_xdsl.run(module, "f", np.zeros((4, 6), np.int32)).all()

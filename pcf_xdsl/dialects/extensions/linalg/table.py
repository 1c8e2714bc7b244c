"""Every named op, as a row that gives its indexing maps and its body."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir.affine import AffineExpr, AffineMap

from pcf_xdsl.dialects.extensions.linalg import scalars
from pcf_xdsl.dialects.extensions.linalg.scalars import FUNCTIONS, Body, multiply_add, pooled


@dataclass(frozen=True)
class Row:
    """A named op with one output.

    `subscripts` is `loops: input,input->output`, with a letter for each loop. A capital is the
    window of its small letter, so in the first input `h` stands for `h * stride + H * dilation`.
    The loops that the output lacks are reductions. Without subscripts, an op takes any rank.
    """

    body: Body
    num_inputs: int
    subscripts: str = ""
    unsigned: bool = False
    takes: tuple[str, ...] = ()
    """The properties that the op has."""

    @property
    def windows(self) -> str:
        """The loops that a window slides along, in the order of `strides` and `dilations`."""
        loops = self.subscripts.partition(":")[0]
        return "".join(letter for letter in "dhw" if letter.upper() in loops)

    def maps(self, strides: Sequence[int] = (), dilations: Sequence[int] = ()) -> list[AffineMap]:
        loops, operands = self.subscripts.split(": ")
        dims = {letter: AffineExpr.dimension(i) for i, letter in enumerate(loops)}
        ones = [1] * len(self.windows)
        steps = zip(self.windows, strides or ones, dilations or ones, strict=True)
        slid = dims | {x: _scaled(dims[x], s) + _scaled(dims[x.upper()], d) for x, s, d in steps}
        return [
            AffineMap(len(loops), 0, tuple((dims if i else slid)[letter] for letter in letters))
            for i, letters in enumerate(operands.replace("->", ",").split(","))
        ]


def _scaled(dim: AffineExpr, factor: int) -> AffineExpr:
    return dim if factor == 1 else dim * factor


_CAST, _MAPS, _STEPS = ("cast",), ("cast", "indexing_maps"), ("strides", "dilations")

_PRODUCTS = {
    "matmul": ("mnk: mk,kn->mn", _MAPS),
    "batch_matmul": ("bmnk: bmk,bkn->bmn", _MAPS),
    "batch_reduce_matmul": ("bmnk: bmk,bkn->mn", _MAPS),
    "mmt4d": ("mnkxyz: mkxz,nkyz->mnxy", ()),
    "batch_mmt4d": ("bmnkxyz: bmkxz,bnkyz->bmnxy", ()),
    "matvec": ("mk: mk,k->m", ()),
    "vecmat": ("nk: k,kn->n", ()),
    "batch_matvec": ("bmk: bmk,bk->bm", ()),
    "batch_vecmat": ("bnk: bk,bkn->bn", ()),
    "dot": ("k: k,k->", ()),
    "conv_1d": ("wW: w,W->w", ()),
    "conv_2d": ("hwHW: hw,HW->hw", ()),
    "conv_3d": ("dhwDHW: dhw,DHW->dhw", ()),
    "conv_1d_ncw_fcw": ("nfwcW: ncw,fcW->nfw", _STEPS),
    "conv_1d_nwc_wcf": ("nwfWc: nwc,Wcf->nwf", _STEPS),
    "conv_2d_nchw_fchw": ("nfhwcHW: nchw,fcHW->nfhw", _STEPS),
    "conv_2d_ngchw_fgchw": ("ngfhwcHW: ngchw,fgcHW->ngfhw", _STEPS),
    "conv_2d_ngchw_gfchw": ("ngfhwcHW: ngchw,gfcHW->ngfhw", _STEPS),
    "conv_2d_nhwc_fhwc": ("nhwfHWc: nhwc,fHWc->nhwf", _STEPS),
    "conv_2d_nhwc_hwcf": ("nhwfHWc: nhwc,HWcf->nhwf", _STEPS),
    "conv_2d_nhwgc_gfhwc": ("nhwgfHWc: nhwgc,gfHWc->nhwgf", _STEPS),
    "conv_3d_ncdhw_fcdhw": ("nfdhwcDHW: ncdhw,fcDHW->nfdhw", _STEPS),
    "conv_3d_ndhwc_dhwcf": ("ndhwfDHWc: ndhwc,DHWcf->ndhwf", _STEPS),
    "depthwise_conv_1d_ncw_cw": ("nwcW: ncw,cW->ncw", _STEPS),
    "depthwise_conv_1d_nwc_wc": ("nwcW: nwc,Wc->nwc", _STEPS),
    "depthwise_conv_1d_nwc_wcm": ("nwcmW: nwc,Wcm->nwcm", _STEPS),
    "depthwise_conv_2d_nchw_chw": ("nhwcHW: nchw,cHW->nchw", _STEPS),
    "depthwise_conv_2d_nhwc_hwc": ("nhwcHW: nhwc,HWc->nhwc", _STEPS),
    "depthwise_conv_2d_nhwc_hwcm": ("nhwcmHW: nhwc,HWcm->nhwcm", _STEPS),
    "depthwise_conv_3d_ncdhw_cdhw": ("ndhwDHWc: ncdhw,cDHW->ncdhw", _STEPS),
    "depthwise_conv_3d_ndhwc_dhwc": ("ndhwDHWc: ndhwc,DHWc->ndhwc", _STEPS),
    "depthwise_conv_3d_ndhwc_dhwcm": ("ndhwmDHWc: ndhwc,DHWcm->ndhwcm", _STEPS),
}

# Each is a product with two more inputs: the zero points of its factors.
_QUANTIZED = {"quantized_matmul": "matmul", "quantized_batch_matmul": "batch_matmul"} | {
    f"{name}_q": name
    for name in (
        "conv_2d_nchw_fchw",
        "conv_2d_ngchw_gfchw",
        "conv_2d_nhwc_fhwc",
        "conv_2d_nhwc_hwcf",
        "conv_2d_nhwgc_gfhwc",
        "conv_3d_ndhwc_dhwcf",
        "depthwise_conv_2d_nhwc_hwc",
        "depthwise_conv_2d_nhwc_hwcm",
    )
}

_POOLS = {
    "ncw": ("ncwW: ncw,W->ncw", "sum max"),
    "nwc": ("nwcW: nwc,W->nwc", "sum max min max_unsigned min_unsigned"),
    "nchw": ("nchwHW: nchw,HW->nchw", "sum max"),
    "nhwc": ("nhwcHW: nhwc,HW->nhwc", "sum max min max_unsigned min_unsigned"),
    "ndhwc": ("ndhwcDHW: ndhwc,DHW->ndhwc", "sum max min"),
}

_ELEMENTWISE = (
    "abs add ceil div div_unsigned erf exp floor log max min mul negf powf reciprocal round rsqrt "
    "select sqrt square sub tanh"
)


def _function(word: str) -> str:
    """The scalar function that a word in an op's name stands for."""
    return {"sum": "add", "max": "max_signed", "min": "min_signed"}.get(word, word)


def elementwise_row(function: str) -> Row:
    return Row(scalars.elementwise(function), FUNCTIONS[function].arity)


def _quantized_row(product: str) -> Row:
    subscripts, takes = _PRODUCTS[product]
    takes = takes if takes == _STEPS else ()
    return Row(multiply_add, 4, subscripts.replace("->", ",,->"), takes=takes)


ROWS = {
    "copy": Row(scalars.converted, 1, takes=_CAST),
    "fill": Row(scalars.converted, 1),
    "fill_rng_2d": Row(scalars.random_number, 3, "mn: ,,->mn"),
    **{name: elementwise_row(_function(name)) for name in _ELEMENTWISE.split()},
    **{name: Row(multiply_add, 2, text, takes=takes) for name, (text, takes) in _PRODUCTS.items()},
    **{name: _quantized_row(product) for name, product in _QUANTIZED.items()},
    **{
        f"pooling_{layout}_{word}": Row(pooled(_function(word)), 2, text, "_un" in word, _STEPS)
        for layout, (text, words) in _POOLS.items()
        for word in words.split()
    },
}

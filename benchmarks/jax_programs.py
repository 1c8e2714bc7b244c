"""JAX functions, each with the shapes of its float32 arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax, nn


def layer_norm(x: Array, g: Array, b: Array) -> Array:
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * g + b


def jacobi(u: Array) -> Array:
    def step(_: int, u: Array) -> Array:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return u.at[1:-1, 1:-1].set(0.25 * around)

    return lax.fori_loop(0, 10, step, u)


def nbody(p: Array, m: Array) -> Array:
    d = p[:, None, :] - p[:, :, None]
    r = lax.rsqrt((d * d).sum(0) + 0.01)
    return (d * (m * r * r * r)).sum(-1)


def convolution(x: Array, w: Array, b: Array) -> Array:
    layout = "NHWC", "HWIO", "NHWC"
    return nn.relu(lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layout) + b)


def mlp_loss(w1: Array, b1: Array, w2: Array, x: Array, y: Array) -> Array:
    return ((jnp.tanh(x @ w1 / 16 + b1) @ w2 - y) ** 2).mean()


def cross_entropy(logits: Array, labels: Array) -> Array:
    return -(nn.log_softmax(logits) * labels * labels).sum(-1).mean()


def distances(a: Array, b: Array) -> Array:
    return jnp.sqrt(((a[:, None] - b[None]) ** 2).sum(-1))


def group_norm(x: Array) -> Array:
    groups = x.reshape(len(x), 8, -1)
    centred = groups - groups.mean(-1, keepdims=True)
    return (centred * lax.rsqrt(groups.var(-1, keepdims=True) + 1e-5)).reshape(x.shape)


def max_pool(x: Array) -> Array:
    return lax.reduce_window(nn.relu(x), -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


Program = tuple[Callable[..., Any], Sequence[tuple[int, ...]]]
ROWS, ROW = (4096, 1024), (1024,)

LAYERS: dict[str, Program] = {
    "softmax": (lambda x: nn.softmax(x), [ROWS]),
    "layer_norm": (layer_norm, [ROWS, ROW, ROW]),
    "bias_gelu": (lambda x, b: nn.gelu(x + b), [ROWS, ROW]),
    "jacobi": (jacobi, [(1024, 1024)]),
    "nbody": (nbody, [(3, 2048), (2048,)]),
    "dense_relu": (lambda x, w, b: nn.relu(x @ w + b), [(512, 1024), (1024, 1024), ROW]),
    "attention": (lambda q, k, v: nn.softmax(q @ k.swapaxes(1, 2) / 8) @ v, [(8, 512, 64)] * 3),
}
OTHERS: dict[str, Program] = {
    "convolution": (convolution, [(8, 56, 56, 64), (3, 3, 64, 64), (64,)]),
    "mlp_gradient": (
        jax.grad(mlp_loss, (0, 1, 2)),
        [(784, 512), (512,), (512, 10), (512, 784), (512, 10)],
    ),
    "cross_entropy": (cross_entropy, [(4096, 1000)] * 2),
    "column_statistics": (lambda x: (x.mean(0), x.std(0), x.max(0)), [(32768, 128)]),
    "short_softmax": (lambda x: nn.softmax(x), [(400_000, 10)]),
    "short_distances": (distances, [(2000, 10), (1000, 10)]),
    "odd_dense": (lambda x, w, b: nn.silu(x @ w + b), [(509, 769), (769, 1021), (1021,)]),
    "odd_rms_norm": (
        lambda x, g: x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * g,
        [(3001, 1283), (1283,)],
    ),
    "matrix_vector": (lambda a, x, y: (a @ x, y @ a), [(2048, 2048), (2048,), (2048,)]),
    "transposed_sum": (lambda a, b: a.T + b, [(2048, 2048)] * 2),
    "group_norm": (group_norm, [(16, 64, 64, 64)]),
    "max_pool": (max_pool, [(16, 64, 64, 64)]),
}

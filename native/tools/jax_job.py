"""The hardware check's JAX job: it trains a small network on random data."""

from __future__ import annotations

import os
from typing import Callable

# Otherwise JAX takes three quarters of the card as it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
from check_job import DEVICE, main, repeat, say, try_allocator

STEPS_PER_UNIT = 10
WIDTH = 2048 if DEVICE == "cuda" else 64


def loss_of(weights: list[jax.Array], inputs: jax.Array) -> jax.Array:
    outputs = inputs
    for matrix in weights:
        outputs = jnp.tanh(outputs @ matrix)
    return jnp.mean((outputs - inputs) ** 2)


@jax.jit
def step(weights: list[jax.Array], inputs: jax.Array) -> list[jax.Array]:
    return [matrix - 0.01 * slope for matrix, slope in zip(weights, jax.grad(loss_of)(weights, inputs))]


def trainer() -> Callable[[], None]:
    inputs, *weights = [jax.random.normal(jax.random.PRNGKey(seed), (WIDTH, WIDTH)) / 50 for seed in range(5)]

    def run_unit() -> None:
        nonlocal weights
        for _ in range(STEPS_PER_UNIT):
            weights = step(weights, inputs)
        weights[-1].block_until_ready()

    return run_unit


def hello() -> None:
    if DEVICE == "cuda" and jax.default_backend() == "cpu":
        raise SystemExit(f"JAX {jax.__version__} cannot use the GPU.")
    jnp.ones(1).block_until_ready()
    say(version=jax.__version__)


def work(seconds: float) -> None:
    repeat(seconds, trainer())


def memory(under_bytes: float, over_bytes: float) -> None:
    def borrow(size: int) -> None:
        jnp.ones(size // 4, dtype=jnp.float32).block_until_ready()

    try_allocator("XLA", under_bytes, over_bytes, borrow, lambda error: "RESOURCE_EXHAUSTED" in str(error))


main(hello, work, memory)

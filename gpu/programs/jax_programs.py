"""JAX programs, with every setting as it comes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from printout import COUNT, Arrays, in_rounds, run


def working_set(*shape: int) -> Arrays:
    """Whole numbers from 0 to 7, as floats."""

    def fill(seed: Any) -> Any:
        bits = (lax.iota(jnp.uint32, int(np.prod(shape))) + seed) * jnp.uint32(2654435761)
        return (((bits ^ bits >> 15) * jnp.uint32(2246822519)) >> 29).astype(jnp.float32).reshape(shape)

    jitted = jax.jit(fill)
    return [jitted(np.uint32(seed * 99991)) for seed in range(COUNT)]


def jitted_steps() -> Arrays:
    """The sums are of small whole numbers, so they are exact whichever kernel the autotuner picks."""

    def step(a: Any, b: Any) -> Any:
        hidden = (a @ b[:256]) % 11
        hidden = (hidden + hidden.sum(0) % 5 + hidden.sum(1, keepdims=True)) % 13
        return (jnp.roll(hidden, 1, 0) + b + (hidden.T[:, :256] % 3).sum(1)) % 7

    return in_rounds(working_set(32768, 256), jax.jit(step), rounds=2)


def loops() -> Arrays:
    def scanned(a: Any, b: Any) -> Any:
        def body(carry: Any, pair: Any) -> Any:
            carry = (3 * carry + pair[0] + pair[1]) % 251
            return carry, carry

        return lax.scan(body, b[-1], (a, b))[1]

    def repeated(a: Any, b: Any) -> Any:
        def body(state: Any) -> Any:
            return state[0] + 1, (3 * jnp.roll(state[1], 1, 1) + b) % 251

        return lax.while_loop(lambda state: state[0] < 2 + b[0, 0] % 2, body, (0, a))[1]

    return in_rounds(working_set(4, 2 << 20), jax.jit(scanned), jax.jit(repeated), rounds=2)


def convolutions() -> Arrays:
    weight = jnp.asarray(np.random.default_rng(0).normal(0, 1 / 34, (32, 32, 3, 3)), jnp.float32)

    def step(a: Any, b: Any, weight: Any) -> Any:
        features, pull_back = jax.vjp(lambda x: lax.conv(x, weight, (1, 1), "SAME", precision="highest"), b)
        return jnp.tanh(0.25 * (features + pull_back(a)[0]) + 0.5 * a)

    jitted = jax.jit(step)
    return in_rounds(working_set(64, 32, 64, 64), lambda a, b: jitted(a, b, weight), rounds=2)


def batched_linalg() -> Arrays:
    def solve(a: Any, b: Any) -> Any:
        return 256 * jnp.linalg.solve(a + 256 * jnp.eye(32), b)

    def factor(a: Any, b: Any) -> Any:
        return 0.5 * a + jnp.tanh(jnp.linalg.cholesky(b + b.mT + 1024 * jnp.eye(32)))

    return in_rounds(working_set(8192, 32, 32), jax.jit(solve), jax.jit(factor), rounds=2)


if __name__ == "__main__":
    programs = (jitted_steps, loops, convolutions, batched_linalg)
    # Naming the back end makes it an error for JAX to fall back to the CPU.
    run(programs, lambda arrays: (jax.devices("gpu"), jax.block_until_ready(arrays)), np.asarray)

"""Jitted JAX as a peer, for the scans. It has no events, so the host times batches of queued runs."""

import collections
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from peers_cases import Array, Case, Input, Peer, Way, median_of_samples, runs_per_sample

CACHE_BYTES = 64 << 20  # JAX does not tell the size of L2; this covers an H100 or an H200
UNROLL = 8  # each pass of a loop costs a GPU some microseconds

Forward = Callable[[Array, Array, Array], Array]


def product(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision="highest")  # f32, as ptxkit computes, and not tf32


def ssm_scan(a: Array, b: Array, c: Array, x: Array) -> Sequence[Array]:
    def compose(first: Sequence[Array], second: Sequence[Array]) -> Sequence[Array]:
        return second[0] * first[0], second[0] * first[1] + second[1]

    steps = jnp.broadcast_to(a[..., None], b.shape), b * x[:, None]
    _, states = jax.lax.associative_scan(compose, steps, axis=2)
    return [(c[..., None] * states).sum(1)]


# In the next three, `emit` is [T, B, S].


def forward_in_logarithms(start: Array, trans: Array, emit: Array) -> Array:
    def step(alpha: Array, scores: Array) -> tuple[Array, None]:
        return jax.nn.logsumexp(alpha[:, :, None] + trans, axis=1) + scores, None

    return jax.nn.logsumexp(jax.lax.scan(step, start + emit[0], emit[1:], unroll=UNROLL)[0], axis=1)


def forward_by_products(start: Array, trans: Array, emit: Array) -> Array:
    """A matrix product for each step. Unlike ptxkit, it loses a state that falls about 100 nats behind."""
    weights = jnp.exp(trans)

    def step(alpha: Array, scores: Array) -> tuple[Array, None]:
        top = alpha.max(1, keepdims=True)
        return jnp.log(product(jnp.exp(alpha - top), weights)) + top + scores, None

    return jax.nn.logsumexp(jax.lax.scan(step, start + emit[0], emit[1:], unroll=UNROLL)[0], axis=1)


def best_path(start: Array, trans: Array, emit: Array) -> Sequence[Array]:
    def step(delta: Array, scores: Array) -> tuple[Array, Array]:
        choices = delta[:, :, None] + trans
        return choices.max(1) + scores, choices.argmax(1)

    def step_back(state: Array, origins: Array) -> tuple[Array, Array]:
        return jnp.take_along_axis(origins, state[:, None], axis=1, mode="clip")[:, 0], state

    delta, origins = jax.lax.scan(step, start + emit[0], emit[1:], unroll=UNROLL)
    first, rest = jax.lax.scan(step_back, delta.argmax(1), origins, reverse=True, unroll=UNROLL)
    return jnp.concatenate([first[None], rest]).T, delta.max(1)


def hmm_forward(forward: Forward, start: Array, trans: Array, emit: Array) -> Sequence[Array]:
    return [forward(start, trans, emit.swapaxes(0, 1))]


def viterbi(start: Array, trans: Array, emit: Array) -> Sequence[Array]:
    return best_path(start, trans, emit.swapaxes(0, 1))


def crf_decode(forward: Forward, weights: Array, trans: Array, x: Array) -> Sequence[Array]:
    chain = jnp.zeros(len(trans)), trans, product(x.swapaxes(0, 1), weights.T)
    return *best_path(*chain), forward(*chain)


def ways_of(case: Case) -> dict[str, Way]:
    if case.operation == "ssm_scan":
        return {"associative_scan": ssm_scan}
    if case.operation == "viterbi":
        return {"scan": viterbi}
    operation: Way = hmm_forward if case.operation == "hmm_forward" else crf_decode
    return {
        "scan in logarithms": functools.partial(operation, forward_in_logarithms),
        "scan of matrix products": functools.partial(operation, forward_by_products),
    }


def make(spec: Input, random: np.random.Generator) -> Array:
    """Past a million elements the values repeat, so that gigabytes fill quickly and nothing is compiled."""
    count = min(math.prod(spec.shape), 1_000_003)
    values = random.random(count) if spec.values == "decays" else random.normal(size=count)
    if spec.values == "log_probabilities":
        values -= np.log(spec.shape[-1]) + 0.5  # so that a row's exponentials sum to about 1
    return np.resize(values.astype(np.float32), spec.shape)


class JaxPeer(Peer):
    def compile(self, way: Any) -> None:
        way.lower(*(jax.ShapeDtypeStruct(spec.shape, np.float32) for spec in self.case.inputs())).compile()

    def make_copies(self) -> list[list[Array]]:
        random = np.random.default_rng(1)
        inputs = [make(spec, random) for spec in self.case.inputs()]
        return [
            jax.device_put(inputs) for _ in range(self.case.copies(CACHE_BYTES) if self.case.on_gpu else 2)
        ]

    def to_host(self, array: Array) -> Array:
        return np.asarray(array, np.float64)

    def seconds_of(self, way: Way, copies: Sequence[Sequence[Array]]) -> float:
        def sample(runs: int, count: int) -> list[float]:
            times = []
            for _ in range(count):
                start = time.perf_counter()
                outputs = (way(*copies[turn % len(copies)]) for turn in range(runs))
                jax.block_until_ready(list(collections.deque(outputs, maxlen=len(copies))))
                times.append(time.perf_counter() - start)
            return times

        # Samples are five times the usual length, so that the wait at the end of each is lost in them.
        runs = runs_per_sample(sample(1, 1)[0] / 5, len(copies))
        return median_of_samples(functools.partial(sample, runs)) / runs


def jitted(case: Case) -> Peer:
    return JaxPeer(case, {name: jax.jit(way) for name, way in ways_of(case).items()})

"""The softmax family in Triton as a peer: both usual kernels, with launches that an autotuner would try."""

import functools
from collections.abc import Sequence
from typing import Any

import triton
import triton.language as tl
from peers_cases import Array, Case, Peer
from peers_torch import TorchPeer


@triton.jit
def load_logits(x, mask, KIND: tl.constexpr, POLICY: tl.constexpr):
    if KIND == "softmin":
        values = -tl.load(x, mask=mask, other=float("inf"), eviction_policy=POLICY).to(tl.float32)
    else:
        values = tl.load(x, mask=mask, other=-float("inf"), eviction_policy=POLICY).to(tl.float32)
    return values


@triton.jit
def normalize(shifted, total, KIND: tl.constexpr):
    if KIND == "log_softmax":
        result = shifted - tl.log(total)
    else:
        result = tl.exp(shifted) * (1 / total)
    return result


@triton.jit
def rows_in_registers(
    x, y, rows, KIND: tl.constexpr, N: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    col = tl.arange(0, BLOCK)[None, :]
    inside = (row < rows) & (col < N)
    values = load_logits(x + row * N + col, inside, KIND, "")
    top = tl.max(values, axis=1)[:, None]
    total = tl.sum(tl.exp(values - top), axis=1)[:, None]
    if KIND == "logsumexp":
        tl.store(y + row, top + tl.log(total), mask=row < rows)
    else:
        tl.store(y + row * N + col, normalize(values - top, total, KIND), mask=inside)


@triton.jit
def row_in_two_passes(
    x, y, rows, KIND: tl.constexpr, N: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr
):
    """The second pass goes backwards, to meet what the cache still holds."""
    start = tl.program_id(0).to(tl.int64) * N
    top = tl.full([], -float("inf"), tl.float32)
    total = tl.full([], 0, tl.float32)
    for first in range(0, N, BLOCK):
        col = first + tl.arange(0, BLOCK)
        values = load_logits(x + start + col, col < N, KIND, "")
        new_top = tl.maximum(top, tl.max(values))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(values - new_top))
        top = new_top
    if KIND == "logsumexp":
        tl.store(y + tl.program_id(0), top + tl.log(total))
    else:
        for done in range(0, N, BLOCK):
            col = (N - 1) // BLOCK * BLOCK - done + tl.arange(0, BLOCK)
            result = normalize(load_logits(x + start + col, col < N, KIND, "evict_first") - top, total, KIND)
            tl.store(y + start + col, result, mask=col < N, eviction_policy="evict_first")


def launch(kind: str, kernel: Any, rows: int, block: int, warps: int, x: Array) -> Sequence[Array]:
    y = x.new_empty(len(x) if kind == "logsumexp" else x.shape)
    kernel[(triton.cdiv(len(x), rows),)](x, y, len(x), kind, x.shape[1], rows, block, num_warps=warps)
    return [y]


def softmax(case: Case) -> Peer:
    width = triton.next_power_of_2(case.sizes["n"])
    launches: list[tuple[Any, int, int, int]] = []  # the kernel, and a block's rows, columns and warps
    if width <= 65536:
        rows = max(1, 2048 // width)
        warp_counts = sorted({min(rows * width // each, 32) for each in (256, 512, 1024)})
        launches += [(rows_in_registers, rows, width, warps) for warps in warp_counts]
    if width > 8192:
        launches += [(row_in_two_passes, 1, 4096, 8), (row_in_two_passes, 1, 16384, 32)]
    return TorchPeer(
        case,
        {
            f"{kernel.fn.__name__}, {rows} x {block}, {warps} warps": functools.partial(
                launch, case.operation, kernel, rows, block, warps
            )
            for kernel, rows, block, warps in launches
        },
    )

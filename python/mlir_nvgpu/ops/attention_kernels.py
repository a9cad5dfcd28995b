"""Attention forward: one kernel for Hopper's wgmma, and one for `mma.sync`.

A block takes a tile of one head's queries, and walks over the keys with a running softmax. The
scores never leave the registers. `scale` includes log2(e), so that weights are powers of two.
"""

from typing import Any, NamedTuple

import numpy as np

from mlir_nvgpu import lang as nl
from mlir_nvgpu.ops.attention_op import AttentionConfig

# A row that has seen no key yet has this peak, since -inf minus -inf would be NaN.
_LOWEST = -3e38
_FRAGMENT_COLUMNS = 8


class _Work(NamedTuple):
    """One block's tile."""

    batch: Any
    head: Any
    shared_head: Any  # of the keys and values
    first: Any  # query
    steps: Any
    open_steps: Any  # the first so many need no mask


def _count_tiles(q: Any, config: AttentionConfig) -> Any:
    """Of one head, in whole clusters."""
    return nl.cdiv(q.shape[2], config.queries * config.cluster) * config.cluster


def _find_work(number: Any, q: Any, k: Any, causal: bool, config: AttentionConfig) -> _Work:
    # In 32 bits and with no sign, as other divisions are slow.
    tiles = np.uint32(_count_tiles(q, config))
    heads, shared_heads = np.uint32(q.shape[1]), np.uint32(k.shape[1])
    rest, tile = divmod(np.uint32(number), tiles)
    batch, head = divmod(rest, heads)
    # The last queries see the most keys, so they start first.
    first, keys = int(tiles - 1 - tile) * config.queries, k.shape[2]
    seen_by_any = min(keys, first + config.queries) if causal else keys
    seen_by_all = min(keys, first + 1) if causal else keys
    steps = nl.cdiv(seen_by_any, config.keys), seen_by_all // config.keys
    return _Work(int(batch), int(head), int(head // (heads // shared_heads)), first, *steps)


def _masked(scores: Any, work: _Work, step: Any, keys: Any, causal: bool) -> Any:
    rows, columns = scores.shape
    start = step * columns
    last = np.int32(min(keys - start, columns) - 1)
    if causal:
        diagonal = nl.arange(rows, np.int32)[:, None] + np.int32(min(work.first - start, columns))
        last = np.minimum(diagonal, last)
    return np.where(nl.arange(columns, np.int32) <= last, scores, -np.inf)


def _weigh(scores: Any, scale: Any, peak: Any) -> tuple[Any, Any, Any]:
    """The weights, the factor for the sums so far, and each row's new peak."""
    higher = np.fmax(peak, nl.reduce(np.fmax, scores, axis=1, keepdims=True) * scale)
    return nl.fast_exp2(scores * scale - higher), nl.fast_exp2(peak - higher), higher


def _store(out: Any, work: _Work, sums: Any, total: Any, tma: bool) -> None:
    place = work.batch, work.head, nl.span(work.first, sums.shape[0]), slice(sums.shape[1])
    out.store(place, sums * nl.fast_divide(1.0, total), tma=tma)


def _check_shapes(q: Any, k: Any, v: Any, out: Any, width: int) -> None:
    """For a caller of the exported kernel."""
    assert q.shape == out.shape and k.shape == v.shape
    assert q.shape[0] == k.shape[0] and q.shape[3] == k.shape[3] and q.shape[3] <= width
    assert k.shape[2] > 0 and k.shape[1] > 0 and q.shape[1] % max(k.shape[1], 1) == 0


def with_wgmma(
    q: Any, k: Any, v: Any, scale: Any, out: Any, *, width: int, causal: bool, config: Any
) -> None:
    """One warpgroup only starts TMA copies. The others take turns at the tensor cores, and each
    runs its softmax while its own product with the previous values is still under way."""
    _check_shapes(q, k, v, out, width)
    count = q.shape[0] * q.shape[1] * _count_tiles(q, config)
    assert count < 2**31
    blocks = min(count, config.persistent_blocks) if config.persistent_blocks else count
    with nl.grid(blocks, cluster=config.cluster) as block:
        numbers = range(block, count, blocks) if config.persistent_blocks else [block]
        q_ring, k_ring, v_ring = nl.Ring(1), nl.Ring(config.stages), nl.Ring(config.stages)
        # The loop over tiles takes registers from the warps that copy, too.
        budget = (40, 232) if config.persistent_blocks else (24, 240)
        few, many = budget if config.warps > 4 else (None, None)

        with nl.role(warps=4, registers=few):
            for number in numbers:
                work = _find_work(number, q, k, causal, config)
                q_ring.fill(q[work.batch, work.head, nl.span(work.first, config.queries), :width])
                # The last keys come first, as only they need a mask.
                for step in reversed(range(work.steps)):
                    place = work.batch, work.shared_head, nl.span(step * config.keys, config.keys)
                    k_ring.fill(k[(*place, slice(width))], multicast=0)
                    v_ring.fill(v[(*place, slice(width))], multicast=0)

        with nl.role(warps=config.warps, registers=many):
            for number in numbers:
                work = _find_work(number, q, k, causal, config)
                query = q_ring.wait()
                scores = query @ k_ring.wait().T
                k_ring.release()
                scores = _masked(scores, work, work.steps - 1, k.shape[2], causal)
                weights, _, peak = _weigh(scores, scale, _LOWEST)
                total = weights.sum(axis=1, keepdims=True)
                weights, sums = weights.astype(v.dtype), nl.zeros((config.queries, width))

                open_steps = min(work.open_steps, work.steps - 1) if causal else work.steps - 1
                loops = [(True, range(open_steps, work.steps - 1)), (False, range(open_steps))]
                # With tiles that are alike, only the first step meets the diagonal.
                for needs_mask, steps in loops[not causal or config.queries == config.keys :]:
                    for step in reversed(steps):
                        key, value = k_ring.wait(), v_ring.wait()
                        with nl.turn():
                            scores = query @ key.T
                            sums = nl.dot(weights, value, sums)
                        k_ring.release()
                        if needs_mask:
                            scores = _masked(scores, work, step, k.shape[2], causal)
                        scores, decay, peak = _weigh(scores, scale, peak)
                        total = total * decay + scores.sum(axis=1, keepdims=True)
                        v_ring.release()
                        weights, sums = scores.astype(v.dtype), sums * decay

                q_ring.release()
                sums = nl.dot(weights, v_ring.wait(), sums)
                v_ring.release()
                _store(out, work, sums, total, config.tma_store)


def with_mma_sync(
    q: Any, k: Any, v: Any, scale: Any, out: Any, *, width: int, causal: bool, config: Any
) -> None:
    """All warps copy and multiply, with the next keys and values on their way."""
    _check_shapes(q, k, v, out, width)
    count = q.shape[0] * q.shape[1] * _count_tiles(q, config)
    assert count < 2**31
    with nl.grid(count, warps=config.warps) as block:
        work = _find_work(block, q, k, causal, config)
        query = nl.share(q[work.batch, work.head, nl.span(work.first, config.queries), :width])
        peak = nl.full((config.queries, 1), _LOWEST, np.float32)
        # Each lane keeps its own part of a row's total, so that lanes meet only at the end.
        totals = nl.zeros((config.queries, _FRAGMENT_COLUMNS))
        sums = nl.zeros((config.queries, width))

        ring = nl.Ring(config.stages)

        def fill(step: Any, may_be_over: bool = True) -> None:
            keys = nl.span(step * config.keys, config.keys)
            place = work.batch, work.shared_head, keys, slice(width)
            ring.fill(k[place], v[place], when=step < work.steps if may_be_over else True)

        for step in nl.unrolled(range(config.stages - 1)):
            fill(step)
        # The first loop needs neither a mask nor a test before it fills.
        inner = max(min(work.open_steps, work.steps - config.stages + 1), 0)
        for is_near_end, steps in (False, range(inner)), (True, range(inner, work.steps)):
            for step in steps:
                key, value = ring.wait(ahead=config.stages - 2)
                fill(step + config.stages - 1, is_near_end)
                scores = query @ key.T
                if is_near_end:
                    scores = _masked(scores, work, step, k.shape[2], causal)
                weights, decay, peak = _weigh(scores, scale, peak)
                totals *= decay
                for first in nl.unrolled(range(0, config.keys, _FRAGMENT_COLUMNS)):
                    totals += weights[:, first : first + _FRAGMENT_COLUMNS]
                sums = nl.dot(weights.astype(v.dtype), value, sums * decay)
                ring.release()
        _store(out, work, sums, totals.sum(axis=1, keepdims=True), tma=False)

"""Attention forward: one kernel for Hopper's wgmma, and one for `mma.sync`.

A block takes a tile of one head's queries, and walks over the keys with a running softmax. The
scores never leave the registers.
"""

from contextlib import nullcontext
from typing import Any

import numpy as np

from mlir_nvgpu import lang as nl
from mlir_nvgpu.ops.fmha import running_softmax
from mlir_nvgpu.ops.fmha.results import Results
from mlir_nvgpu.ops.fmha.tiles import Work, share_tiles

# The registers of the producer and of the consumers, by the consumers' warps.
_BUDGETS = {8: (40, 232), 12: (32, 160)}


def _masked(scores: Any, work: Work, step: Any, keys: Any, causal: bool) -> Any:
    rows, columns = scores.shape
    start = step * columns
    last = np.int32(min(keys - start, columns) - 1)
    if causal:
        diagonal = nl.arange(rows, np.int32)[:, None] + np.int32(min(work.first - start, columns))
        last = np.minimum(diagonal, last)
    return np.where(nl.arange(columns, np.int32) <= last, scores, -np.inf)


def _weigh(scores: Any, scale: Any, dtype: Any, rows: Any, config: Any) -> Any:
    step = running_softmax.SpeculativeStep if config.speculative else running_softmax.Step
    return step(scores, scale, dtype, rows, config.polynomials)


def _check_shapes(q: Any, k: Any, v: Any, out: Any, width: int) -> None:
    """For a caller of the exported kernel."""
    assert q.shape == out.shape and k.shape == v.shape
    assert q.shape[0] == k.shape[0] and q.shape[3] == k.shape[3] and q.shape[3] <= width
    assert k.shape[2] > 0 and k.shape[1] > 0 and q.shape[1] % max(k.shape[1], 1) == 0


def with_wgmma(
    q: Any, k: Any, v: Any, scale: Any, out: Any, *, width: int, causal: bool, config: Any
) -> None:
    """One warpgroup only starts TMA copies. The others take turns at the tensor cores
    (ping-pong), so that one's softmax or epilogue hides behind another's products."""
    _check_shapes(q, k, v, out, width)
    tiles, keys = share_tiles(q, k, causal, config), k.shape[2]
    results = Results(out, tiles, width)
    few, many = _BUDGETS.get(config.warps, (None, None))
    if config.warps == 8 and not config.persistent_blocks and not config.split_blocks:
        few, many = 24, 240
    turn = nl.turn if config.take_turns else nullcontext
    with nl.grid(tiles.blocks, cluster=config.cluster, early=config.early) as block:
        q_ring = nl.Ring(config.query_stages)
        k_ring = nl.Ring(config.stages, prefetch=config.prefetch)
        v_ring = nl.Ring(config.stages, prefetch=config.prefetch)

        with nl.role(warps=4, registers=few):
            for number in tiles.numbers(block):
                work = tiles.find(block, number)
                q_ring.fill(q[work.batch, work.head, nl.span(work.first, config.queries), :width])
                # The last keys come first, as only they need a mask.
                for step in reversed(range(work.start, work.end)):
                    place = work.batch, work.shared_head, nl.span(step * config.keys, config.keys)
                    k_ring.fill(k[(*place, slice(width))], multicast=0)
                    v_ring.fill(v[(*place, slice(width))], multicast=0)

        with nl.role(warps=config.warps, registers=many):
            for number in tiles.numbers(block):
                work = tiles.find(block, number)
                query, key, last = q_ring.wait(), k_ring.wait(), work.end - 1
                with turn():
                    scores = query @ key.T
                k_ring.release()
                if causal or work.open_end <= last:
                    scores = _masked(scores, work, last, keys, causal)
                weights, rows = running_softmax.start(scores, scale, v.dtype)
                sums = nl.zeros((config.queries, width))

                inner = min(work.open_end, last) if causal else last
                loops = [(True, range(inner, last)), (False, range(work.start, inner))]
                # With tiles that are alike, only the first step meets the diagonal.
                for needs_mask, steps in loops[not causal or config.queries == config.keys :]:
                    for step in reversed(steps):
                        key, value = k_ring.wait(), v_ring.wait()
                        with turn():
                            if config.overlap:
                                scores, sums = query @ key.T, nl.dot(weights, value, sums)
                            else:
                                sums, scores = nl.dot(weights, value, sums), query @ key.T
                        if not config.overlap:
                            v_ring.release()
                        k_ring.release()
                        if needs_mask:
                            scores = _masked(scores, work, step, keys, causal)
                        weighed = _weigh(scores, scale, v.dtype, rows, config)
                        if config.overlap:
                            v_ring.release()
                        weights, rows, sums = weighed.finish(sums)

                q_ring.release()
                value = v_ring.wait()
                with turn():
                    sums = nl.dot(weights, value, sums)
                v_ring.release()
                results.store(work, sums, rows)
    results.join(scale)


def with_mma_sync(
    q: Any, k: Any, v: Any, scale: Any, out: Any, *, width: int, causal: bool, config: Any
) -> None:
    """All warps copy and multiply, with the next keys and values on their way."""
    _check_shapes(q, k, v, out, width)
    tiles = share_tiles(q, k, causal, config)
    results = Results(out, tiles, width)
    with nl.grid(tiles.blocks, warps=config.warps, early=config.early) as block:
        work = tiles.find(block, 0)
        query = nl.share(q[work.batch, work.head, nl.span(work.first, config.queries), :width])
        column = config.queries, 1
        peak = nl.full(column, running_softmax.LOWEST, np.float32)
        rows = running_softmax.Rows(peak, nl.full(column, np.inf, np.float32), nl.zeros(column))
        sums, ring = nl.zeros((config.queries, width)), nl.Ring(config.stages)

        def fill(step: Any, may_be_over: bool = True) -> None:
            keys = nl.span(step * config.keys, config.keys)
            place = work.batch, work.shared_head, keys, slice(width)
            ring.fill(k[place], v[place], when=step < work.end if may_be_over else True)

        for step in nl.unrolled(range(config.stages - 1)):
            fill(work.start + step)
        # The first loop needs neither a mask nor a test before it fills.
        inner = max(min(work.open_end, work.end - config.stages + 1), work.start)
        for is_near_end, steps in (False, range(work.start, inner)), (True, range(inner, work.end)):
            for step in steps:
                key, value = ring.wait(ahead=config.stages - 2)
                fill(step + config.stages - 1, is_near_end)
                scores = query @ key.T
                if is_near_end:
                    scores = _masked(scores, work, step, k.shape[2], causal)
                weighed = _weigh(scores, scale, v.dtype, rows, config)
                weights, rows, sums = weighed.finish(sums)
                sums = nl.dot(weights, value, sums)
                ring.release()
        results.store(work, sums, rows)
    results.join(scale)

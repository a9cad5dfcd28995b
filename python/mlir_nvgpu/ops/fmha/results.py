"""Where an attention kernel's tiles go: to the result, or first to a second kernel that joins
the parts of rows whose keys were split over blocks."""

from typing import Any

import numpy as np

from mlir_nvgpu import lang as nl
from mlir_nvgpu.ops.fmha.running_softmax import LOWEST, Rows
from mlir_nvgpu.ops.fmha.tiles import MOST_SPLITS, Tiles, Work

_JOINED_TOGETHER = 16


class Results:
    """Made on the host."""

    def __init__(self, out: Any, tiles: Tiles, width: int) -> None:
        self.out, self.config, self.splits, self.width = out, tiles.config, tiles.splits, width
        if self.config.split_blocks:
            shape = *out.shape[:3], self.splits
            self.sums = nl.empty((*shape, width), np.float32)
            self.peaks, self.totals = nl.empty(shape, np.float32), nl.empty(shape, np.float32)

    def store(self, work: Work, sums: Any, rows: Rows) -> None:
        place = work.batch, work.head, nl.span(work.first, len(sums))
        if self.config.split_blocks:
            self.sums[(*place, work.split, slice(self.width))] = sums
            column = *place, nl.span(work.split, 1)
            self.peaks[column], self.totals[column] = rows.peak, rows.total
        else:
            result = sums * nl.fast_divide(1.0, rows.total)
            self.out.store((*place, slice(self.width)), result, tma=self.config.tma_store)

    def join(self, scale: Any) -> None:
        if not self.config.split_blocks:
            return
        batches, heads, queries, _ = self.out.shape
        with nl.grid(batches * heads * queries, early=self.config.early) as block:
            rest, query = divmod(np.uint32(block), np.uint32(queries))
            batch, head = divmod(rest, np.uint32(heads))
            row = int(batch), int(head), int(query)

            def load_peaks(first: Any, count: int) -> Any:
                is_there = nl.arange(count) < self.splits - first
                return np.where(is_there, self.peaks[(*row, nl.span(first, count))], LOWEST)

            peak = nl.reduce(np.fmax, load_peaks(0, MOST_SPLITS))
            sums, totals = nl.zeros((_JOINED_TOGETHER, self.width)), nl.zeros((_JOINED_TOGETHER, 1))
            for first in range(0, self.splits, _JOINED_TOGETHER):
                parts = *row, nl.span(first, _JOINED_TOGETHER)
                weights = nl.fast_exp2((load_peaks(first, _JOINED_TOGETHER) - peak) * scale)[
                    :, None
                ]
                sums += weights * self.sums[(*parts, slice(self.width))]
                totals += weights * self.totals[parts][:, None]
            self.out[(*row, slice(self.width))] = sums.sum(axis=0) / totals.sum()

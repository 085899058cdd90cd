"""Cache the activations of source images: a change at layer k leaves earlier layers unchanged."""

import numpy as np
import torch
from torch import Tensor

from cuda_ops.fused import Rows
from stylegan2_ada.compiled import CompiledSynthesis, State

MAX_CACHE_BYTES = 2**30


class ActivationCache:
    """Keeps the activations of the last call's sources. Results stay bit-identical."""

    def __init__(self, synthesis: CompiledSynthesis) -> None:
        self._synthesis = synthesis
        self._slots: dict[bytes, int] = {}
        self._activations: list[tuple[Tensor, Tensor | None]] = []  # (x, image) after each step

    def __call__(self, ws: Tensor, sources: Tensor) -> Tensor:
        """Return the images of ws, reusing the leading layers that each shares with its source."""
        differs = (ws.numpy() != sources.numpy()).any(axis=2)
        starts = differs.argmax(axis=1)  # 0 also where nothing differs
        slots = self._assign_slots(sources, np.flatnonzero(starts))
        starts[slots < 0] = 0
        parts, order = [], np.argsort(starts, kind="stable")
        for start in np.unique(starts).tolist():
            rows = np.flatnonzero(starts == start)
            state, index = self._synthesis.start(len(rows)), torch.from_numpy(slots[rows])
            if start:
                x, image = self._activations[start - 1]
                state = State(Rows(x, index), None if image is None else Rows(image, index))
            parts.append(self._synthesis.resume(torch.from_numpy(ws.numpy()[rows]), start, state))
        return parts[0] if len(parts) == 1 else torch.cat(parts)[np.argsort(order)]

    def _assign_slots(self, sources: Tensor, wanted: np.ndarray) -> np.ndarray:
        """Return the slot of each source, or −1 if it is not wanted or there is no room."""
        slots = np.full(len(sources), -1)
        if not len(wanted):
            return slots
        self._activations = self._activations or self._allocate(sources[:1])
        values = sources.numpy()
        keys = [values[row].tobytes() for row in wanted]
        self._slots = {key: self._slots[key] for key in keys if key in self._slots}
        new = {key: row for key, row in zip(keys, wanted, strict=True) if key not in self._slots}
        if new:
            capacity = min(len(self._activations[0][0]), len(self._slots) + len(new))
            free = sorted(set(range(capacity)) - set(self._slots.values()))[: len(new)]
            self._fill(sources[list(new.values())[: len(free)]], free)
            self._slots.update(zip(new, free, strict=False))
        slots[wanted] = [self._slots.get(key, -1) for key in keys]
        return slots

    def _allocate(self, example: Tensor) -> list[tuple[Tensor, Tensor | None]]:
        """Allocate the cache. Only the slots that are written take up physical memory."""
        *states, _ = self._synthesis.run_steps(example, 0, self._synthesis.start(1))
        bytes_each = sum(part.tensor.nbytes for state in states for part in state if part)

        def allocate(part: Rows) -> Tensor:
            return part.tensor.new_empty(MAX_CACHE_BYTES // bytes_each, *part.tensor.shape[1:])

        return [(allocate(x), allocate(image) if image else None) for x, image in states]

    def _fill(self, sources: Tensor, slots: list[int]) -> None:
        synthesis = self._synthesis
        for at in range(0, len(slots), synthesis.batch):
            part = slice(at, at + synthesis.batch)
            index = torch.tensor(slots[part])
            states = synthesis.run_steps(sources[part], 0, synthesis.start(len(index)))
            for stored, state in zip(self._activations, states, strict=False):
                for store, computed in zip(stored, state, strict=True):
                    if store is not None and computed:
                        store.index_copy_(0, index, computed.tensor)

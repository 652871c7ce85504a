"""The region of the alignment grid that a search visits.

Node (i, j) means that i source and j target sentences are consumed. A path is an array [nodes, 2]
that ascends from (0, 0) to the two sentence counts. Cell (i, j) is the pair of sentences i and j.
"""

from typing import NamedTuple, Self

import numpy as np

from heedful.alignment.corpus import concatenate_ranges


class Band(NamedTuple):
    """Row i has the columns `starts[i]` to `ends[i] - 1`, stored from index `offsets[i]`."""

    starts: np.ndarray
    ends: np.ndarray
    offsets: np.ndarray  # the last item is the node count

    @classmethod
    def from_bounds(cls, starts: np.ndarray, ends: np.ndarray) -> Self:
        return cls(starts, ends, np.append(0, (ends - starts).cumsum()))

    @classmethod
    def from_path(cls, path: np.ndarray, radius: int) -> Self:
        """Cover `radius` rows and columns on both sides of the polyline through `path`."""
        (row_count, column_count), diagonals = path[-1], path.sum(1)
        steps = np.arange(diagonals[-1] + 1)
        rows = np.interp(steps, diagonals, path[:, 0]).round().astype(np.int64)
        columns, indices = steps - rows, np.arange(row_count + 1)

        def get_first_columns(shift: int) -> np.ndarray:
            return columns[rows.searchsorted(indices - shift)]

        def get_last_columns(shift: int) -> np.ndarray:
            return columns[rows.searchsorted(indices + shift, "right") - 1]

        starts = np.minimum(get_first_columns(0) - radius, get_first_columns(radius))
        ends = np.maximum(get_last_columns(0) + radius, get_last_columns(radius))
        return cls.from_bounds(np.maximum(starts, 0), np.minimum(ends, column_count) + 1)

    def add_margin(self, row_count: int) -> Self:
        """Also cover each rectangle between two nodes that are up to `row_count` rows apart."""
        rows = np.arange(len(self.starts))
        return self.from_bounds(
            self.starts.take(rows - row_count, mode="clip"),
            self.ends.take(rows + row_count, mode="clip"),
        )

    def transpose_axes(self) -> Self:
        columns = np.arange(self.ends[-1])
        return self.from_bounds(
            self.ends.searchsorted(columns, "right"), self.starts.searchsorted(columns, "right")
        )

    def get_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and the column of each node."""
        widths = self.ends - self.starts
        return np.arange(len(widths)).repeat(widths), concatenate_ranges(self.starts, widths)

    def find_nodes(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the index of each node, or -1 if it is outside the band."""
        is_inside = (rows >= 0) & (columns >= self.starts.take(rows, mode="clip"))
        is_inside &= columns < self.ends.take(rows, mode="clip")
        return np.where(
            is_inside, (self.offsets[:-1] - self.starts).take(rows, mode="clip") + columns, -1
        )

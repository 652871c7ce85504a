"""The base class of every model's result."""

from functools import cached_property

from heedful.errors import HeedfulError
from heedful.evidence.card import Card
from heedful.evidence.maps import MAX_ITEMS, AttentionMap
from heedful.evidence.page import render_notebook_frame


class MapTooLargeError(HeedfulError):
    """The attention maps of a result exceed a size limit."""


class Result:
    """A model's result for one input. Its maps are built on first access."""

    _max_cell_count: int | None = None

    @property
    def output(self) -> str:
        """The text that `heedful run` prints."""
        raise NotImplementedError

    @property
    def score(self) -> float:
        """The model's confidence. Higher is better."""
        raise NotImplementedError

    @property
    def score_description(self) -> str:
        """The definition of `score` in a page's legend."""
        return "The model's confidence in its output. Higher is better."

    @property
    def warning(self) -> str | None:
        """Why `output` is empty or incomplete, such as a limit that the input exceeded."""
        return None

    @property
    def has_maps(self) -> bool:
        """False if the maps would have more than `MAX_ITEMS` rows or columns."""
        return True

    def _build_maps(self) -> dict[str, AttentionMap]:
        raise NotImplementedError

    def limit_map_size(self, max_cell_count: int) -> None:
        """Treat larger maps as unavailable. Call this before the first access to `maps`."""
        vars(self)["_max_cell_count"] = max_cell_count  # a subclass may be a frozen dataclass

    def to_json(self) -> dict[str, object]:
        """Return the object that `--json` prints."""
        record: dict[str, object] = {"output": self.output, "score": round(self.score, 5)}
        try:
            return record | {"attention": self.attention.to_json()}
        except MapTooLargeError as error:
            return record | {"attention": None, "warning": str(error)}

    @cached_property
    def maps(self) -> dict[str, AttentionMap]:
        if not self.has_maps:
            raise MapTooLargeError(f"a text of more than {MAX_ITEMS} words has no attention map")
        maps = self._build_maps()
        cell_count = max((attention.weights.size for attention in maps.values()), default=0)
        if self._max_cell_count is not None and cell_count > self._max_cell_count:
            raise MapTooLargeError(
                f"the attention map is omitted: it has {cell_count:,} cells, and the limit is"
                f" {self._max_cell_count:,}"
            )
        return maps

    @property
    def attention(self) -> AttentionMap:
        """The first of `maps`."""
        return next(iter(self.maps.values()))

    def card(self, label: str = "") -> Card:
        legend = {"score": self.score_description}
        return Card(self.maps, label, f"score {self.score:z.2f}", legend=legend)

    def __str__(self) -> str:
        return self.output

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.output!r})"

    def _repr_html_(self) -> str:
        return render_notebook_frame(self.card())

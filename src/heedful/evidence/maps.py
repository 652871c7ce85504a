"""Weights over the input that explain each item of the output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from heedful.errors import validate_choice
from heedful.evidence.card import Card
from heedful.evidence.page import render_notebook_frame, write_page
from heedful.evidence.svg import render_figure
from heedful.evidence.terminal import draw_attention
from heedful.text.files import StrPath, get_file_extension, write_lines
from heedful.text.tokens import Sentence, Span

MAX_ITEMS = 4000  # per axis
_TEXT_KINDS = ("text", "passage", "code")
Link = tuple[int, int]  # (input index, output index)


@dataclass(frozen=True)
class Axis:
    """The items that index the rows or the columns of a map.

    On a text, passage or code axis each item is a span of `text`, or None for an item outside it,
    such as the null word. `unknown` has the indices of out-of-vocabulary items. The items of an
    image are the cells of a grid of `shape`, in row-major order, over `picture`. The items of a
    tree are its nodes, in level order.
    """

    labels: tuple[str, ...]
    kind: str = "items"
    text: str = ""
    spans: tuple[Span | None, ...] = ()
    unknown: tuple[int, ...] = ()
    shape: tuple[int, ...] = ()
    picture: str = ""  # a data URL
    language: str = ""  # a tag such as "he" or "pt_BR"; it determines the text direction

    @classmethod
    def of_text(
        cls, sentence: Sentence | str, extra: Sequence[str] = (), language: str = ""
    ) -> Axis:
        """Create an axis of the tokens of `sentence`, followed by the `extra` labels."""
        sentence = Sentence.from_text(sentence) if isinstance(sentence, str) else sentence
        spans = (*sentence.spans, *[None] * len(extra))
        return cls((*sentence.tokens, *extra), "text", sentence.text, spans, language=language)

    def __len__(self) -> int:
        return len(self.labels)

    def to_json(self) -> dict[str, object]:
        if self.kind == "image":
            return {"kind": self.kind, "shape": self.shape}
        spans = {"text": self.text, "spans": self.spans} if self.kind in _TEXT_KINDS else {}
        unknown = {"unknown": self.unknown} if self.unknown else {}
        return {"kind": self.kind, "labels": self.labels, **spans, **unknown}


@dataclass(frozen=True, eq=False)
class AttentionMap:
    """`weights[output, input]`, from 0 to 1, or from -1 for an attribution. Rows need not sum to 1.

    `links` are the (input, output) cells that the model selected. `values` maps a name, such as
    "probability", to one number per output.
    """

    weights: np.ndarray
    inputs: Axis
    outputs: Axis
    links: Sequence[Link] = ()
    values: Mapping[str, Sequence[float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        expected_shape = (len(self.outputs), len(self.inputs))
        if self.weights.shape != expected_shape:
            raise ValueError(
                f"weights has shape {self.weights.shape}, but the axes require {expected_shape}"
            )

    @classmethod
    def from_image_grids(
        cls,
        grids: np.ndarray,
        picture: str,
        steps: Sequence[str],
        boxes: Mapping[str, Sequence[float]] | None = None,
    ) -> AttentionMap:
        """Create a map from `grids` [steps, rows, columns].

        `boxes` has the "x", "y", "width" and "height" of each step, as fractions of the image.
        """
        cell_count = grids.shape[1] * grids.shape[2]
        inputs = Axis(("",) * cell_count, "image", shape=grids.shape[1:], picture=picture)
        return cls(grids.reshape(-1, cell_count), inputs, Axis(tuple(steps)), values=boxes or {})

    def to_json(self) -> dict[str, object]:
        return {
            "inputs": self.inputs.to_json(),
            "outputs": self.outputs.to_json(),
            "weights": self.weights.astype(float).round(3).tolist(),
            "links": list(self.links),
            "values": {
                name: [round(float(value), 4) for value in values]
                for name, values in self.values.items()
            },
        }

    def to_svg(self) -> str:
        return render_figure([self._create_card()])

    def show(self) -> None:
        """Draw the map in the terminal."""
        draw_attention(self)

    def save(self, path: StrPath) -> None:
        """Write an `.svg` figure or an `.html` page."""
        extension = get_file_extension(path)
        validate_choice("the extension of path", extension, (".svg", ".html"))
        if extension == ".svg":
            write_lines(path, [self.to_svg()])
        else:
            write_page(path, [self._create_card()])

    def _create_card(self) -> Card:
        return Card({"attention": self})

    def _repr_html_(self) -> str:
        return render_notebook_frame(self._create_card())

    _repr_svg_ = to_svg

"""Write pairs of sentences or terms in the format that the output's suffix names."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from heedful.errors import HeedfulError, UsageError
from heedful.formats.language_tags import to_language_tag
from heedful.formats.registry import validate_output_format
from heedful.formats.tables import escape_tsv_field
from heedful.text.content import Content, get_plain_text
from heedful.text.files import StrPath, get_display_name, get_file_extension, open_atomic_output
lazy from heedful.formats import tbx, tmx

PAIR_EXTENSIONS = (".tmx", ".tbx", ".tsv", ".csv", ".jsonl")
_XML_EXTENSIONS = (".tmx", ".tbx")


class PairWriter(Protocol):
    def __call__(
        self,
        sources: Sequence[str | Content],
        targets: Sequence[str | Content],
        scores: Sequence[float] = (),
    ) -> None: ...


def validate_pair_output(path: StrPath | None, languages: tuple[str | None, str | None]) -> None:
    """Raise UsageError if `open_pair_writer(path, languages)` cannot write a valid file."""
    validate_output_format(path, PAIR_EXTENSIONS)
    if (
        path
        and get_file_extension(path) in _XML_EXTENSIONS
        and not all(map(to_language_tag, languages))
    ):
        raise UsageError(
            f"{get_display_name(path)}: this format records languages, and the input names none;"
            " give --from and --to"
        )


@contextmanager
def open_pair_writer(
    path: StrPath | None,
    languages: tuple[str | None, str | None] = (None, None),
    has_scores: bool = False,
) -> Iterator[PairWriter]:
    """Yield `write_pairs(sources, targets)`. A suffix that names no format gives `|||` lines.

    Only TMX keeps the inline codes of a `Content` item. With `has_scores`, `write_pairs` also takes
    `scores`, and standard output is TSV. TBX and `|||` lines have no field for a score.
    """
    validate_pair_output(path, languages)
    extension = get_file_extension(path) if path else ""
    extension = ".tsv" if has_scores and path in (None, "-") else extension
    tags = (to_language_tag(languages[0]) or "source", to_language_tag(languages[1]) or "target")
    xml_format = tmx if extension == ".tmx" else tbx if extension == ".tbx" else None

    def format_pair(source: str | Content, target: str | Content, score: float | None) -> str:
        contents = [(side,) if isinstance(side, str) else side for side in (source, target)]
        if extension == ".tmx":
            return tmx.format_pair(contents, tags, score)
        if extension == ".tbx":
            return tbx.format_pair(contents, tags)
        pair = list(map(get_plain_text, contents))
        score_fields = {} if score is None else {"score": round(score, 4)}
        score_cells = list(map(str, score_fields.values()))
        if extension == ".jsonl":
            fields = dict(zip(("source", "target"), pair, strict=True))
            return json.dumps(fields | score_fields, ensure_ascii=False) + "\n"
        if extension == ".tsv":
            return "\t".join([*map(escape_tsv_field, pair), *score_cells]) + "\n"
        if extension == ".csv":
            cells = map(escape_tsv_field, pair)
            quoted_cells = (cell if cell.startswith('"') else f'"{cell}"' for cell in cells)
            return ",".join([*quoted_cells, *score_cells]) + "\n"
        if any("|||" in text for text in pair):
            raise HeedfulError(
                f"{get_display_name(path or '-')}: the pair {pair[0][:40]!r} contains the separator"
                " |||; use the suffix .tsv"
            )
        return " ||| ".join(pair).replace("\n", " ") + "\n"

    with open_atomic_output(path) as stream:

        def write_pairs(
            sources: Sequence[str | Content],
            targets: Sequence[str | Content],
            scores: Sequence[float] = (),
        ) -> None:
            optional_scores = scores if has_scores else [None] * len(sources)
            lines = map(format_pair, sources, targets, optional_scores, strict=True)
            stream.write("".join(lines).encode())

        if xml_format:
            stream.write(xml_format.format_header(tags).encode())
        elif extension == ".csv":
            stream.write(b"source,target" + b",score" * has_scores + b"\n")
        elif extension == ".tsv" and has_scores:
            stream.write(b"source\ttarget\tscore\n")
        yield write_pairs
        if xml_format:
            stream.write(xml_format.FOOTER.encode())

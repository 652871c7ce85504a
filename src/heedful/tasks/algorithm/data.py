"""Pairs of item sequences, from a generated problem or from files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from heedful.errors import HeedfulError, UsageError, format_option
from heedful.formats.parallel import join_display_names
from heedful.formats.text_pairs import iter_text_pairs
from heedful.tasks.algorithm.codec import ItemCodec
from heedful.tasks.algorithm.options import MAX_ITEMS
from heedful.tasks.algorithm.problems import PROBLEMS, SequencePair
from heedful.text.files import StrPath, get_display_name
from heedful.text.tokens import normalize_nfc


def find_problem_name(paths: Sequence[StrPath], length: int | None) -> str | None:
    """Return the problem that `paths` names, or None for files, which take no `length`."""
    name = str(paths[0]).replace(" ", "-").replace("_", "-")
    if len(paths) == 1 and name in PROBLEMS:
        return name
    if length is not None:
        raise UsageError(f"{format_option('length', length)} applies only to a generated problem")
    return None


def parse_sequence(text: str, codec: ItemCodec | None, location: str = "") -> list[str]:
    """Split `text` into items, and verify that any `codec` can encode them."""
    items = normalize_nfc(text).split()
    if len(items) > MAX_ITEMS:
        raise HeedfulError(f"{location}a sequence has at most {MAX_ITEMS} items, not {len(items)}")
    if codec:
        try:
            for item in items:
                codec.encode_item(item)
        except HeedfulError as error:
            raise HeedfulError(f"{location}{error}") from None
    return items


def read_sequence_pairs(
    paths: Sequence[StrPath],
    input_codec: ItemCodec | None = None,
    output_codec: ItemCodec | None = None,
) -> list[SequencePair]:
    """Read files that have an input and its output in each row."""
    pairs = [pair for path in paths for pair in _read_file(path, input_codec, output_codec)]
    if not any(targets for _, targets in pairs):
        raise HeedfulError(f"{join_display_names(paths)}:1: there are no sequences")
    return pairs


def _read_file(
    path: StrPath, input_codec: ItemCodec | None, output_codec: ItemCodec | None
) -> list[SequencePair]:
    if path != "-" and not Path(path).exists():
        raise HeedfulError(f"{path}: no such file; the problems are {', '.join(PROBLEMS)}")
    pairs: dict[str, SequencePair] = {}  # by location
    file_name = get_display_name(path)
    for block in iter_text_pairs([path]):
        rows = zip(block.line_numbers, block.sources, block.targets, strict=True)
        for line_number, source, target in rows:
            location = f"{file_name}:{line_number}: "
            inputs = parse_sequence(source, input_codec, location)
            targets = parse_sequence(target, output_codec, location)
            if inputs:
                pairs[location] = inputs, targets
            elif targets:
                raise HeedfulError(f"{location}the input sequence is empty")
    _reject_title_row(pairs)
    return list(pairs.values())


def _reject_title_row(pairs: Mapping[str, SequencePair]) -> None:
    """Refuse a first row that has no output and a word that occurs in no other input."""
    if len(pairs) < 2:
        return
    (location, (first_inputs, first_targets)), *other_rows = pairs.items()
    words = set() if first_targets else set(filter(str.isalpha, first_inputs))
    if words and (words := words.difference(*(inputs for _, (inputs, _) in other_rows))):
        raise HeedfulError(
            f"{location}this row has no output and no other has {min(words)!r}; delete it if it is"
            " a title, or move it down if it is data"
        )

"""Images with their viewers' fixations, from a table or from OSIE's MATLAB file."""

import logging
import math
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from heedful.errors import HeedfulError, UsageError, require_extra
from heedful.formats.tables import read_records
from heedful.tasks.shared.image_files import buffer_stream, find_image_files
from heedful.text.files import StrPath, get_display_name, get_file_extension, open_input
from heedful.text.images import (
    IMAGE_EXTENSIONS,
    ImageInput,
    encode_data_url,
    read_image,
    resize_image,
)
from heedful.text.tokens import normalize_nfc

logger = logging.getLogger(__name__)

type _PixelFixations = Mapping[str, Mapping[str, ArrayLike]]  # by image key, then by viewer

_INPUT_SHAPE = 224, 308  # the height and width that every image is resized to
_DECODING_BATCH_SIZE = 8
_MAX_PREVIEW_SIZE = 640
_COLUMNS = {
    "image": ("file", "filename", "stimulus"),
    "viewer": ("subject", "participant", "observer"),
    "x": (),
    "y": (),
}
_OSIE_IMAGE_SIZE = 800, 600  # its fixations use these pixels, even if the images were resized
_DIRECTORY_OR_EXTENSION = re.compile(rf".*[/\\]|({'|'.join(map(re.escape, IMAGE_EXTENSIONS))})$")
_GROUPED_INTEGER = re.compile(r"-?[1-9][0-9]?,[0-9]{3}")
# Beyond these limits, the coordinates are taken to be in another unit than the image's pixels.
_MAX_OUTSIDE_FRACTION, _MIN_COORDINATE_RANGE = 0.4, 0.02


class FixationExample(NamedTuple):
    """`fixations` has each viewer's points [count, 2]: x and y as fractions of the image's size."""

    source: ImageInput
    display_name: str = ""
    fixations: Mapping[str, np.ndarray] = frozendict()

    def collect_points(self) -> np.ndarray:
        """Concatenate all viewers' points, without those outside the image."""
        points = np.concatenate(list(self.fixations.values()))
        return points[_is_inside_image(points)]


class SaliencyInput(NamedTuple):
    pixels: np.ndarray  # uint8 [*_INPUT_SHAPE, 3]
    image_size: tuple[int, int]  # the original width and height
    display_name: str
    fixations: Mapping[str, np.ndarray]
    encode_preview: Callable[[], str]  # returns a data URL, and runs only if a map is needed


def load_input(example: FixationExample) -> SaliencyInput:
    source, (height, width) = buffer_stream(example.source), _INPUT_SHAPE
    image, image_size = read_image(source, width)
    pixels, encode_preview = resize_image(image, width, height), partial(_encode_preview, source)
    return SaliencyInput(
        pixels, image_size, example.display_name, example.fixations, encode_preview
    )


def iter_input_batches(examples: Iterable[FixationExample]) -> Iterator[Sequence[SaliencyInput]]:
    """Decode a few images at a time."""
    return batched(map(load_input, examples), _DECODING_BATCH_SIZE, strict=False)


def _encode_preview(source: ImageInput) -> str:
    image = read_image(source, _MAX_PREVIEW_SIZE)[0]
    image.thumbnail((_MAX_PREVIEW_SIZE, _MAX_PREVIEW_SIZE))
    return encode_data_url(np.array(image))


def read_examples(paths: Sequence[StrPath]) -> list[FixationExample]:
    """Read images or directories of them, and one file of fixations, in that file's order."""
    fixation_paths = [
        path
        for path in paths
        if not Path(path).is_dir() and get_file_extension(path) not in IMAGE_EXTENSIONS
    ]
    if len(fixation_paths) != 1 or len(paths) < 2:
        raise UsageError("expected images or a directory of them, and one file of fixations")
    [fixation_path] = fixation_paths
    image_paths = _index_images([path for path in paths if path != fixation_path])
    is_osie = get_file_extension(fixation_path) == ".mat"
    pixel_fixations = _read_osie_file(fixation_path) if is_osie else _read_table(fixation_path)
    examples = []
    for image_key, viewers in pixel_fixations.items():
        if path := image_paths.get(image_key):
            image_size = _OSIE_IMAGE_SIZE if is_osie else read_image(path, 1)[1]
            fixations = {
                viewer: np.divide(points, image_size) for viewer, points in viewers.items()
            }
            examples.append(FixationExample(path, get_display_name(path), fixations))
    file_name = get_display_name(fixation_path)
    _validate_examples(examples, f"{file_name}:1: ")
    if skipped_count := len(image_paths) - len(examples):
        logger.warning("skipped %d images that have no fixations", skipped_count)
    if skipped_count := len(pixel_fixations) - len(examples):
        logger.info("%s: skipped the fixations of %d other images", file_name, skipped_count)
    return examples


def _is_inside_image(points: np.ndarray) -> np.ndarray:
    return ((points >= 0) & (points < 1)).all(1)


def _create_image_key(path: StrPath) -> str:
    """Normalize an image's name. Tables write it with or without directory and extension."""
    return _DIRECTORY_OR_EXTENSION.sub("", normalize_nfc(str(path)).lower())


def _index_images(paths: Sequence[StrPath]) -> dict[str, StrPath]:
    image_paths: dict[str, StrPath] = {}
    for path in find_image_files(paths):
        if (other_path := image_paths.setdefault(_create_image_key(path), path)) != path:
            raise HeedfulError(
                f"{path} and {other_path} have the same name, so their fixations are ambiguous"
            )
    return image_paths


def _validate_examples(examples: Sequence[FixationExample], location: str) -> None:
    if not examples:
        raise HeedfulError(f"{location}it names none of the images")
    points = np.concatenate(
        [points for example in examples for points in example.fixations.values()]
    )
    outside_fraction = 1 - _is_inside_image(points).mean()
    if outside_fraction > _MAX_OUTSIDE_FRACTION or points.max() < _MIN_COORDINATE_RANGE:
        raise HeedfulError(
            f"{location}x and y do not fit the images; they must be in each image's own pixels"
        )


def _read_table(path: StrPath) -> _PixelFixations:
    fixations: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    records, skipped_count = list(read_records(path, _COLUMNS, 4)), 0
    _validate_decimal_commas(records)
    for location, record in records:
        try:
            point = [float(record[axis].replace(",", ".") or "nan") for axis in "xy"]
        except ValueError:
            raise HeedfulError(
                f"{location}x and y must be numbers of pixels without thousands separators, not"
                f" {record['x'][:20]!r} and {record['y'][:20]!r}"
            ) from None
        if all(map(math.isfinite, point)):
            fixations[_create_image_key(record["image"])][record["viewer"].casefold()].append(point)
        else:  # eye trackers leave the coordinates of a blink empty
            skipped_count += 1
    if skipped_count:
        logger.info("%s: skipped %d rows without x or y", get_display_name(path), skipped_count)
    return fixations


def _validate_decimal_commas(records: Sequence[tuple[str, Mapping[str, str]]]) -> None:
    """Refuse a table in which every comma could also be a thousands separator."""
    cells = [
        (location, record[axis])
        for location, record in records
        for axis in "xy"
        if "," in record[axis]
    ]
    if cells and all(_GROUPED_INTEGER.fullmatch(text) for _, text in cells):
        location, text = cells[0]
        raise HeedfulError(
            f"{location}the comma in {text!r} is ambiguous; use a decimal point and no thousands"
            " separator"
        )


def _read_osie_file(path: StrPath) -> _PixelFixations:
    with require_extra("images"):
        from scipy.io import loadmat
        from scipy.io.matlab import MatReadError
    try:
        with open_input(path) as stream:
            entries = loadmat(stream, simplify_cells=True)["fixations"]
        return {
            _create_image_key(entry["img"]): {
                str(viewer): np.column_stack([subject["fix_x"], subject["fix_y"]]) - 0.5
                for viewer, subject in enumerate(entry["subjects"], 1)
            }
            for entry in entries
        }
    except (
        ValueError,
        LookupError,
        TypeError,
        NotImplementedError,
        zlib.error,
        MatReadError,
    ) as error:
        raise HeedfulError(
            f"{get_display_name(path)}: not OSIE's file of fixations: {error}"
        ) from None

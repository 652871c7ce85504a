"""Labeled images, from a directory with a subdirectory for each class or from IDX files."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from heedful.errors import HeedfulError
from heedful.tasks.shared.image_files import buffer_stream, find_image_files
from heedful.text.files import StrPath, get_display_name
from heedful.text.images import (
    ImageInput,
    encode_data_url,
    is_idx,
    read_idx,
    read_image,
    resize_image,
)
from heedful.text.tokens import normalize_nfc

_MAX_PREVIEW_SIZE = 384


class ImageExample(NamedTuple):
    source: ImageInput
    display_name: str = ""
    label: str = ""


class ClassifierInput(NamedTuple):
    pixels: np.ndarray  # uint8 [image_size, image_size, 3]
    display_name: str
    encode_preview: Callable[[], str]  # returns a data URL, and runs only if a map is needed


def load_input(example: ImageExample, image_size: int) -> ClassifierInput:
    source = buffer_stream(example.source)
    encode_preview = partial(_encode_preview, source, image_size)
    return ClassifierInput(
        read_square_image(source, image_size), example.display_name, encode_preview
    )


def _encode_preview(source: ImageInput, image_size: int) -> str:
    preview_size = min(max(read_image(source, 1)[1]), _MAX_PREVIEW_SIZE)
    return encode_data_url(read_square_image(source, max(preview_size, image_size)))


def read_square_image(source: ImageInput, image_size: int) -> np.ndarray:
    """Return uint8 [image_size, image_size, 3]: the whole image, centered on a black square."""
    image = read_image(source, image_size)[0]
    width, height = (max(round(image_size * side / max(image.size)), 1) for side in image.size)
    pixels = resize_image(image, width, height)
    if width == height == image_size:
        return pixels
    padding = [((image_size - side) // 2, (image_size - side + 1) // 2) for side in (height, width)]
    return np.pad(pixels, [*padding, (0, 0)])


def find_examples(path: StrPath) -> list[ImageExample]:
    """List the unlabeled images of a file, a directory or an IDX file."""
    if not _is_idx_file(path):
        return [ImageExample(file, get_display_name(file)) for file in find_image_files([path])]
    array, file_name = read_idx(path), get_display_name(path)
    if array.ndim != 3:
        raise HeedfulError(f"{file_name}: this IDX file contains labels, not images")
    return [ImageExample(image, f"{file_name}:{index}") for index, image in enumerate(array, 1)]


def find_labeled_examples(paths: Sequence[StrPath]) -> list[ImageExample]:
    """List labeled images. In `paths`, an IDX file of images precedes that of its labels."""
    labeled_examples, remaining_paths = [], iter(paths)
    for path in remaining_paths:
        examples, labels = find_examples(path), []
        if Path(path).is_dir():
            relative_paths = (Path(example.display_name).relative_to(path) for example in examples)
            labels = [normalize_nfc(file.parts[0]) for file in relative_paths if file.parts[1:]]
        elif _is_idx_file(path) and (label_path := next(remaining_paths, None)):
            array = read_idx(label_path)
            labels = list(map(str, array.tolist())) if array.ndim == 1 else []
        if len(labels) != len(examples):
            raise HeedfulError(
                f"{get_display_name(path)}: {len(examples)} images and {len(labels)} labels;"
                " expected a directory with a subdirectory for each class, or an IDX file of"
                " images followed by one of labels"
            )
        labeled_examples += [
            example._replace(label=label) for example, label in zip(examples, labels, strict=True)
        ]
    return labeled_examples


def _is_idx_file(path: StrPath) -> bool:
    return is_idx(path) and not Path(path).is_dir()

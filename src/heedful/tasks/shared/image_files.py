"""The input images of `glimpse` and `gaze`."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from heedful.errors import HeedfulError, UsageError
from heedful.formats.parallel import join_display_names
from heedful.text.files import StrPath, find_files, open_input
from heedful.text.images import IMAGE_EXTENSIONS, Image, ImageInput


def find_image_files(paths: Sequence[StrPath]) -> list[StrPath]:
    """Expand the directories among `paths`. Raise HeedfulError if there is no image."""
    files = [file for path in paths for file in find_files(path, IMAGE_EXTENSIONS)]
    if not files:
        raise HeedfulError(f"{join_display_names(paths)}: there are no PNG, JPEG or WebP images")
    return files


def require_image(value: object) -> ImageInput:
    """Return `value`, a field of an input, or raise `UsageError` if it is not an image."""
    if not isinstance(value, str | os.PathLike | bytes | np.ndarray | Image.Image):
        raise UsageError(
            f"image must be a path, bytes, an array or a Pillow image, not {type(value).__name__}"
        )
    return value


def buffer_stream(source: ImageInput) -> ImageInput:
    """Return a source that can be read again for a preview: a pipe is replaced by its bytes."""
    if isinstance(source, str | os.PathLike) and not Path(source).is_file():
        with open_input(source) as stream:
            return stream.read()
    return source

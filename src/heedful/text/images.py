"""Reading and encoding images, and reading IDX files."""

import base64
import io
import math
import os
import struct
import warnings
from pathlib import Path

import numpy as np

from heedful.errors import HeedfulError, require_extra
from heedful.text.files import StrPath, get_display_name, get_file_extension, open_input

with require_extra("images"):
    from PIL import ExifTags, Image, ImageOps

IMAGE_EXTENSIONS = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp")
ImageInput = StrPath | bytes | np.ndarray | Image.Image

_IMAGE_FORMATS = ("PNG", "JPEG", "WEBP")
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)  # EXIF orientations that swap width and height
_MAX_PNG_SAMPLES = 50_000  # a larger image is embedded as JPEG
_IDX_MAGIC = b"\0\0\x08"  # unsigned bytes; the next byte is the number of dimensions
_DECODING_ERRORS = (
    OSError,
    ValueError,
    TypeError,
    SyntaxError,
    LookupError,  # malformed EXIF data
    struct.error,
    Image.DecompressionBombError,
    Image.DecompressionBombWarning,
)


def read_image(source: ImageInput, min_size: int) -> tuple[Image.Image, tuple[int, int]]:
    """Return an upright RGB image, and its original width and height.

    A JPEG may be decoded at a lower resolution, of at least `min_size` pixels a side.
    Transparent pixels become white.
    """
    name = "the image"
    if isinstance(source, str | os.PathLike):
        name = get_display_name(source)
        with open_input(source) as stream:
            source = stream.read()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            return _decode_image(source, min_size)
    except Image.UnidentifiedImageError:
        raise HeedfulError(f"{name}: not a PNG, JPEG or WebP image") from None
    except _DECODING_ERRORS as error:
        raise HeedfulError(f"{name}: cannot read the image: {error}") from None


def _decode_image(
    source: bytes | np.ndarray | Image.Image, min_size: int
) -> tuple[Image.Image, tuple[int, int]]:
    image: Image.Image
    if isinstance(source, bytes):
        image = Image.open(io.BytesIO(source), formats=_IMAGE_FORMATS)
    elif isinstance(source, np.ndarray):
        has_one_channel = source.ndim == 3 and source.shape[2] == 1
        image = Image.fromarray(_convert_to_uint8(source[..., 0] if has_one_channel else source))
    else:
        image = source
    width, height = image.size
    if image.getexif().get(ExifTags.Base.Orientation) in _TRANSPOSED_ORIENTATIONS:
        width, height = height, width
    if isinstance(source, bytes):
        image.draft(None, (min_size, min_size))
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16") and isinstance(source, bytes):  # the file declares 16 bits
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode.startswith(("I", "F")):
        image = Image.fromarray(_convert_to_uint8(np.asarray(image)))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image.convert("RGB"), (width, height)


def _convert_to_uint8(pixels: np.ndarray) -> np.ndarray:
    """Scale to 0..255 from the smallest range that fits: 0..1 (not integers), 8 bits or 16 bits."""
    if pixels.dtype.kind not in "buif" or pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(
            "expected numbers of shape [height, width] or [height, width, channels],"
            f" got {pixels.dtype} of shape {list(pixels.shape)}"
        )
    if pixels.dtype == np.uint8:
        return pixels
    minimum, maximum = float(pixels.min()), float(pixels.max())
    if not 0 <= minimum <= maximum <= 65535:
        raise ValueError(
            f"pixel values range from {minimum:g} to {maximum:g};"
            " expected 0 to 1, 0 to 255 or 0 to 65535"
        )
    if maximum >= 255.5:
        return (pixels.astype(np.uint16) >> 8).astype(np.uint8)
    # Interpolation leaves floats slightly above 1, which are not a nearly black 8-bit image.
    scale = 255 if pixels.dtype.kind in "bf" and maximum < 1.5 else 1
    return (pixels.astype(np.float32) * scale).round().clip(0, 255).astype(np.uint8)


def resize_image(image: Image.Image, width: int, height: int) -> np.ndarray:
    """Return uint8 pixels [height, width, 3]."""
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3))


def encode_data_url(pixels: np.ndarray) -> str:
    """Return a data URL of `pixels`, which contains none of the original file's metadata."""
    image_format = "jpeg" if pixels.size > _MAX_PNG_SAMPLES else "png"
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, image_format)
    return f"data:image/{image_format};base64,{base64.b64encode(stream.getvalue()).decode()}"


def encode_grayscale_png(intensities: np.ndarray, image_size: tuple[int, int]) -> bytes:
    """Return a PNG of `intensities`, from 0 to 1, resized to `image_size` (width, height)."""
    image = Image.fromarray((255 * intensities).round().astype(np.uint8))
    stream = io.BytesIO()
    image.resize(image_size, Image.Resampling.BICUBIC).save(stream, "png")
    return stream.getvalue()


def is_idx(path: StrPath) -> bool:
    """Return whether `path` is named like an IDX file, such as `train-images-idx3-ubyte.gz`."""
    return (
        "idx" in Path(path).name.lower()
        and get_file_extension(path) not in IMAGE_EXTENSIONS
        and not Path(path).is_dir()
    )


def read_idx(path: StrPath) -> np.ndarray:
    """Return the uint8 labels [count] or images [count, height, width] of an IDX file."""
    with open_input(path) as stream:
        content = stream.read()
    dimension_count = content[3] if content.startswith(_IDX_MAGIC) and len(content) > 3 else 0
    header_bytes = 4 + 4 * dimension_count
    if dimension_count in (1, 3) and len(content) > header_bytes:
        shape = struct.unpack_from(f">{dimension_count}I", content, 4)
        if math.prod(shape) == len(content) - header_bytes:
            return np.frombuffer(content, np.uint8, offset=header_bytes).reshape(shape)
    raise HeedfulError(f"{get_display_name(path)}: not a complete IDX file of images or labels")

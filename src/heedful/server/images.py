"""The cost of an uploaded image. It follows the pixels, which a small file can have many of."""

import io

from heedful.errors import HeedfulError, require_extra
from heedful.server import limits

with require_extra("images"):
    from PIL import Image

_SHORT_FRACTION = 1 / 16  # of the pixel limit
_SHORT_FILE_BYTES = 4 << 20


def estimate_image_cost(content: bytes) -> float:
    """Return the cost in the scheduler's units, from the header. Reject too many pixels."""
    try:
        image = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "WEBP"))
    except Image.DecompressionBombError as error:
        raise HeedfulError(f"the image is too large: {error}") from None
    except OSError, ValueError:
        return len(content) / _SHORT_FILE_BYTES  # the model's reader reports the cause
    is_jpeg = image.format in ("JPEG", "MPO")
    max_pixels = limits.MAX_JPEG_PIXELS if is_jpeg else limits.MAX_IMAGE_PIXELS
    if (pixel_count := image.width * image.height) > max_pixels:
        raise HeedfulError(
            f"the image has {pixel_count:,} pixels; the limit for {image.format} is {max_pixels:,}"
        )
    return max(pixel_count / max_pixels / _SHORT_FRACTION, len(content) / _SHORT_FILE_BYTES)

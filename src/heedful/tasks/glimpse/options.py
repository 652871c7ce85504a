"""The options of `glimpse`."""

from dataclasses import dataclass

from heedful.tasks.options import declare_option
from heedful.tasks.shared.options import HiddenSizeOptions, architecture_option

ARCHITECTURES = "soft", "hard", "transformer", "gaussian", "recurrent", "random", "conv", "pooled"
MIN_IMAGE_SIZE, MAX_IMAGE_SIZE, MAX_DEFAULT_IMAGE_SIZE = 16, 1024, 96


@dataclass(frozen=True, kw_only=True)
class GlimpseTrainOptions(HiddenSizeOptions):
    batch_unit = "images"

    architecture: str = architecture_option(ARCHITECTURES)
    image_size: int | None = declare_option(
        None,
        "The side of the square that images are scaled into. Default: their median longer side,"
        f" up to {MAX_DEFAULT_IMAGE_SIZE}.",
        keyword="pixels",
        minimum=MIN_IMAGE_SIZE,
        maximum=MAX_IMAGE_SIZE,
    )

"""The options of `gaze`."""

from dataclasses import dataclass

from heedful.errors import UsageError
from heedful.tasks.options import Options, declare_option
from heedful.tasks.shared.options import NetworkTrainOptions, architecture_option
from heedful.text.files import StrPath

ARCHITECTURES = "readout", "spectral", "centre"
DEFAULT_ENCODER = "facebook/dinov2-small"


@dataclass(frozen=True, kw_only=True)
class GazeTrainOptions(NetworkTrainOptions):
    batch_unit = "images"

    architecture: str = architecture_option(ARCHITECTURES)
    encoder: str | None = declare_option(
        None,
        f"The frozen Hugging Face backbone of --arch readout. Default: {DEFAULT_ENCODER}.",
        metavar="NAME",
    )

    def validate(self) -> None:
        super().validate()
        if self.encoder and self.architecture != "readout":
            raise UsageError(
                f"{self.format_value('encoder')} requires"
                f" {self.format_name('architecture', 'readout')}, not {self.architecture}"
            )


@dataclass(frozen=True, kw_only=True)
class GazePredictOptions(Options):
    gaze_path: StrPath | None = declare_option(
        None, "Uncalibrated gaze to refine: a table of image, viewer, x and y.", keyword="gaze",
        path="input", files_only=True,
    )  # fmt: skip
    map_directory: StrPath | None = declare_option(
        None, "Write each result's map there, as a PNG image.", keyword="maps",
        path="output_directory", files_only=True,
    )  # fmt: skip

"""The request body of a task: its schema, its limits and its cost."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, Base64Bytes, BaseModel, ConfigDict, Field, create_model

from heedful.server import limits
from heedful.tasks.interface import FieldType
lazy from heedful.server.images import estimate_image_cost

_SHORT_TEXT_BYTES = 1000
_SHORT_FRACTION = 0.05  # of a task's limit; no more than this counts as short
_BYTES_PER_LIST_ITEM = 20  # the cost of an empty item


def _validate_total_length(max_length: int, texts: list[str]) -> list[str]:
    if (length := sum(map(len, texts))) > max_length:
        raise ValueError(f"the items have {length:,} characters; the limit is {max_length:,}")
    return texts


def _create_annotation(field_type: FieldType, max_length: int | None) -> object:
    if field_type is bytes:
        return Annotated[Base64Bytes, Field(description="A PNG, JPEG or WebP file, in base64.")]
    text_limit = Field(max_length=max_length or limits.MAX_FIELD_LENGTH)
    if field_type is str:
        return Annotated[str, text_limit]
    return Annotated[
        list[Annotated[str, text_limit]],
        Field(max_length=limits.MAX_LIST_LENGTH),
        AfterValidator(partial(_validate_total_length, max_length or limits.MAX_TEXT_BODY_BYTES)),
    ]


def estimate_text_cost(texts: Sequence[str], short_byte_count: float = _SHORT_TEXT_BYTES) -> float:
    """Return the cost of a list of texts, in the scheduler's units."""
    return sum(len(text.encode()) + _BYTES_PER_LIST_ITEM for text in texts) / short_byte_count


class InputSchema:
    """`body_type` validates a body with `field_types`, under the task's `max_field_lengths`."""

    def __init__(
        self, field_types: Mapping[str, FieldType], max_field_lengths: Mapping[str, int]
    ) -> None:
        self.field_types = field_types
        annotations: dict[str, Any] = {
            name: _create_annotation(field_type, max_field_lengths.get(name))
            for name, field_type in field_types.items()
        }
        self.body_type = create_model("Input", __config__=ConfigDict(extra="forbid"), **annotations)
        has_image = bytes in field_types.values()
        self.max_body_bytes = (
            limits.MAX_IMAGE_BODY_BYTES if has_image else limits.MAX_TEXT_BODY_BYTES
        )
        max_length = sum(
            max_field_lengths.get(name, limits.MAX_FIELD_LENGTH) for name in field_types
        )
        self._short_text_bytes = min(_SHORT_TEXT_BYTES, _SHORT_FRACTION * max_length)

    def extract_row(self, body: BaseModel) -> list[str | bytes | list[str]]:
        return [getattr(body, name) for name in self.field_types]

    def estimate_cost(self, row: Sequence[str | bytes | list[str]]) -> float:
        """Return the cost of one value for each field, in the scheduler's units."""
        return sum(map(self._estimate_field_cost, row))

    def _estimate_field_cost(self, value: str | bytes | list[str]) -> float:
        if isinstance(value, bytes):
            return estimate_image_cost(value)
        if isinstance(value, str):
            return len(value.encode()) / self._short_text_bytes
        return estimate_text_cost(value, self._short_text_bytes)

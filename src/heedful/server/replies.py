"""A result as the body of a reply, within the limits."""

import json
from dataclasses import asdict

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field

from heedful.errors import HeedfulError
from heedful.evidence import Result
from heedful.evidence.page import serialize_cards
from heedful.evidence.result import MapTooLargeError
from heedful.server import limits


class Output(BaseModel):
    """The object that `heedful run --json` prints. Each task adds keys of its own."""

    model_config = ConfigDict(extra="allow")

    output: str
    score: float = Field(description="The model's confidence. Higher is better.")
    attention: dict[str, object] | None = Field(
        None, description="The attention map. Null if it exceeds the limit."
    )
    warning: str | None = Field(None, description="Why the output or the map is incomplete.")


def _summarize_result(result: Result) -> dict[str, object]:
    return {"output": result.output, "score": round(result.score, 5)}


def _encode_reply(result: Result, record: dict[str, object]) -> bytes:
    if result.warning and not result.output:
        raise HeedfulError(result.warning)
    if warnings := dict.fromkeys(filter(None, (result.warning, record.get("warning")))):
        record = record | {"warning": "; ".join(map(str, warnings))}
    return encode_json(record)


def encode_json(record: object) -> bytes:
    body = json.dumps(record, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    if len(body) > limits.MAX_REPLY_BYTES:
        raise HeedfulError(
            f"the reply has {len(body):,} bytes; the limit is {limits.MAX_REPLY_BYTES:,}. Shorten"
            " the input, or add ?attention=false to /run"
        )
    return body


def create_json_response(body: bytes) -> Response:
    return Response(body, media_type="application/json")


def render_summary(result: Result) -> bytes:
    return _encode_reply(result, _summarize_result(result))


def render_full_result(result: Result) -> bytes:
    result.limit_map_size(limits.MAX_JSON_MAP_CELLS)
    return _encode_reply(result, result.to_json())


def render_report(result: Result) -> bytes:
    """Return the summary, with the `report` that the page draws."""
    result.limit_map_size(limits.MAX_PAGE_MAP_CELLS)
    record = _summarize_result(result)
    if matches := getattr(result, "matches", None):  # a translation's fuzzy matches
        record["matches"] = list(map(asdict, matches))
    try:
        if result.output:
            record["report"] = serialize_cards([result.card()])
    except MapTooLargeError as error:
        record["warning"] = str(error)
    return _encode_reply(result, record)

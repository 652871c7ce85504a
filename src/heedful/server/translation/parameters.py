"""The parameters of a request, from its query string, a JSON body or a form."""

import json
from collections.abc import Iterable
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Request
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException

from heedful.server import limits
from heedful.server.errors import format_validation_errors

# Plain aliases, unlike `type` statements, are inlined in a JSON schema.
Text = Annotated[str, Field(max_length=limits.MAX_FIELD_LENGTH)]
TextList = Annotated[list[Text], Field(max_length=limits.MAX_LIST_LENGTH)]
LanguageCode = Annotated[str, Field(max_length=35)]

_MAX_FIELD_COUNT = limits.MAX_LIST_LENGTH + 20


def _collect_fields(pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
    """Return the value of each name, or the list of its values if it is repeated."""
    values: dict[str, list[object]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: items[0] if len(items) == 1 else items for name, items in values.items()}


def _parse_urlencoded(content: bytes) -> dict[str, object]:
    """Unlike Starlette's parser, reject invalid UTF-8 instead of replacing it."""
    try:
        pairs = parse_qsl(content.decode(), True, errors="strict", max_num_fields=_MAX_FIELD_COUNT)
    except ValueError as error:
        raise HTTPException(400, f"the parameters are not URL-encoded UTF-8: {error}") from None
    return _collect_fields(pairs)


def read_query_fields(request: Request) -> dict[str, object]:
    return _parse_urlencoded(request.scope["query_string"])


async def read_fields(request: Request) -> dict[str, object]:
    """Return the fields of the query string and the body. A file is its name and its bytes."""
    content_type = request.headers.get("content-type", "").lower()
    if content_type.startswith("multipart/form-data"):
        async with request.form(max_files=1, max_fields=_MAX_FIELD_COUNT) as form:
            pairs = [
                (name, value if isinstance(value, str) else (value.filename, await value.read()))
                for name, value in form.multi_items()
            ]
        return read_query_fields(request) | _collect_fields(pairs)
    body = await request.body()
    if len(body) > limits.MAX_TEXT_BODY_BYTES:
        raise HTTPException(413, "send a file as multipart/form-data")
    if not body or not content_type.startswith("application/json"):
        return read_query_fields(request) | _parse_urlencoded(body)
    try:
        fields = json.loads(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"the body is not JSON in UTF-8: {error}") from None
    if not isinstance(fields, dict):
        raise HTTPException(400, "the body is not a JSON object")
    return read_query_fields(request) | fields


def validate_fields[ModelT: BaseModel](model: type[ModelT], fields: dict[str, object]) -> ModelT:
    """A null value counts as absent."""
    try:
        return model.model_validate({key: item for key, item in fields.items() if item is not None})
    except ValidationError as error:
        raise HTTPException(400, format_validation_errors(error.errors())) from None


def describe_body(model: type[BaseModel], *media_types: str) -> dict[str, object]:
    """Return the `openapi_extra` of a route that reads `model` from its body."""
    schema = model.model_json_schema()
    return {"requestBody": {"content": {name: {"schema": schema} for name in media_types}}}


def describe_query(model: type[BaseModel]) -> dict[str, object]:
    """Return the `openapi_extra` of a route that reads `model` from its query string."""
    schema = model.model_json_schema()
    return {
        "parameters": [
            {
                "name": name,
                "in": "query",
                "required": name in schema.get("required", ()),
                "description": field_schema.get("description", ""),
                "schema": field_schema,
            }
            for name, field_schema in schema["properties"].items()
        ]
    }

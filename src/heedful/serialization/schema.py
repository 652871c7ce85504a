"""Conversion between dataclasses and JSON, under keys that are independent of the field names.

    @dataclass(frozen=True)
    class Config:
        hidden_size: int = declare_field("hidden_size")
        encoder: str | None = declare_field("encoder", default=None)

Renaming a field changes no file. Changing a key requires a migration.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field, field, fields, is_dataclass
from types import NoneType
from typing import Literal, TypeAliasType, Union, cast, get_args, get_origin, get_type_hints

from heedful.errors import HeedfulError

type JsonValue = bool | int | float | str | Sequence[JsonValue] | Mapping[str, JsonValue] | None
type JsonObject = dict[str, JsonValue]

_KEY_METADATA = "stored_key"
_MAX_DISPLAY_LENGTH = 60
_SCALAR_DESCRIPTIONS: dict[object, str] = {
    NoneType: "null",
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
}


class SchemaError(HeedfulError):
    """A JSON value does not match its declared type. The message starts with its key path."""


def declare_field[T](
    key: str,
    *,
    default: T = MISSING,  # type: ignore[assignment]
    default_factory: Callable[[], T] | None = None,
) -> T:
    """Declare a dataclass field that is stored under `key`, as `dataclasses.field` would.

    The default also applies when `key` is absent from the JSON object.
    """
    if default_factory is not None:
        return field(default_factory=default_factory, metadata={_KEY_METADATA: key})
    return field(default=default, metadata={_KEY_METADATA: key})


def encode_config(config: object) -> JsonObject:
    """Convert a dataclass instance, whose fields use `declare_field`, to a JSON object."""
    return {
        key: _encode_value(getattr(config, stored_field.name))
        for key, stored_field in _get_stored_fields(type(config)).items()
    }


def decode_config[T](config_type: type[T], value: object, key_path: str = "") -> T:
    """Convert parsed JSON to `config_type`, or raise `SchemaError`.

    `config_type` is a dataclass that uses `declare_field`, a JSON scalar type, or a `tuple`,
    `list`, `Sequence`, `dict`, `Mapping`, union or `Literal` of these. Unknown keys are errors, as
    is a `ValueError` from a dataclass's `__post_init__`. `key_path` locates `value` in messages.
    """
    return cast(T, _decode_value(config_type, value, key_path))


def _get_stored_fields(config_type: type) -> dict[str, Field[object]]:
    init_fields = [item for item in fields(config_type) if item.init]
    for item in init_fields:
        if _KEY_METADATA not in item.metadata:
            raise TypeError(
                f"{config_type.__name__}.{item.name} is not declared with declare_field()"
            )
    return {item.metadata[_KEY_METADATA]: item for item in init_fields}


def _encode_value(value: object) -> JsonValue:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if is_dataclass(value):
        return encode_config(value)
    if isinstance(value, Mapping):
        return {key: _encode_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode_value(item) for item in value]
    raise TypeError(f"a value of type {type(value).__name__} cannot be stored as JSON")


def _decode_value(annotation: object, value: object, key_path: str) -> object:
    if annotation is JsonValue:
        return value
    if isinstance(annotation, TypeAliasType):
        return _decode_value(annotation.__value__, value, key_path)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Union:
        return _decode_union(arguments, value, key_path)
    if origin is Literal:
        if any(type(value) is type(choice) and value == choice for choice in arguments):
            return value
        raise _create_type_error(key_path, " or ".join(map(json.dumps, arguments)), value)
    if origin in (tuple, list, Sequence):
        return _decode_array(origin, arguments, value, key_path)
    if origin in (dict, Mapping):
        return {
            key: _decode_value(arguments[1], item, _join_key_path(key_path, key))
            for key, item in _require_object(value, key_path).items()
        }
    if isinstance(annotation, type) and is_dataclass(annotation):
        return _decode_dataclass(annotation, _require_object(value, key_path), key_path)
    if annotation not in _SCALAR_DESCRIPTIONS:
        raise TypeError(f"{key_path}: the type {annotation} cannot be read from JSON")
    if annotation is float and type(value) is int and value.bit_length() < 1024:
        return float(value)
    if type(value) is annotation and not (isinstance(value, float) and math.isnan(value)):
        return value
    raise _create_type_error(key_path, _SCALAR_DESCRIPTIONS[annotation], value)


def _decode_union(alternatives: Sequence[object], value: object, key_path: str) -> object:
    if type(value) in alternatives:  # `float | int` keeps an integer
        return value
    errors = []
    for alternative in alternatives:
        try:
            return _decode_value(alternative, value, key_path)
        except SchemaError as error:
            errors.append(error)
    raise errors[0]


def _decode_array(
    container_type: object, item_types: Sequence[object], value: object, key_path: str
) -> Sequence[object]:
    if not isinstance(value, list | tuple):
        raise _create_type_error(key_path, "an array", value)
    if container_type is not tuple or item_types[-1] is Ellipsis:
        item_types = [item_types[0]] * len(value)
    if len(item_types) != len(value):
        raise _create_type_error(key_path, f"an array of {len(item_types)} items", value)
    items = [
        _decode_value(item_type, item, _join_key_path(key_path, str(index)))
        for index, (item_type, item) in enumerate(zip(item_types, value, strict=True))
    ]
    return items if container_type is list else tuple(items)


def _decode_dataclass(config_type: type, values: Mapping[str, object], key_path: str) -> object:
    stored_fields, annotations = _get_stored_fields(config_type), get_type_hints(config_type)
    if unknown_keys := sorted(values.keys() - stored_fields.keys()):
        raise SchemaError(f"{_join_key_path(key_path, unknown_keys[0])} is not a known key")
    arguments = {}
    for key, stored_field in stored_fields.items():
        field_name, field_path = stored_field.name, _join_key_path(key_path, key)
        if key in values:
            arguments[field_name] = _decode_value(annotations[field_name], values[key], field_path)
        elif stored_field.default is MISSING and stored_field.default_factory is MISSING:
            raise SchemaError(f"{field_path} is missing")
    try:
        return config_type(**arguments)
    except ValueError as error:
        raise SchemaError(f"{key_path or 'the top-level value'} is invalid: {error}") from error


def _require_object(value: object, key_path: str) -> Mapping[str, object]:
    if not isinstance(value, Mapping):
        raise _create_type_error(key_path, "an object", value)
    return value


def _join_key_path(parent_path: str, key: str) -> str:
    return f"{parent_path}.{key}" if parent_path else key


def _create_type_error(key_path: str, expected: str, value: object) -> SchemaError:
    actual = json.dumps(value, ensure_ascii=False, default=repr)
    if len(actual) > _MAX_DISPLAY_LENGTH:
        actual = f"{actual[:_MAX_DISPLAY_LENGTH]}..."
    return SchemaError(f"{key_path or 'the top-level value'} must be {expected}, not {actual}")

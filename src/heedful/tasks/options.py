"""Options that are declared once, as dataclass fields.

The flag, its help, the Python keyword and the validation all follow from the field:

    @dataclass(frozen=True, kw_only=True)
    class PredictOptions(Options):
        beam_size: int = declare_option(5, "The beam width.", keyword="beam", minimum=1)

The annotation gives the flag's form. `bool` is `--x`, or `--x/--no-x` unless the default is False.
`tuple[T, ...]` is a repeatable flag. `None` means that the task chooses the value.
"""

import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from typing import Literal, Self, TypedDict, Unpack, cast, get_args, get_origin

from heedful.errors import UsageError, format_option, validate_choice

_TYPE_NAMES = {bool: "True or False", int: "an integer", float: "a number", str: "a string"}
_ACCEPTED_TYPES: dict[type, type | tuple[type, ...]] = {
    bool: bool, int: Integral, float: Real, str: (str, os.PathLike),
}  # fmt: skip


class OptionSettings(TypedDict, total=False):
    """The optional parts of a declaration."""

    keyword: str  # the Python keyword; default: the field's name
    flag: str  # default: the keyword, with hyphens
    short_flag: str
    metavar: str
    choices: Collection[str]  # matched in any letter case; a repeatable flag also takes `a,b`
    minimum: float
    maximum: float
    above: float  # an exclusive minimum
    below: float  # an exclusive maximum
    multiple_of: int
    # The value names a file. In Python, an "input" option may hold the parsed content instead.
    path: Literal["input", "output", "output_directory"]
    files_only: bool  # applies to input files, so `model(...)` rejects it
    serve: bool  # `heedful serve` accepts it


def declare_option[T](default: T, help: str, **settings: Unpack[OptionSettings]) -> T:
    """Declare a field of an `Options` dataclass. `help` may name a class attribute in braces."""
    return field(default=default, metadata={"help": help, "settings": settings})


def required_option(help: str, **settings: Unpack[OptionSettings]) -> str:
    return cast(str, field(metadata={"help": help, "settings": settings}))


@dataclass(frozen=True)
class OptionSpec:
    """One field's declaration, with what follows from its annotation."""

    name: str
    keyword: str
    flag: str
    help: str
    default: object  # `dataclasses.MISSING` if the option is required
    value_type: type  # bool, int, float or str
    is_repeatable: bool
    settings: OptionSettings

    def format_option(self, value: object = None) -> str:
        return format_option(self.keyword, value, self.flag)

    def convert_value(self, value: object) -> object:
        """Return `value` in the field's type, or raise `UsageError`."""
        if value is None and self.default is None:
            return None
        if not self.is_repeatable:
            return self._convert_item(value)
        is_collection = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        items = list(cast(Iterable[object], value)) if is_collection else [value]
        if "choices" not in self.settings:
            return tuple(map(self._convert_item, items))
        names = (name.strip() for item in items for name in str(item).split(","))
        return tuple(dict.fromkeys(map(self._convert_item, names)))

    def _convert_item(self, value: object) -> object:
        if self.settings.get("path") == "input":
            return value
        is_misplaced_bool = isinstance(value, bool) and self.value_type is not bool
        if is_misplaced_bool or not isinstance(value, _ACCEPTED_TYPES[self.value_type]):
            raise UsageError(
                f"{self.format_option(value)}: expected {_TYPE_NAMES[self.value_type]}"
            )
        if isinstance(value, str | os.PathLike):
            text = os.fspath(value)
            if choices := self.settings.get("choices"):
                text = text.lower() if text.lower() in choices else text
                validate_choice(self.format_option(), text, choices)
            return text
        number = self.value_type(value)
        settings = self.settings
        if not (
            settings.get("above", -math.inf) < number < settings.get("below", math.inf)
            and settings.get("minimum", -math.inf) <= number <= settings.get("maximum", math.inf)
            and ("multiple_of" not in settings or number % settings["multiple_of"] == 0)
        ):
            raise UsageError(f"{self.format_option(value)}: must be {self._format_range()}")
        return number

    def _format_range(self) -> str:
        phrases = {
            "multiple_of": "a multiple of", "minimum": "at least", "above": "greater than",
            "maximum": "at most", "below": "less than",
        }  # fmt: skip
        bounds = [
            f"{phrase} {self.settings.get(key)}"
            for key, phrase in phrases.items()
            if key in self.settings
        ]
        return " and ".join(bounds) or "finite"


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user asked for. Construction validates every field, then calls `validate`."""

    explicit_fields: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def __post_init__(self) -> None:
        for name, spec in self.get_specs().items():
            object.__setattr__(self, name, spec.convert_value(getattr(self, name)))
        self.validate()

    def validate(self) -> None:
        """Raise `UsageError` for conflicting fields. An override calls `super().validate()`."""

    @classmethod
    @cache
    def get_specs(cls) -> Mapping[str, OptionSpec]:
        """Return the declarations by field name."""
        specs = {}
        class_attributes = {name: getattr(cls, name, None) for name in dir(cls)}
        for declaration in filter(lambda declaration: declaration.metadata, fields(cls)):
            settings: OptionSettings = declaration.metadata["settings"]
            keyword = settings.get("keyword", declaration.name)
            is_repeatable = get_origin(declaration.type) is tuple
            value_type = (get_args(declaration.type) or (declaration.type,))[0]
            specs[declaration.name] = OptionSpec(
                name=declaration.name,
                keyword=keyword,
                flag=settings.get("flag", f"--{keyword.replace('_', '-')}"),
                help=declaration.metadata["help"].format_map(class_attributes),
                default=declaration.default,
                value_type=next((type_ for type_ in _TYPE_NAMES if type_ is value_type), str),
                is_repeatable=is_repeatable,
                settings=settings,
            )
        return specs

    @classmethod
    def parse(
        cls,
        keywords: Mapping[str, object],
        caller: str,
        accepted: Iterable[OptionSpec] | None = None,
    ) -> Self:
        """Build the options from Python keywords, where None means "not given".

        `caller` names the function in errors. `accepted` restricts the options to a subset.
        """
        specs = cls.get_specs().values() if accepted is None else accepted
        specs_by_keyword = {spec.keyword: spec for spec in specs}
        values = {}
        for keyword, value in keywords.items():
            if value is None:
                continue
            if keyword not in specs_by_keyword:
                names = ", ".join(spec.format_option() for spec in specs_by_keyword.values())
                raise UsageError(
                    f"{caller} has no option {format_option(keyword)}; it takes {names or 'none'}"
                )
            values[specs_by_keyword[keyword].name] = value
        for spec in specs_by_keyword.values():
            if spec.default is MISSING and spec.name not in values:
                raise UsageError(f"{caller} requires {spec.format_option()}")
        return cls(explicit_fields=frozenset(values), **values)

    def is_explicit(self, name: str) -> bool:
        """Return whether the user gave the field `name`, even with its default value."""
        return name in self.explicit_fields or getattr(self, name) != self.get_specs()[name].default

    @classmethod
    def format_name(cls, name: str, value: object = None) -> str:
        """Return the flag or keyword of the field `name`, with `value` if there is one."""
        return cls.get_specs()[name].format_option(value)

    def format_value(self, name: str) -> str:
        """Return the flag or keyword of the field `name` with its value: `--size 8`, `size=8`."""
        return self.format_name(name, getattr(self, name))

    def reject_together(self, name: str, *other_names: str) -> None:
        """Raise `UsageError` if the field `name` was given with any of `other_names`."""
        for other_name in other_names:
            if all(
                self.is_explicit(field_name) and getattr(self, field_name) is not False
                for field_name in (name, other_name)
            ):
                raise UsageError(
                    f"{self.format_value(name)} cannot be combined with"
                    f" {self.format_value(other_name)}"
                )

    def iter_paths(self, role: Literal["input", "output", "output_directory"]) -> Iterator[str]:
        """Yield the paths in the fields that were declared with `path=role`."""
        for name, spec in self.get_specs().items():
            if spec.settings.get("path") == role:
                value = getattr(self, name)
                for item in value if spec.is_repeatable else [value]:
                    if isinstance(item, str | os.PathLike):
                        yield os.fspath(item)

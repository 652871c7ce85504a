"""The migration from format 1 to format 2. It runs in memory: no file is rewritten.

TOML tables in `format1/` define it: `common.toml`, `models.toml` (shared networks, applied to every
task) and `<task>.toml`, in increasing precedence. Every table and every section is optional. All
rules apply simultaneously, so a rule's key is a format-1 name whatever other rules rename, except
in `defaults`. A rule that matches nothing is ignored.

Settings are addressed by dotted path. `*` matches any key or list index.

    drop = ["recipe.decoder"]

    [rename]                                    # the new last key; the parent may be renamed too
    "recipe" = "config"
    "recipe.size" = "hidden_size"
    "languages.*.longest" = "max_length"

    [move]                                      # the complete format-2 path
    "recipe.rate" = "optimizer.learning_rate"
    "recipe.layers.0" = "config.encoder_layers" # drop "recipe.layers" to remove the emptied list

    [nulls]                                     # the sentinel value that becomes null
    "recipe.encoder" = ""

    [defaults]                                  # by format-2 path, where the key is absent
    "config.tie_embeddings" = true

    [files]                                     # `*` matches any text, which is kept
    "subwords*.model" = "tokenizer*.model"

    [keys."words.safetensors"]                  # array names; top-level keys in .json and .jsonl
    rarity = "idf"

Tensor names, in the weights and in every part of the checkpoint, are renamed one dot-separated
component at a time. A rule replaces the last component of its key; the preceding ones are required
context, where `*` matches any component and `^` the start of the name. The longest key wins, then
the table with the highest precedence. The replacement may contain dots, or be empty.

    [tensors]
    reader = "encoder"
    "blocks.*.enter" = "input_gate"
    "^.out" = "output_projection"

    [checkpoint]                                # prefixes of the checkpoint's tensor names
    "average/" = "averaged_weights/"
    "optimizer/mean." = "optimizer/exp_avg."

A `case` holds any of the above, takes precedence over the rest of its table, and applies only if
each format-1 setting in `when` (or `task`) has one of the listed values.

    [[case]]
    when = { task = ["translate"], "recipe.arch" = ["luong", "bahdanau"] }
    tensors = { ask = "query_projection" }
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path
lazy import tomllib

lazy import safetensors.numpy

from heedful.serialization.schema import (
    JsonObject,
    JsonValue,
    SchemaError,
    declare_field,
    decode_config,
)

TABLE_DIRECTORY = Path(__file__).with_name("format1")

_WEIGHTS_FILE, _CHECKPOINT_FILE = "weights.safetensors", "checkpoint.safetensors"
_CHECKPOINT_PREFIX = re.compile(r"optimizer/\w+\.|\w+/|")

type _KeyPath = tuple[str, ...]


@dataclass(frozen=True)
class MigrationTable:
    """One TOML table, or one `case` in it."""

    conditions: dict[str, list[JsonValue]] = declare_field("when", default_factory=dict)
    dropped_paths: list[str] = declare_field("drop", default_factory=list)
    renamed_keys: dict[str, str] = declare_field("rename", default_factory=dict)
    moved_paths: dict[str, str] = declare_field("move", default_factory=dict)
    null_sentinels: JsonObject = declare_field("nulls", default_factory=dict)
    defaults: JsonObject = declare_field("defaults", default_factory=dict)
    file_names: dict[str, str] = declare_field("files", default_factory=dict)
    file_keys: dict[str, dict[str, str]] = declare_field("keys", default_factory=dict)
    tensor_components: dict[str, str] = declare_field("tensors", default_factory=dict)
    checkpoint_prefixes: dict[str, str] = declare_field("checkpoint", default_factory=dict)
    cases: list[MigrationTable] = declare_field("case", default_factory=list)


class Migration:
    """The rules of `tables`, given in increasing precedence, that apply to one format-1 model.

    Attributes:
        format1_paths: After `migrate_settings`, each setting's format-1 path by its format-2 path.
    """

    def __init__(self, tables: Sequence[MigrationTable], task: str, settings: JsonObject) -> None:
        self.format1_paths: dict[str, str] = {}
        context = {**settings, "task": task}
        self._tables = [
            case
            for table in tables
            for case in (table, *table.cases)
            if all(
                any(value in choices for value in _find_values(context, path.split(".")))
                for path, choices in case.conditions.items()
            )
        ][::-1]
        self._tensor_rules = sorted(
            (
                (key.split("."), replacement)
                for table in self._tables
                for key, replacement in table.tensor_components.items()
            ),
            key=lambda rule: -len(rule[0]),
        )

    def migrate_settings(self, settings: JsonObject) -> JsonObject:
        """Return the format-2 equivalent of `settings`."""
        moved_values: list[tuple[_KeyPath, JsonValue]] = []
        migrated = self._migrate_children(settings, (), (), moved_values)
        defaults = [
            (tuple(path.split(".")), value)
            for table in self._tables
            for path, value in table.defaults.items()
        ]
        for path, value in [*reversed(moved_values), *defaults]:  # parents before their children
            _set_default(migrated, path, deepcopy(value))
        return migrated

    def migrate_file_name(self, file_name: str) -> str:
        """Return the format-2 name of the stored file `file_name`."""
        for table in self._tables:
            for pattern, replacement in table.file_names.items():
                if match := re.fullmatch(re.escape(pattern).replace(r"\*", "(.*)"), file_name):
                    return replacement.replace("*", "".join(match.groups()))
        return file_name

    def migrate_file_content(self, file_name: str, content: bytes) -> bytes:
        """Rename the tensors or keys in `content`, which format 1 stored as `file_name`."""
        key_names = {
            old_key: new_key
            for table in reversed(self._tables)
            for pattern, names in table.file_keys.items()
            if Path(file_name).match(pattern)
            for old_key, new_key in names.items()
        }
        has_tensors = file_name in (_WEIGHTS_FILE, _CHECKPOINT_FILE)
        if not (key_names or has_tensors):
            return content
        if not file_name.endswith(".safetensors"):
            documents = content.splitlines() if file_name.endswith(".jsonl") else [content]
            return "".join(
                json.dumps(_rename_keys(json.loads(document), key_names)) + "\n"
                for document in documents
            ).encode()
        arrays = safetensors.numpy.load(content)
        if has_tensors:
            key_names = {key: self.migrate_tensor_name(key) for key in arrays} | key_names
        return safetensors.numpy.save(_rename_keys(arrays, key_names))

    def migrate_tensor_name(self, tensor_name: str) -> str:
        """Return the format-2 name of a tensor in the weights or in the checkpoint."""
        prefix = _CHECKPOINT_PREFIX.findall(tensor_name)[0]
        components = ("^", *tensor_name.removeprefix(prefix).split("."))
        renamed = (
            self._rename_last_component(components[:end]) for end in range(2, len(components) + 1)
        )
        for table in self._tables:
            if old_prefix := max(
                filter(prefix.startswith, table.checkpoint_prefixes), key=len, default=""
            ):
                prefix = table.checkpoint_prefixes[old_prefix] + prefix.removeprefix(old_prefix)
                break
        return prefix + ".".join(filter(None, renamed))

    def _rename_last_component(self, components: _KeyPath) -> str:
        for pattern, replacement in self._tensor_rules:
            if pattern[-1] == components[-1] and _match_path(pattern, components[-len(pattern) :]):
                return replacement
        return components[-1]

    def _migrate_children(
        self,
        children: Mapping[str, JsonValue],
        old_parent: _KeyPath,
        new_parent: _KeyPath,
        moved_values: list[tuple[_KeyPath, JsonValue]],
    ) -> JsonObject:
        """Return the children that stay under their parent; append the others to `moved_values`."""
        migrated: JsonObject = {}
        null_sentinels = [table.null_sentinels for table in self._tables]
        for key, value in children.items():
            old_path = (*old_parent, key)
            new_path = self._find_new_path(old_path, new_parent)
            arguments = old_path, new_path or (*new_parent, key), moved_values
            if any(value in _find_matches(rules, old_path) for rules in null_sentinels):
                value = None
            elif isinstance(value, dict):
                value = self._migrate_children(value, *arguments)
            elif isinstance(value, list):
                value = list(self._migrate_children(_get_children(value), *arguments).values())
            if new_path is None:
                continue
            self.format1_paths[".".join(new_path)] = ".".join(old_path)
            if any(_find_matches(table.moved_paths, old_path) for table in self._tables):
                moved_values.append((new_path, value))
            else:
                migrated[new_path[-1]] = value
        return migrated

    def _find_new_path(self, old_path: _KeyPath, new_parent: _KeyPath) -> _KeyPath | None:
        """Return the format-2 path of the setting at `old_path`, or None if it is dropped."""
        for table in self._tables:
            if _find_matches(dict.fromkeys(table.dropped_paths), old_path):
                return None
            if destinations := _find_matches(table.moved_paths, old_path):
                return tuple(_expand_wildcards(destinations[0], old_path).split("."))
            if new_keys := _find_matches(table.renamed_keys, old_path):
                return (*new_parent, new_keys[0])
        return (*new_parent, old_path[-1])


def load_migration(task: str, settings: JsonObject) -> Migration:
    """Return the migration for a format-1 model of `task` that has these `settings`."""
    table_paths = {path.stem: path for path in TABLE_DIRECTORY.glob("*.toml")}
    tables = [
        _load_table(table_paths[table_name])
        for table_name in ("common", "models", task)
        if table_name in table_paths
    ]
    return Migration(tables, task, settings)


@cache
def _load_table(table_path: Path) -> MigrationTable:
    try:
        return decode_config(MigrationTable, tomllib.loads(table_path.read_text(encoding="utf-8")))
    except SchemaError as error:  # a defect in heedful, not in the user's model
        raise ValueError(f"{table_path}: {error}") from error


def _rename_keys[T](values: Mapping[str, T], key_names: Mapping[str, str]) -> dict[str, T]:
    renamed = {key_names.get(key, key): value for key, value in values.items()}
    if len(renamed) != len(values):
        raise ValueError(f"the format-1 tables map two keys to one name: {key_names}")
    return renamed


def _match_path(pattern: Sequence[str], path: _KeyPath) -> bool:
    return len(pattern) == len(path) and all(
        expected in ("*", actual) for expected, actual in zip(pattern, path, strict=True)
    )


def _find_matches[T](rules: Mapping[str, T], path: _KeyPath) -> list[T]:
    return [rule for pattern, rule in rules.items() if _match_path(pattern.split("."), path)]


def _expand_wildcards(destination: str, source_path: _KeyPath) -> str:
    """Replace each `*` in `destination` with the next list index in `source_path`."""
    for index in filter(str.isdecimal, source_path):
        destination = destination.replace("*", index, 1)
    return destination


def _get_children(value: JsonValue) -> Mapping[str, JsonValue]:
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _find_values(value: JsonValue, pattern: Sequence[str]) -> Iterator[JsonValue]:
    if not pattern:
        yield value
        return
    for key, child in _get_children(value).items():
        if pattern[0] in ("*", key):
            yield from _find_values(child, pattern[1:])


def _set_default(container: JsonValue, path: Sequence[str], value: JsonValue) -> None:
    """Set `path` in `container` unless it is present, creating missing parent objects."""
    if isinstance(container, dict) and path[0] != "*":
        container.setdefault(path[0], {} if path[1:] else value)
    if path[1:]:
        for child in _find_values(container, path[:1]):
            _set_default(child, path[1:], value)

"""The stored schema and the format-1 migration."""

import json
import re
import shutil
import textwrap
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from heedful.serialization import migration
from heedful.serialization.manifest import DamagedModelError
from heedful.serialization.migration import TABLE_DIRECTORY, Migration, MigrationTable
from heedful.serialization.model_directory import open_model
from heedful.serialization.schema import SchemaError, declare_field, decode_config, encode_config

type Cell = Literal["lstm", "gru"]


@dataclass(frozen=True)
class Language:
    code: str = declare_field("name")
    mean_length: float = declare_field("length", default=1.0)

    def __post_init__(self):
        if self.mean_length < 0:
            raise ValueError("length is negative")


@dataclass(frozen=True)
class Config:
    hidden_size: int = declare_field("size")
    cell: Cell = declare_field("cell", default="lstm")
    is_tied: bool | None = declare_field("tied", default=None)
    layer_counts: tuple[int, int] = declare_field("layers", default=(1, 1))
    languages: tuple[Language, ...] = declare_field("languages", default=())
    biases: Sequence[str] = declare_field("biases", default=())
    scores: dict[str, list[float]] = declare_field("scores", default_factory=dict)


FLOATS = st.floats(min_value=0, allow_infinity=False)
CONFIGS = st.builds(
    Config,
    st.integers(),
    st.sampled_from(["lstm", "gru"]),
    st.none() | st.booleans(),
    st.tuples(st.integers(), st.integers()),
    st.lists(st.builds(Language, st.text(), FLOATS), max_size=3).map(tuple),
    st.lists(st.text(), max_size=3).map(tuple),
    st.dictionaries(st.text(), st.lists(FLOATS, max_size=2), max_size=2),
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda values: st.lists(values) | st.dictionaries(st.sampled_from(["name", "length"]), values),
    max_leaves=5,
)


@given(CONFIGS)
def test_config_round_trips_through_json(config):
    assert decode_config(Config, json.loads(json.dumps(encode_config(config)))) == config


@given(st.sampled_from(sorted(encode_config(Config(1)))), JSON_VALUES)
def test_arbitrary_value_is_preserved_or_rejected_by_key(key, value):
    try:
        config = decode_config(Config, {"size": 8, key: value})
    except SchemaError as error:
        assert str(error).startswith(key)
    else:
        assert key == "languages" or encode_config(config)[key] == value


def test_json_has_the_declared_keys_and_absent_keys_get_defaults():
    assert encode_config(Language("en", 2.5)) == {"name": "en", "length": 2.5}
    assert decode_config(Config, {"size": 8}) == Config(8)
    assert type(decode_config(Language, {"name": "en", "length": 2}).mean_length) is float


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"size": None}, "config.size must be an integer, not null"),
        ({"size": True}, "config.size must be an integer, not true"),
        ({"size": 8.0}, "config.size must be an integer, not 8.0"),
        ({"cell": "rnn"}, 'config.cell must be "lstm" or "gru", not "rnn"'),
        ({"tied": 1}, "config.tied must be true or false, not 1"),
        ({"layers": [1]}, "config.layers must be an array of 2 items, not [1]"),
        ({"biases": "ab"}, 'config.biases must be an array, not "ab"'),
        ({"languages": [None]}, "config.languages.0 must be an object, not null"),
        ({"languages": [{}]}, "config.languages.0.name is missing"),
        ({"languages": [{"name": "", "length": -1}]}, "config.languages.0 is invalid: length is"),
        ({"scores": {"bleu": [float("nan")]}}, "config.scores.bleu.0 must be a number, not NaN"),
        ({"hidden_size": 8}, "config.hidden_size is not a known key"),
    ],
)
def test_schema_error_names_the_key_and_the_value(changes, message):
    with pytest.raises(SchemaError, match=re.escape(message)):
        decode_config(Config, {"size": 8} | changes, "config")


def test_field_without_a_stored_key_is_a_programming_error():
    @dataclass
    class Undeclared:
        width: int = 1

    with pytest.raises(TypeError, match=r"Undeclared\.width"):
        encode_config(Undeclared())


def create_migration(*table_texts, task="translate", settings=None):
    tables = [decode_config(MigrationTable, tomllib.loads(text)) for text in table_texts]
    return Migration(tables, task, settings or {})


DOCUMENTED_TABLE = textwrap.dedent("\n".join(re.findall(r"(?m)^    .*", migration.__doc__)))


def test_documented_table_migrates_settings():
    old_config = {"size": 8, "decoder": "", "rate": 0.1, "layers": [3, 2], "encoder": ""}
    settings = {"recipe": old_config, "languages": [{"longest": 4}, {"longest": 5}]}
    original_settings = json.dumps(settings)
    assert create_migration(DOCUMENTED_TABLE).migrate_settings(settings) == {
        "config": {
            "hidden_size": 8,
            "layers": [2],
            "encoder_layers": 3,
            "encoder": None,
            "tie_embeddings": True,
        },
        "optimizer": {"learning_rate": 0.1},
        "languages": [{"max_length": 4}, {"max_length": 5}],
    }
    assert json.dumps(settings) == original_settings


def test_rules_apply_simultaneously_and_inside_lists():
    table = """
    drop = ["pair"]
    rename = { left = "right", right = "left" }
    move = { "pair.1" = "range.end", "items.*.count" = "items.*.statistics.count" }
    nulls = { "items.*.count" = -1 }
    defaults = { "items.*.tag" = "none", left = 0 }
    """
    settings = {"left": 1, "right": 2, "pair": [3, 4], "items": [{"count": -1}, {"tag": "en"}]}
    assert create_migration(table).migrate_settings(settings) == {
        "right": 1,
        "left": 2,
        "range": {"end": 4},
        "items": [{"statistics": {"count": None}, "tag": "none"}, {"tag": "en"}],
    }


@pytest.mark.parametrize(
    ("tensor_name", "expected"),
    [
        ("core.0.reader.weight", "core.0.encoder.weight"),
        ("core.readers.weight", "core.readers.weight"),
        ("blocks.1.enter.bias", "blocks.1.input_gate.bias"),
        ("cells.1.enter.bias", "cells.1.enter.bias"),
        ("out.out.weight", "output_projection.out.weight"),
        ("best/out.weight", "best/output_projection.weight"),
        ("average/reader.weight", "averaged_weights/encoder.weight"),
        ("optimizer/mean.out.weight", "optimizer/exp_avg.output_projection.weight"),
        ("optimizer/square.reader.mean", "optimizer/square.encoder.mean"),
    ],
)
def test_documented_table_renames_tensors(tensor_name, expected):
    assert create_migration(DOCUMENTED_TABLE).migrate_tensor_name(tensor_name) == expected


def test_longer_context_and_later_tables_take_precedence():
    tables = (
        'tensors = { "cell.gate" = "specific", gate = "first", wrapper = "" }',
        'tensors = { gate = "second.linear" }',
    )
    rename = create_migration(*tables).migrate_tensor_name
    assert rename("wrapper.cell.gate.gate") == "cell.specific.second.linear"


@pytest.mark.parametrize(
    ("task", "architecture", "expected"),
    [
        ("translate", "luong", "query_projection"),
        ("translate", "lstm", "ask"),
        ("lm", "luong", "ask"),
    ],
)
def test_case_applies_only_if_every_condition_holds(task, architecture, expected):
    settings = {"recipe": {"arch": architecture}}
    table_migration = create_migration(DOCUMENTED_TABLE, task=task, settings=settings)
    assert table_migration.migrate_tensor_name("ask") == expected


def test_file_names_and_keys_are_renamed():
    table_migration = create_migration(DOCUMENTED_TABLE, 'keys."*.json*" = { seen = "counts" }')
    assert table_migration.migrate_file_name("subwords1.model") == "tokenizer1.model"
    assert table_migration.migrate_file_name("words.json") == "words.json"
    migrate_content = table_migration.migrate_file_content
    content = safetensors.numpy.save({"rarity": np.arange(3)})
    assert list(safetensors.numpy.load(migrate_content("words.safetensors", content))) == ["idf"]
    assert json.loads(migrate_content("words0.json", b'{\n"seen": 1}')) == {"counts": 1}
    assert migrate_content("log.jsonl", b'{"seen": 1}\n{}\n') == b'{"counts": 1}\n{}\n'


def test_colliding_tensor_names_are_an_error():
    content = safetensors.numpy.save({"reader": np.zeros(1), "encoder": np.ones(1)})
    with pytest.raises(ValueError, match="two keys to one name"):
        create_migration(DOCUMENTED_TABLE).migrate_file_content("weights.safetensors", content)


def test_every_table_is_valid_and_named_after_a_task():
    recordings = (Path(__file__).parent / "models/recorded/format-1").glob("*.json")
    table_names = {"common", "models", *(path.stem.partition("-")[0] for path in recordings)}
    for table_path in TABLE_DIRECTORY.iterdir():
        assert table_path.stem in table_names
        decode_config(MigrationTable, tomllib.loads(table_path.read_text()))


def test_error_in_a_format_1_model_names_the_key_in_the_file(tmp_path, monkeypatch):
    directory = shutil.copytree(Path(__file__).parent / "models/format-1/lm", tmp_path / "model")
    (tmp_path / "lm.toml").write_text(DOCUMENTED_TABLE)
    monkeypatch.setattr(migration, "TABLE_DIRECTORY", tmp_path)
    manifest_path = directory / "model.json"
    manifest_path.write_text(manifest_path.read_text().replace('"size": 8', '"size": null'))
    with pytest.raises(DamagedModelError, match=r"settings\.recipe\.size must be an integer"):
        open_model(directory).read_config(int, "config.hidden_size")

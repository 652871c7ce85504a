import json
import random

import pytest
import yaml

from heedful.formats.registry import open_document


def read_messages(path):
    return {unit.context: unit.source[0] for unit in open_document(path).extract_units()}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (
            {"a": {"b": 'Say "hi"', "c": ["One", 2, None], "d": "https://a.b/c"}, "e": ""},
            {"a.b": 'Say "hi"', "a.c.0": "One"},
        ),
        ({"@@locale": "en", "a": "Text", "@a": {"description": "Note"}}, {"a": "Text"}),
        (
            {"a": {"message": "Text", "description": "Note", "placeholders": {"b": {"c": "d"}}}},
            {"a": "Text"},
        ),
        (
            {"a": {"message": "Text", "description": "More"}, "b": "Other"},
            {"a.message": "Text", "a.description": "More", "b": "Other"},
        ),
    ],
)
def test_json_messages(save_text, value, expected):
    assert read_messages(save_text("a.json", json.dumps(value))) == expected


def test_json_keeps_its_layout_and_escape_style(save_text, write_drafts):
    text = '{ "@@locale":"en",\r\n\t"k": "caf\\u00e9", "k" : "b", "n": 1.50 }'
    output = write_drafts(save_text("a.arb", text), 'ü"\n', None, languages=("en", "pt-BR"))
    assert output == b'{ "@@locale":"pt_BR",\r\n\t"k": "\\u00fc\\"\\n", "k" : "b", "n": 1.50 }'


YAML = """# A comment
en:
  plain: Héllo  # greeting
  single: 'It''s'
  double: "a\\tb"
  wrapped: one
    two
  anchored: &name Shared
  alias: *name
  literal: | # note
    line one
    line two

  folded: >-
    one
    two
  indented: |2
      deep
  flow: [first, {key: second}]
  others: [true, 12, ~, 2020-01-01, !ruby/regexp a+, "http://a.b"]
  symbol: :year
"""


def test_yaml_messages(save_text):
    assert read_messages(save_text("a.yml", "\ufeff" + YAML)) == {
        "en.plain": "Héllo",
        "en.single": "It's",
        "en.double": "a\tb",
        "en.wrapped": "one two",
        "en.anchored": "Shared",
        "en.literal": "line one\nline two",
        "en.folded": "one two",
        "en.indented": "  deep",
        "en.flow.0": "first",
        "en.flow.1.key": "second",
    }


def test_yaml_keeps_styles_and_comments(save_text, fill_document):
    output = fill_document(save_text("a.yml", YAML)).decode()
    assert output.startswith("# A comment\nde:\n  plain: HÉLLO  # greeting\n  single: 'IT''S'\n")
    assert (
        "&name SHARED\n  alias: *name\n  literal: | # note\n    LINE ONE\n    LINE TWO\n\n"
        in output
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_random_yaml_drafts_are_read_back_unchanged(save_text, write_drafts, newline):
    path = save_text("a.yml", YAML.partition("  others")[0].replace("\n", newline))
    generator = random.Random(0)
    alphabet = [*"a :#'\"\\\n\n\t-[]{},&*!|>%@?\x85\u2028\x07😀", "no", "1e3", "null", "---", ": "]
    for _ in range(200):
        draft = "".join(generator.choices(alphabet, k=generator.randint(1, 5))).rstrip()
        if draft:
            output = write_drafts(path, *[draft] * 10)
            expected = dict.fromkeys(["plain", "single", "double", "wrapped", "anchored"], draft)
            expected |= {"alias": draft, "folded": draft, "flow": [draft, {"key": draft}]}
            expected |= {"literal": draft + "\n", "indented": draft + "\n"}
            assert yaml.safe_load(output) == {"de": expected}, output


def test_a_locale_key_stays_a_string(save_text, write_drafts):
    output = write_drafts(save_text("a.yml", "en:\n  a: b"), "c", languages=("en", "no"))
    assert yaml.safe_load(output) == {"no": {"a": "c"}}

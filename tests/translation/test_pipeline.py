"""Text survives translation, whatever the model generates."""

import json
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedful.text.subwords import PLACEHOLDER_TOKEN
from heedful.translation.verification import Fault, has_loop

SOURCE, TARGET = "The black cat finds a ball.", "Le chat noir trouve un ballon."
SECOND_SOURCE, SECOND_TARGET = "The dog hides a red car.", "Le chien cache une voiture rouge."


@pytest.mark.parametrize(
    "template",
    [
        "{0} {1}", "{0}{1}", "{0}\n{1}", "  {0}\r\n\r\n\t{1} \n", "<li>{0}</li><li>{1}</li>",
        "{0} 😀 {1}", "  -v, --verbose     {0}\n", "<p><b>{0}</b></p>{1}<br>", "* {0}",
        "{{n, plural, offset:1 =0 {{{0}}} other {{{{g, select, other {{{1}}}}}}}}}",
    ],
)  # fmt: skip
def test_layout_is_kept_around_each_sentence(translator, template):
    result = translator(template.format(SOURCE, SECOND_SOURCE))
    assert result.output == template.format(TARGET, SECOND_TARGET)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (SOURCE.upper(), TARGET.upper()),
        (SOURCE.title(), TARGET),
        (f"{SOURCE} {SECOND_SOURCE}".lower(), f"{TARGET} {SECOND_TARGET}".lower()),
        ("The black CAT finds a ball.", TARGET),
        ("The bl\u00adack \u200ecat fi\u200bnds a ball.", TARGET),
        ("The black &cat finds a ball.", "Le &chat noir trouve un ballon."),
        ("The black cat _finds a ball.", "_Le chat noir trouve un ballon."),
        ("The black cat 🐈 finds a ball.", "Le chat noir 🐈 trouve un ballon."),
        (
            "The <b>black</b> cat finds <i>a ball</i>.",
            "Le chat <b>noir</b> trouve <i>un ballon</i>.",
        ),
        ('The cat finds a <x id="1"/>.', 'Le chat trouve un <x id="1"/>.'),
    ],
)
def test_typography_does_not_change_the_meaning(translator, source, expected):
    actual = translator(source).output
    assert actual.replace("une <", "un <").replace("chat 🐈 noir", "chat noir 🐈") == expected


def test_a_sentence_may_end_in_a_number(translator):
    output = translator(f"The cat finds the 23. {SECOND_SOURCE}").output
    assert output.endswith(f"23. {SECOND_TARGET}")


def test_a_wrapped_sentence_is_translated_whole(translator):
    source = "The small black cats often find a heavy red\n  ball behind the door.\n"
    expected, actual = translator([" ".join(source.split()), source])
    assert actual.output.split() == expected.output.split()
    assert re.findall(r"\n *", actual.output) == ["\n  ", "\n"]


@pytest.mark.parametrize(
    ("bad_output", "fault"),
    [
        ("le chat chat noir trouve un ballon.", Fault.LOOP),
        ("le chat noir le chat noir trouve.", Fault.LOOP),
        ("le ballonballon noir trouve un chat.", Fault.LOOP),
        ("le", Fault.TOO_SHORT),
        ("...", Fault.EMPTY),
        ("le chat %s noir trouve un ballon.", Fault.SYNTAX),
        ("le chat <b> noir trouve un ballon.", Fault.SYNTAX),
    ],
)
def test_a_faulty_output_is_retried_and_never_returned(
    create_scripted_translator, bad_output, fault
):
    recovers = create_scripted_translator(lambda _, is_retry: [TARGET if is_retry else bad_output])
    assert recovers(SOURCE).output == TARGET
    has_alternative = create_scripted_translator(lambda *_: [bad_output, TARGET])
    assert has_alternative(SOURCE).output == TARGET
    if fault is not Fault.TOO_SHORT:  # without its full stop, the source is too short to check
        result = create_scripted_translator(lambda *_: [bad_output])(f" {SOURCE}")
        assert (result.output, result.origin, result.fault) == (f" {SOURCE}", "untranslated", fault)


def test_unnumbered_placeholders_keep_their_order(translator):
    source = "The dog finds the %s %d behind the %s."
    assert re.findall("%[sd]", translator(source).output) == ["%s", "%d", "%s"]


def test_an_apostrophe_does_not_quote_an_icu_argument(create_scripted_translator):
    model = create_scripted_translator(lambda *_: [f"le chat d'{PLACEHOLDER_TOKEN}"])
    output = model("{n, select, other {The cat of {name}}}").output
    assert output == "{n, select, other {Le chat d''{name}}}"


@pytest.mark.parametrize(
    ("target", "source", "expected"),
    [("table table", "tisch", True), ("sehr sehr gut", "very very good", False),
     ("datei, die die zeile hat", "file that has the line", False), ("ja ja ja", "yes", True),
     ("a man sits and a man sits and a man sits", "ein mann sitzt", True)],
)  # fmt: skip
def test_a_repetition_is_a_loop_unless_the_source_or_the_language_has_it(target, source, expected):
    assert has_loop(target, source, {"die"}) is expected


SPANS = [
    "%s", "%d", "%(name)s", "{0}", "{user}", "%1", "[X5X]", "https://example.org/a?b=c", "--all",
    "ann@example.org", "/etc/hosts", "&amp;", "-25 %", "250mg", "<code>x y</code>", '<x id="7"/>',
]  # fmt: skip
WORDS = ["the cat", "The red ball.", "finds", "<b>a dog</b>", "<i>big <u>door</u></i>", "Zanzibar"]
MESSAGES = st.builds(
    lambda leading, parts, trailing: leading + "".join(parts).rstrip() + trailing,
    st.sampled_from(["", " ", "\n  "]),
    st.lists(
        st.builds(
            str.__add__, st.sampled_from(SPANS + 2 * WORDS), st.sampled_from([*"     \n\t", ", "])
        ),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from(["", ": ", "\n"]),
)


@settings(max_examples=8)
@given(st.lists(MESSAGES, min_size=20, max_size=20))
def test_no_model_damages_a_message(untrained_translator, translator, sources):
    for model in (untrained_translator, translator):
        for source, result in zip(sources, model(sources), strict=True):
            output = result.output
            for span in SPANS:
                assert output.count(span) == source.count(span)
            for pattern in (r"^\s*|\s*$", r"[\n\t]", "%[sd]"):
                assert re.findall(pattern, output) == re.findall(pattern, source)
            assert Counter(re.findall("</?[biu]>", output)) == Counter(
                re.findall("</?[biu]>", source)
            )
            assert not re.search("<[biu]></", output)
            assert bool(result.warning) == (result.origin == "untranslated")


@settings(max_examples=5)
@given(
    st.lists(
        st.lists(
            st.text(st.characters(exclude_categories=["Cs"]), max_size=4)
            | st.sampled_from(
                [" cat ", "<b>", "</b>", ". The", "\ue000", "\u2581", "\n", "_", "&a"]
            )
        ).map("".join),
        min_size=20,
        max_size=20,
    )
)
def test_any_text_gets_a_translation_with_evidence(translator, sources):
    for source, result in zip(sources, translator(sources), strict=True):
        assert result.output.count("\n") == source.count("\n")
        json.dumps(result.to_json(), allow_nan=False)
        assert translator.score(source, result.output).output == result.output


@pytest.mark.parametrize(
    ("term", "text", "is_match"),
    [("izmir", "İZMİR", True), ("ığdır", "IĞDIR", True), ("Straße", "STRASSE", True),
     ("snippet", "snippets", True), ("library", "Libraries", True), ("draft", "_Draft", True),
     ("GitHub", "GitHub", True), ("MIT", "MIT", True), ("MIT", "mit", False),
     ("cat", "cater", False)],
)  # fmt: skip
def test_glossary_matching(translator, term, text, is_match):
    output = translator(f"The dog finds the {text}.", glossary={term: "terme"}).output
    assert ("terme" in output.replace("_", "")) is is_match


@settings(max_examples=5)
@given(st.lists(MESSAGES, min_size=20, max_size=20))
def test_a_model_that_copies_changes_nothing(create_scripted_translator, sources):
    sources += ["The 3rd Red Door (<a>cat(1)</a>) finds HEAD.", "¿the cat#3, The DOG"]
    results = create_scripted_translator(lambda text, _: [text])(sources)
    assert [result.output for result in results] == sources


def test_a_kept_acronym_keeps_its_capitals(create_scripted_translator):
    model = create_scripted_translator(lambda *_: ["le chien trouve le cat."])
    assert model("The dog finds the CAT.").output == "Le chien trouve le CAT."

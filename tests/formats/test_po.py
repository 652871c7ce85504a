import gettext
import io

import pytest
from babel.messages.pofile import read_po
from hypothesis import given
from hypothesis import strategies as st

from heedful.errors import HeedfulError
from heedful.formats.parallel import ParallelReader, read_pairs
from heedful.formats.registry import open_document

RUSSIAN_RULE = "nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 ? 1 : 2;"
TEMPLATE = r"""#, fuzzy
msgid ""
msgstr ""
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

"""
PLURAL_ENTRY = '#, c-format\nmsgid "One key"\nmsgid_plural "%d keys"\nmsgstr[0] ""\nmsgstr[1] ""\n'


def format_header(charset="UTF-8", language="de", rule="nplurals=2; plural=n != 1;"):
    return (
        f'msgid ""\nmsgstr ""\n"Language: {language}\\n"\n'
        f'"Content-Type: text/plain; charset={charset}\\n"\n"Plural-Forms: {rule}\\n"\n\n'
    )


def load_catalog(mo_data):
    return gettext.GNUTranslations(io.BytesIO(mo_data))


@pytest.mark.parametrize(
    ("charset", "encoding", "target"),
    [
        ("KOI8-R", "koi8-r", "окно"),
        ("ISO-8859-2", "iso8859-2", "żółw"),
        ("SHIFT_JIS", "shift_jis", "表"),  # Its second byte is a backslash.
        ("ISO-8859-1", "utf-8-sig", "fenêtre"),
        ("CP1251", "utf-8", "окно, которое открыто настежь"),
        ("UTF-8", "utf-16", "窓"),
    ],
)
def test_declared_charset_or_byte_order_mark(save_text, read_units, charset, encoding, target):
    text = f'{format_header(charset)}msgid "window"\nmsgstr "{target}"\n'
    assert read_units(save_text("a.po", text, encoding)) == [("window", target)]


def test_units_keep_whitespace_context_syntax_and_line(save_text):
    text = (
        '#, fuzzy\n#~ msgid "old"\n#~ msgstr "alt"\n\n'
        '#, python-brace-format, no-c-format\nmsgctxt "menu"\nmsgid " a\\n" "\\tb"\n'
        'msgstr "\\303\\244\\n\\"b\\""\n\n#, fuzzy\nmsgid "c"\nmsgstr "d"\nmsgid "e" msgstr ""'
    )
    reader = ParallelReader([save_text("a.po", text)])
    [pair] = reader.iter_units()
    assert (pair.unit.source, pair.target) == ((" a\n\tb",), ('ä\n"b"',))
    assert (pair.unit.context, pair.unit.syntax) == ("menu", ("python-brace",))
    assert pair.unit.line_number == 7
    assert reader.skipped == {"obsolete": 1, "fuzzy or needing review": 1, "untranslated": 1}
    assert list(reader.iter_blocks()) == [(["a b", "c", "e"], ['ä "b"', "", ""])]


@pytest.mark.parametrize(
    ("rule", "singular", "expected"),
    [
        ("nplurals=2; plural=n > 1;", "One key", ["One key", "%d keys"]),
        ("nplurals=1; plural=0;", "One key", ["%d keys"]),
        ("nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;", "A key", ["%d keys", "A key", "%d keys"]),
        (RUSSIAN_RULE, "%d key", ["%d key", "%d keys", "%d keys"]),
        (RUSSIAN_RULE, "One key", ["%d keys"] * 3),
    ],
)
def test_plural_forms_get_their_sources(save_text, read_units, rule, singular, expected):
    forms = "".join(f'msgstr[{form}] "{form}"\n' for form in range(len(expected)))
    text = f'{format_header(rule=rule)}msgid "{singular}"\nmsgid_plural "%d keys"\n{forms}'
    assert [source for source, _ in read_units(save_text("a.po", text))] == expected


@pytest.mark.parametrize("endianness", ["little", "big"])
def test_mo_equals_its_po(save_text, run_msgfmt, read_units, endianness):
    text = format_header("ISO-8859-15") + (
        'msgctxt "c"\nmsgid "euro"\nmsgstr "€"\n\n'
        'msgid "day"\nmsgid_plural "days"\nmsgstr[0] "Tag"\nmsgstr[1] "Tage"\n\n'
        '#, c-format\nmsgid "%<PRIu64> bytes"\nmsgstr "%<PRIu64> Bytes, %Id"\n'
    )
    po_path = save_text("a.po", text, "iso8859-15")
    mo_path = po_path.with_suffix(".mo")
    mo_path.write_bytes(run_msgfmt(po_path.read_bytes(), f"--endianness={endianness}"))
    assert sorted(read_units(mo_path)) == sorted(read_units(po_path))
    assert len(read_units(mo_path)) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('msgid "a"\nmsgstr "b\n', "a.po:2: not a valid PO"),
        ('msgid "a"\n\nmsgid "b"\nmsgstr ""', "a.po:3: .*no msgstr"),
        ('msgid "a"\nmsgstr "b"\n<<<<<<< HEAD\n', "a.po:3: .*<<<"),
        ('msgid "a"\nmsgid_plural "b"\nmsgstr[1] "c"', r"a.po:1: .*msgstr\[0\]"),
        ('msgid "a"\nmsgstr "é"', "a.po:2: not valid utf-8"),
        (format_header("EBCDIC-X"), "unsupported encoding 'EBCDIC-X'"),
        (format_header(rule="nplurals=2; plural=1/0;") + PLURAL_ENTRY, "a.po:1: invalid Plural"),
    ],
)
def test_errors_name_the_line(save_text, text, message):
    with pytest.raises(HeedfulError, match=message):
        read_pairs([save_text("a.po", text, "latin-1")])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_untranslated_entries_change(save_text, fill_document, newline):
    layout = format_header() + (
        'msgid   "kept"\nmsgstr "od"\n   "dly wrapped"\n\n#, fuzzy\nmsgid "draft"\nmsgstr "x"\n\n'
        '{0}#: a.c:1\n{1}#| msgid "older"\nmsgid "new"\nmsgstr "{2}"\n\n'
        '{0}#,{3} c-format\nmsgid "%%"\nmsgstr "{4}"\n\n#~ msgid "gone"\n#~ msgstr ""'
    )
    path = save_text("a.po", layout.format(*[""] * 5).replace("\n", newline))
    comment = "# heedful: from the translation memory\n"
    expected = layout.format(comment, "#, fuzzy\n", "NEW", " fuzzy,", "%%").replace("\n", newline)
    assert fill_document(path, is_from_memory=True) == expected.encode()
    assert fill_document(path, lambda text: None) == path.read_bytes()
    assert fill_document(save_text("b.po", expected)) == expected.encode()


@pytest.mark.parametrize("header", [TEMPLATE, "", 'msgid ""\nmsgstr "Project-Id-Version: a"\n\n'])
@pytest.mark.parametrize(
    ("language", "expected"),
    [("de", "One key"), ("ru", "%d keys"), ("zh-Hans", "%d keys"), ("ar", "One key")],
)
def test_header_is_completed(save_text, fill_document, run_msgfmt, header, language, expected):
    path = save_text("a.pot", header + PLURAL_ENTRY)
    output = fill_document(path, lambda text: f"{text} é", ("en", language))
    catalog = load_catalog(run_msgfmt(output, "--check", "--use-fuzzy"))
    assert catalog.ngettext("One key", "%d keys", 1) == f"{expected} é"
    assert catalog.ngettext("One key", "%d keys", 5) == "%d keys é"
    assert catalog.info()["language"] == language.replace("-", "_")


@pytest.mark.parametrize("language", ["de", "ru"])
def test_plural_sources_pass_format_checks(save_text, fill_document, run_msgfmt, language):
    entries = [
        ("python", "One", "%d"),
        ("python", "%(name)s", "%(count)d"),
        ("python-brace", "A", "{n:d}"),
        ("c", "%s", "%d in %s"),
        ("c", "%2$s", "%1$d in %2$s"),
        ("qt", "B", "%1"),
        ("sh", "C", "$n"),
    ]
    text = "".join(
        f'#, {syntax}-format\nmsgid "{singular}"\nmsgid_plural "{plural}"\nmsgstr[0] ""\n\n'
        for syntax, singular, plural in entries
    )
    output = fill_document(save_text("a.pot", text), str, ("en", language))
    assert output.count(b"fuzzy") == len(entries)
    run_msgfmt(output, "--check", "--use-fuzzy")


def test_plural_entry_is_filled_whole_or_not_at_all(save_text, fill_document):
    path = save_text("a.po", format_header() + PLURAL_ENTRY)
    assert fill_document(path, {"One key": "Eine Taste"}.get) == path.read_bytes()


def test_plural_entry_without_any_rule_is_reported(save_text, caplog):
    assert not open_document(save_text("a.pot", TEMPLATE + PLURAL_ENTRY)).extract_units()
    assert "Plural-Forms" in caplog.text


@pytest.mark.parametrize(("target", "charset"), [("Tür", "ISO-8859-1"), ("„Tür“", "UTF-8")])
def test_charset_changes_only_if_needed(save_text, fill_document, run_msgfmt, target, charset):
    text = format_header("ISO-8859-1") + 'msgid "a"\nmsgstr "ä\\366"\n\nmsgid "door"\nmsgstr ""\n'
    output = fill_document(save_text("a.po", text, "latin-1"), lambda text: target)
    catalog = load_catalog(run_msgfmt(output, "--check", "--use-fuzzy"))
    assert (catalog.gettext("a"), catalog.gettext("door")) == ("äö", target)
    assert f"charset={charset}".encode() in output


def test_declared_language_must_match(save_text):
    path = save_text("a.po", format_header(language="zh_TW"))
    open_document(path, "src", "tgt")
    open_document(path, "en", "zh-HK")
    with pytest.raises(HeedfulError, match="target language is zh-TW, but the model's is zh-CN"):
        open_document(path, "en", "zh-CN")


@given(st.text(st.sampled_from('ab "\\\n\t\r#ü\u2028'), min_size=1, max_size=200))
def test_any_translation_is_read_back_by_babel(tmp_path_factory, fill_document, target):
    path = tmp_path_factory.getbasetemp() / "round-trip.po"
    path.write_text(format_header() + 'msgid "a"\nmsgstr ""\n')
    message = read_po(io.BytesIO(fill_document(path, lambda text: target)))["a"]
    assert (message.string, message.fuzzy) == (target, True)

import gzip
import random
import tracemalloc

import pytest
from translate.storage.tbx import tbxfile
from translate.storage.tmx import tmxfile

from heedful.errors import HeedfulError, UsageError
from heedful.formats.pair_writer import PAIR_EXTENSIONS, open_pair_writer
from heedful.formats.parallel import ParallelReader, read_pairs
from heedful.formats.registry import is_document, open_document
from heedful.text.content import InlineCode


def format_tmx(*units, source_language="en", prolog=""):
    return f'{prolog}<tmx><header srclang="{source_language}"/><body>{"".join(units)}</body></tmx>'


def format_tu(languages, attributes="", suffix=""):
    """Return a unit in which the text of each language is its tag."""
    variants = (
        f'<tuv xml:lang="{tag}"><seg>{tag}{suffix}</seg></tuv>' for tag in languages.split()
    )
    return f"<tu{attributes}>{''.join(variants)}</tu>"


def format_po(language):
    return f'msgid ""\nmsgstr "Language: {language}\\n"\n\nmsgid "id"\nmsgstr "{language}"\n'


@pytest.mark.parametrize(
    ("units", "requested", "expected"),
    [
        (["de en"], (), ["en de"]),
        (["EN-us de-DE", "en-GB de"], (), ["EN-us de-DE", "en-GB de"]),
        (["en-GB en"], (), ["en en-GB"]),
        (["en de"], ("de", "en"), ["de en"]),
        (["en de"], (None, "en"), ["de en"]),
        (["en de"], ("de", None), ["de en"]),
        (["en de-DE fr", "en fr"], (None, "de"), ["en de-DE"]),
        (["en de fr"], ("fr", "deu"), ["fr de"]),
        (["en zh-CN zh-TW"], ("en", "zh-Hant"), ["en zh-TW"]),
        (["en pt", "en pt-BR"], ("en", "pt"), ["en pt"]),
        (["en pt", "en pt-BR"], ("en", "pt_BR"), ["en pt-BR"]),
        (["en-US en-GB"], ("en", "en-GB"), ["en-US en-GB"]),
        (["en de", "de fr"], (), ["en de"]),
    ],
)
def test_language_selection(save_text, read_units, units, requested, expected):
    path = save_text("a.tmx", format_tmx(*map(format_tu, units)))
    assert [" ".join(pair) for pair in read_units(path, *requested)] == expected


@pytest.mark.parametrize(
    ("units", "requested", "message"),
    [
        (["en de fr"], (), "en to de, en to fr"),
        (["en zh-CN", "en zh-TW"], (), "en to zh-CN, en to zh-TW"),
        (["en zh-CN zh-TW"], ("en", "zh"), "en to zh-CN, en to zh-TW"),
        (["en pt-BR", "en pt-PT"], (), "en to pt-BR, en to pt-PT"),
        (["en de"], ("en", "it"), "no unit from en to it; the languages are de, en"),
    ],
)
def test_ambiguous_languages_are_listed(save_text, read_units, units, requested, message):
    with pytest.raises(HeedfulError, match=message):
        read_units(save_text("a.tmx", format_tmx(*map(format_tu, units))), *requested)


def test_source_language_of_a_unit_overrides_the_header(save_text, read_units):
    unit = format_tu("en de", ' srclang="de"')
    assert read_units(save_text("a.tmx", format_tmx(unit, source_language="*all*"))) == [
        ("de", "en")
    ]
    path = save_text("b.tmx", format_tmx(unit, format_tu("en de")))
    with pytest.raises(HeedfulError, match="de to en, en to de"):
        read_units(path)
    assert read_units(path, "en", "de") == [("en", "de")] * 2


def test_directory_of_catalogues(save_text, read_units, tmp_path, caplog):
    for language in ("de", "de_DE", "en_GB", "sr", "sr@latin"):
        save_text(f"{language}/a.po", format_po(language))
    save_text("fr/LC_MESSAGES/a.po", 'msgid "id"\nmsgstr "fr"')
    save_text("de/a.mo", "")
    (tmp_path / "b.tmx.gz").write_bytes(gzip.compress(format_tmx(format_tu("en de")).encode()))
    reader = ParallelReader([tmp_path], "en", "de")
    assert [pair.target for pair in reader.iter_units()] == [("de",), ("de",), ("de_DE",)]
    assert len(list(reader.iter_blocks())) == 3
    assert (reader.languages, reader.is_plain_text) == (("en", "de"), False)
    assert caplog.text.count("4 files (in another language), 1 file (compiled") == 1
    assert read_units(tmp_path, "fr", "en") == [("fr", "id")]
    assert read_units(tmp_path, None, "sr-Latn") == [("id", "sr@latin")]
    with pytest.raises(HeedfulError, match=r"\? to fr, \? to sr"):
        read_units(tmp_path)
    with pytest.raises(HeedfulError, match="several language pairs"):
        read_units(tmp_path, "de", "fr")


def test_two_catalogues_or_tables_are_not_line_aligned(save_text):
    paths = [save_text("a.po", format_po("de")), save_text("b.csv", 'en,de\n"a\nb",c\n')]
    assert read_pairs(paths) == (["id", "a b"], ["de", "c"])
    assert read_pairs(paths, source_language="de", target_language="en")[0] == ["de", "c"]
    with pytest.raises(HeedfulError, match="several language pairs"):
        read_pairs([*paths, save_text("c.csv", "en,fr\na,b\n")])


def test_text_files_take_languages_from_suffixes(save_text):
    paths = [save_text("a.en", "one\n\n"), save_text("a.de", "eins\n\n")]
    reader = ParallelReader(paths, "de", "en")
    assert [pair.unit.source for pair in reader.iter_units()] == [("eins",)]
    assert (reader.languages, reader.is_plain_text) == (("de", "en"), True)
    assert reader.skipped == {"with an empty side": 1}
    assert ParallelReader(["a.src", "a.tgt"]).languages == (None, None)
    with pytest.raises(UsageError, match="3 text files"):
        ParallelReader([*paths, "a.fr"])


def test_tmx_codes_and_breaks(save_text, read_units):
    markup = '<bpt i="1">&lt;b></bpt>x<ept i="1">&lt;/b></ept><ph type="lb"/> y'
    text = format_tmx(format_tu("en de", suffix=markup))
    assert read_units(save_text("a.tmx", text)) == [("en<b>x</b>\n y", "de<b>x</b>\n y")]


@pytest.mark.parametrize("encoding", ["Shift_JIS", "GB18030", "UTF-16"])
def test_xml_encodings_and_internal_entities(save_text, read_units, encoding):
    prolog = f'<?xml version="1.0" encoding="{encoding}"?><!DOCTYPE tmx [<!ENTITY e "日本">]>'
    text = format_tmx(format_tu("en ja", suffix="&e;"), prolog=prolog)
    assert read_units(save_text("a.tmx", text, encoding)) == [("en日本", "ja日本")]


@pytest.mark.parametrize(
    ("doctype", "message"),
    [
        ('SYSTEM "other.txt"', "&e; is not declared"),
        ('[<!ENTITY e SYSTEM "other.txt">]', "external entities are not read"),
        (
            '[<!ENTITY e0 "{}">{}<!ENTITY e "&e6;">]'.format(
                "x" * 1000, "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(6))
            ),
            "amplification",
        ),
    ],
    ids=["undeclared", "external", "exponential"],
)
def test_unresolvable_entities_are_errors(save_text, doctype, message):
    save_text("other.txt", '<!ENTITY e "text">')
    text = format_tmx(format_tu("en de", suffix="&e;"), prolog=f"<!DOCTYPE tmx {doctype}>\n")
    with pytest.raises(HeedfulError, match=f"a.tmx:2: .*{message}"):
        read_pairs([save_text("a.tmx", text)])


@pytest.mark.parametrize(("name", "prefix"), [("a.po", 'msgid "'), ("a.tmx", "<tmx><tu>")])
def test_oversized_units_are_refused(save_text, name, prefix):
    with pytest.raises(HeedfulError, match=f"{name}:1: .* 16 MiB"):
        read_pairs([save_text(name, prefix + "x" * (17 << 20))])


def test_tmx_is_streamed(save_text):
    text = format_tmx(*[format_tu("en de", suffix="word " * 400)] * 1500)
    path = save_text("a.tmx", text.replace("<body>", f"<note>{'x' * 11_000_000}</note><body>"))
    read_pairs([save_text("b.tmx", format_tmx(format_tu("en de")))])  # Loads the locale data.
    tracemalloc.start()
    unit_count = sum(1 for _ in ParallelReader([path]).iter_units())
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert unit_count == 1500
    assert peak_bytes < len(text) / 3


@pytest.mark.parametrize("extension", [*PAIR_EXTENSIONS, ".txt", ".tmx.gz"])
def test_written_pairs_are_read_back(tmp_path, extension):
    pairs = (['a <b> & "c"', "=1+1", "d, e; f"], ["ä", "-x", "'-v' ]]>"])
    path = tmp_path / f"pairs{extension}"
    with open_pair_writer(path, ("en", "de")) as write_pairs:
        write_pairs(*pairs)
    assert read_pairs([path]) == pairs
    if store_type := {".tmx": tmxfile, ".tbx": tbxfile}.get(extension):
        units = store_type.parsefile(str(path)).units
        assert ([unit.source for unit in units], [unit.target for unit in units]) == pairs


def test_written_tmx_keeps_inline_codes(tmp_path):
    start, end = InlineCode("open", 0, "<b>"), InlineCode("close", 0, "</b>")
    image = InlineCode("standalone", 1, "<img/>")
    source, target = (start, "a", end, "\n", image), (image, start, "b ", end)
    with open_pair_writer(tmp_path / "a.tmx", ("en", "de")) as write_pairs:
        write_pairs([source], [target])
    [pair] = ParallelReader([tmp_path / "a.tmx"]).iter_units()
    assert (pair.unit.source, pair.target) == (source, target)


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "as XLSX"), ("a.tmx", "--from and --to")])
def test_unwritable_outputs_are_refused(tmp_path, name, message):
    with pytest.raises(UsageError, match=message), open_pair_writer(tmp_path / name):
        pass
    assert not list(tmp_path.iterdir())


def test_tbx_gives_preferred_terms(save_text, read_units):
    text = (
        '<tbx xml:lang="en"><conceptEntry><langSec xml:lang="de"><termSec><term>alt</term>'
        "<termNote>deprecatedTerm-admn-sts</termNote></termSec><termSec><term>neu</term></termSec>"
        '</langSec><langSec xml:lang="en"><termSec><term>new</term></termSec></langSec>'
        "</conceptEntry></tbx>"
    )
    assert read_units(save_text("a.tbx", text)) == [("new", "neu")]


@pytest.mark.parametrize(("name", "format_name"), [("a.TMX.gz", "TMX"), ("a.mdx", "MDX")])
def test_unwritable_documents_are_refused_by_name(name, format_name):
    assert is_document(name)
    assert not any(map(is_document, ["a.txt", "a.de", "-"]))
    with pytest.raises(HeedfulError, match=f"cannot translate {format_name} files"):
        open_document(name)


FUZZ_SAMPLES = {
    "a.po": 'msgid ""\nmsgstr "Content-Type: text/plain; charset=latin1\\n"\n'
    '"Plural-Forms: nplurals=2; plural=n>1;\\n"\n#, c-format\nmsgctxt "c"\nmsgid "a\\101"\n'
    'msgid_plural "%d"\nmsgstr[0] ""\nmsgstr[1] ""\n#~ msgid "o"\nmsgid "b"\nmsgstr "c"\n',
    "a.tmx": format_tmx(format_tu("en de", suffix='<bpt i="1"/><hi>a<ept i="1"/></hi><ph/>')),
    "a.xlf": '<xliff><file target-language="de"><trans-unit><source>a<bx id="1"/><g>b<ex id="1"/>'
    '</g></source><seg-source><mrk mtype="seg" mid="1">a<cp hex="1"/><x ctype="lb"/></mrk>'
    '</seg-source><target><mrk mtype="seg" mid="1"/></target></trans-unit></file></xliff>',
}


@pytest.mark.parametrize("name", FUZZ_SAMPLES)
def test_mutated_files_raise_only_heedful_errors(tmp_path, fill_document, name):
    generator, path = random.Random(0), tmp_path / name
    accepted_count = 0
    for _ in range(300):
        data = bytearray(FUZZ_SAMPLES[name].encode())
        start, other = generator.randrange(len(data)), generator.randrange(len(data))
        replacements = [b"", generator.randbytes(1), data[other : other + generator.randrange(20)]]
        data[start : start + generator.randrange(4)] = generator.choice(replacements)
        path.write_bytes(data)
        try:
            read_pairs([path])
            accepted_count += 1
            output = fill_document(path)
        except HeedfulError:
            continue
        path.write_bytes(output)
        read_pairs([path])
    assert 0 < accepted_count < 300

import io
import os
import random
import shutil
import subprocess
import zipfile

import pytest
from lxml import etree, html

from heedful.errors import HeedfulError
from heedful.formats.registry import open_document

NAMESPACE = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
BOLD = "<w:b/>"


def format_run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def format_field(instruction, result):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{name}"/></w:r>' for name in ("begin", "separate", "end")
    )
    instruction = f"<w:r><w:instrText>{instruction}</w:instrText></w:r>"
    return begin + instruction + separate + format_run(result) + end


def format_relationships(*targets):
    entries = "".join(
        f'<Relationship Id="{name}" Type="{RELATIONSHIPS}/{name}" Target="{target}"/>'
        for name, target in targets
    )
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{entries}</Relationships>'


@pytest.fixture
def save_docx(tmp_path):
    """Save a package with `body`, and with other parts as `kind=(root name, content)`."""

    def save(body, members=(), **parts):
        section = '<w:sectPr><w:headerReference w:type="default" r:id="header"/></w:sectPr>'
        body = f"<w:body>{body}{section * ('header' in parts)}</w:body>"
        relationships = format_relationships(*((kind, f"{kind}.xml") for kind in parts))
        parts["document.main"] = ("document", body)
        overrides = ""
        with zipfile.ZipFile(path := tmp_path / "a.docx", "w", zipfile.ZIP_DEFLATED) as archive:
            for kind, (root_name, content) in parts.items():
                name = f"word/{kind.removesuffix('.main')}.xml"
                namespaces = f'xmlns:w="{NAMESPACE}" xmlns:r="{RELATIONSHIPS}" xmlns:wp="urn:wp"'
                archive.writestr(name, f"<w:{root_name} {namespaces}>{content}</w:{root_name}>")
                overrides += (
                    f'<Override PartName="/{name}" ContentType="application/'
                    f'vnd.openxmlformats-officedocument.wordprocessingml.{kind}+xml"/>'
                )
            archive.writestr(
                "[Content_Types].xml",
                '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
                '<Default Extension="rels" ContentType="application/'
                f'vnd.openxmlformats-package.relationships+xml"/>{overrides}</Types>',
            )
            root_relationships = format_relationships(("officeDocument", "word/document.xml"))
            archive.writestr("_rels/.rels", root_relationships)
            archive.writestr("word/_rels/document.xml.rels", relationships)
            for name, data in members:
                archive.writestr(name, data)
        return path

    return save


def read_member(data, name="word/document.xml"):
    return zipfile.ZipFile(io.BytesIO(data)).read(name)


def select_values(data, query):
    return etree.fromstring(read_member(data)).xpath(query, namespaces={"w": NAMESPACE})


@pytest.mark.parametrize(
    ("paragraph", "expected"),
    [
        (
            format_run("Ün spl")
            + '<w:proofErr w:type="spellStart"/>'
            + format_run("it", '<w:lang w:val="en-GB"/><w:rFonts w:hint="eastAsia"/>')
            + "<w:r><w:lastRenderedPageBreak/><w:softHyphen/><w:t>ted</w:t><w:tab/></w:r>"
            + format_run("bo", BOLD)
            + format_run("ld", BOLD),
            ["Ün splitted\t<r>bold</r>"],
        ),
        (format_run("All bold", BOLD), ["All bold"]),
        (
            format_run("Page ")
            + format_field(" PAGE ", "iv")
            + format_run(" of ")
            + format_field('HYPERLINK "http://a.b"', "the site"),
            ["Page <field/> of <hyperlink>the site</hyperlink>"],
        ),
        (
            '<w:bookmarkStart w:id="1"/><w:bookmarkEnd w:id="1"/><w:commentRangeStart w:id="1"/>'
            + format_run("Run")
            + '<w:commentRangeEnd w:id="1"/>'
            + format_run(" ")
            + format_run("ls", '<w:rStyle w:val="VerbatimChar"/>')
            + f"<w:ins>{format_run(' now')}</w:ins>"
            + "<w:del><w:r><w:delText>later</w:delText></w:r></w:del>",
            ["<range>Run</range> <t/><ins> now</ins>"],
        ),
        (
            f"<w:sdt><w:sdtPr/><w:sdtContent>{format_run('See ')}</w:sdtContent></w:sdt>"
            '<w:r><w:drawing><wp:inline><wp:docPr name="Picture" descr="A cat"/>'
            f"<w:txbxContent><w:p>{format_run('Box')}</w:p></w:txbxContent>"
            "</wp:inline></w:drawing></w:r>",
            ["<sdt>See </sdt><drawing/>", "A cat", "Box"],
        ),
        ('<w:pPr><w:pStyle w:val="SourceCode"/></w:pPr>' + format_run("print"), []),
    ],
)
def test_paragraphs_are_read_and_rewritten(
    save_docx, read_sources, fill_document, paragraph, expected
):
    path = save_docx(f"<w:p>{paragraph}</w:p>")
    assert read_sources(path) == expected
    assert fill_document(path, str) == path.read_bytes()
    path.write_bytes(fill_document(path, str.swapcase))
    path.write_bytes(fill_document(path, str.swapcase))
    assert read_sources(path) == expected


def test_formatting_follows_its_words(save_docx, write_drafts):
    link = f'<w:hyperlink w:anchor="a">{format_run("link", "<w:u/>")}</w:hyperlink>'
    body = f"<w:p>{format_run('A ')}{format_run('bold', BOLD)}{format_run(' ')}{link}</w:p>"
    styles = ("styles", '<w:lang w:val="en-US" w:bidi="ar-SA"/><w:lang w:val="fr-FR"/>')
    path = save_docx(body, [("word/media/a.png", b"\x89PNG")], styles=styles)
    output = write_drafts(path, "‹1›Verknüpfung‹/1› <w:p/>\x01& ‹0›fett‹/0›")
    assert select_values(output, "//w:t/text()") == ["Verknüpfung", " <w:p/> & ", "fett"]
    assert select_values(output, "//w:r[w:rPr/w:b]/w:t/text()") == ["fett"]
    assert select_values(output, "//w:hyperlink/w:r[w:rPr/w:u]/w:t/text()") == ["Verknüpfung"]
    assert read_member(output, "word/media/a.png") == b"\x89PNG"
    expected_styles = styles[1].replace("en-US", "de-DE").encode()
    assert expected_styles in read_member(output, "word/styles.xml")


def test_libreoffice_opens_a_translation(save_docx, fill_document, tmp_path):
    if not shutil.which("soffice") and not os.environ.get("CI"):
        pytest.skip("LibreOffice is not installed")
    reference = '<w:r><w:footnoteReference w:id="2"/></w:r>'
    path = save_docx(
        f"<w:p>{format_run('A ')}{format_run('bold', BOLD)}{reference}{format_run(' word')}</w:p>"
        f"<w:tbl><w:tr><w:tc><w:p>{format_run('Cell')}</w:p></w:tc></w:tr></w:tbl><w:p/>",
        header=("hdr", f"<w:p>{format_run('Header')}</w:p>"),
        footnotes=(
            "footnotes",
            '<w:footnote w:type="separator" w:id="0"><w:p/></w:footnote>'
            '<w:footnote w:type="continuationSeparator" w:id="1"><w:p/></w:footnote>'
            f'<w:footnote w:id="2"><w:p>{format_run("Note")}</w:p></w:footnote>',
        ),
    )
    path.write_bytes(fill_document(path, lambda text: f"{text.upper()}<ü>"))
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "html", path.name]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)
    page = html.parse(tmp_path / "a.html")
    for query, expected in [
        ("//b", "BOLD<ü>"),
        ("//td", "CELL<ü>"),
        ("//div[@title='header']", "HEADER<ü>"),
        ("//div[@id='sdfootnote1']", "NOTE<ü>"),
    ]:
        assert expected in page.xpath(f"string({query})")


@pytest.mark.parametrize(
    ("body", "member_size", "message"),
    [
        ("", 65 << 20, "expands to 65 MiB"),
        ("<w:p>", 0, "word/document.xml:1: not valid XML"),
        ("<w:sdt>" * 300, 0, "nested more than 200 deep"),
    ],
    ids=["expansion", "syntax", "depth"],
)
def test_invalid_packages_are_refused(save_docx, body, member_size, message):
    with pytest.raises(HeedfulError, match=message):
        open_document(save_docx(body, [("word/media/a.bin", bytes(member_size))]))


def test_damaged_archives_never_give_a_traceback(save_docx, fill_document):
    path = save_docx(f"<w:p>{format_run('Text')}</w:p>")
    data, generator, refusal_count = path.read_bytes(), random.Random(0), 0
    for _ in range(400):
        damaged = bytearray(data)
        damaged[generator.randrange(len(data))] = generator.randrange(256)
        path.write_bytes(damaged)
        try:
            assert select_values(fill_document(path), "//w:t/text()") == ["TEXT"]
        except HeedfulError:
            refusal_count += 1
    assert refusal_count > 200

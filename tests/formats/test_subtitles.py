import pysubs2
import pytest


def format_cues(*texts, pause_seconds=0):
    return "\n".join(
        f"{index + 1}\n00:00:{start:02},000 --> 00:00:{start + 2:02},000\n{text}\n"
        for index, text in enumerate(texts)
        for start in [index * (2 + pause_seconds)]
    )


def read_cue_texts(data):
    return [block.split("\n", 2)[2].rstrip("\n") for block in data.decode().split("\n\n")]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["I went to\nthe", "Paris office.", "Bye."], ["I went to the Paris office.", "Bye."]),
        (["- Who?\n- Me, and", "- No"], ["Who?", "Me, and", "No"]),
        (["Ask Mr.", "Smith...", "...or not."], ["Ask Mr. Smith... ...or not."]),
        (["<i>So it</i>", "<i>goes.</i>"], ["<i>So it goes.</i>"]),
        (["{\\an8}[door slams]", "♪", "JOHN: 2 < 3."], ["[door slams]", "JOHN: 2 < 3."]),
        (["First line", "Second line"], ["First line", "Second line"]),
        (["word"] * 7, [" ".join(["word"] * 6), "word"]),
    ],
)
def test_sentences_are_joined(save_text, read_sources, texts, expected):
    assert read_sources(save_text("a.srt", format_cues(*texts))) == expected


def test_a_pause_ends_a_unit(save_text, read_sources):
    path = save_text("a.srt", format_cues("Chapter one", "It began.", pause_seconds=5))
    assert read_sources(path) == ["Chapter one", "It began."]


@pytest.mark.parametrize(
    ("texts", "draft", "expected"),
    [
        (["aa bb\ncc dd", "ee ff."], "AA BB CC DD EE FF.", ["AA BB\nCC DD", "EE FF."]),
        (
            ["aaa bbb ccc", "ddd eee ff."],
            "AAA BBBBB, CC DD EEE FF.",
            ["AAA BBBBB,", "CC DD EEE FF."],
        ),
        (["a <b>b</b>", "c d."], "A ‹0›B C‹/0› D.", ["A <b>B</b>", "<b>C</b> D."]),
        (["{\\an8}a b", "{\\an8}c d."], "A B C D.", ["{\\an8}A B", "{\\an8}C D."]),
        (["all", "right."], "Gut.", ["Gut.", "Gut."]),
        (["we go", "at dawn."], "夜明けに、出発する。", ["夜明けに、", "出発する。"]),
    ],
)
def test_drafts_are_divided_over_cues(save_text, write_drafts, texts, draft, expected):
    assert read_cue_texts(write_drafts(save_text("a.srt", format_cues(*texts)), draft)) == expected


def test_drafts_stay_text_in_srt(save_text, write_drafts):
    path = save_text("a.srt", format_cues("One.", "Two.").replace("\n", "\r\n"))
    draft = "a\n\n9\n00:00:07,000 --> 00:00:08,000\n<i>b</i> {\\an8} c\\Nd"
    output = write_drafts(path, draft, None)
    assert output.count(b"\n") == output.count(b"\r\n") == path.read_bytes().count(b"\n")
    assert output.count(b"-->") == 2
    assert not any(markup in output for markup in (b"<i>", b"{\\", b"\\N"))
    cues = pysubs2.SSAFile.from_string(write_drafts(path, "<i>b</i>\n\nc", None).decode(), "srt")
    assert [cue.plaintext.replace("\u2060", "") for cue in cues] == ["<i>b</i> c", "Two."]


WEBVTT = """WEBVTT - a title
Language: en

STYLE
::cue { color: red }

NOTE A comment
over two lines

intro
00:01.000 --> 00:02.000 align:start
<v Ann>Salt &amp; <c.red>pepper</c> <00:01.500>are</v>

00:02.000 --> 00:03.000
<v Ann>on <00:02.500>the table.</v>
"""


def test_webvtt_keeps_everything_but_the_text(save_text, read_sources, write_drafts):
    path = save_text("a.vtt", WEBVTT)
    assert read_sources(path) == ["Salt & <c>pepper</c> <x/>are on <x/>the table."]
    output = write_drafts(path, "Salz --> ‹0›Pfeffer‹/0› ‹2/›sind auf ‹1/›<dem> Tisch.").decode()
    assert output == (
        WEBVTT.replace(": en", ": de")
        .replace("Salt &amp; <c.red>pepper", "Salz --&gt; <c.red>Pfeffer")
        .replace(">are", ">sind")
        .replace(">on ", ">auf ")
        .replace("the table", "&lt;dem&gt; Tisch")
    )

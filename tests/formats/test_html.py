import pytest

from heedful.formats.registry import open_document

PAGE = """<!DOCTYPE html>
<html lang='en-US'>
<head><meta charset=utf-8><title>The  shop</title>
<meta name="description" content="Tools &amp; parts"><meta name=viewport content="width=500">
<style>p::after { content: "<p>text" }</style><script>let a = "<p>text</p>";</script>
<body>
<nav><a href=/>Home</a> | <a href=/about>About us</a></nav>
<p>Open the <a href="x?a=1&b=2" title='The "main" menu'>main
   <b>menu</b></a>, and run <code>ls <i>now</i></code>. <img src=a.png alt=Logo>
<p translate=no>Brand <span translate=yes>slogan</span>
<p>Say <span lang=fr>bonjour</span> to <span class="a notranslate">Acme</span>,<br>
  or not.<!-- a comment -->
<pre>code
block</pre>
<ul><li translate="no">one<li>two<li>{{ item.name }} left {% if a > b %}today{% endif %}</ul>
<label><input type=checkbox value=yes> Remember me</label><input type=submit value=Send>
<textarea placeholder="Your name">default</textarea>
"""


def test_units_follow_blocks_and_attributes(save_text, read_sources):
    assert read_sources(save_text("a.html", PAGE)) == [
        "The shop",
        "Tools & parts",
        "<a>Home</a>",
        "<a>About us</a>",
        "Open the <a>main <b>menu</b></a>, and run <code/>. <img/>",
        'The "main" menu',
        "Logo",
        "slogan",
        "Say <span/> to <span/>,\nor not.",
        "two",
        "<x/> left",
        "today",
        "Remember me",
        "Send",
        "Your name",
    ]


def test_a_footnote_mark_is_one_code(save_text, read_sources, fill_document):
    path = save_text("a.html", "<p>Text<a href=#n><sup>[1]</sup></a> and x<sup>th</sup>")
    assert read_sources(path) == ["Text<a/> and x<sup>th</sup>"]
    assert fill_document(path) == b"<p>TEXT<a href=#n><sup>[1]</sup></a> AND X<sup>TH</sup>"


def test_units_have_line_numbers(save_text):
    units = open_document(save_text("a.html", PAGE)).extract_units()
    assert [unit.line_number for unit in units[:7]] == [3, 4, 7, 7, 8, 8, 9]


def test_codes_move_with_their_translated_attributes(save_text, write_drafts):
    path = save_text("a.html", "<p>\n  A <a title='b'>c</a>\r\n  d <img alt=e> f<br>\ng\n</p>")
    output = write_drafts(path, "‹1/› ‹0›x‹/0› & y z\n<w>", "it's", 'a "b"').decode()
    assert output == (
        "<p>\n  <img alt=\"a &quot;b&quot;\"> <a title='it&#39;s'>x</a> &amp;\r\n  y z<br>\n"
        "&lt;w&gt;\n</p>"
    )


@pytest.mark.parametrize(
    ("source", "target_language", "expected"),
    [
        ("<html lang=en><p lang=en-GB>a", "de", '<html lang="de"><p lang="de">A'),
        ("<html><p>a<p lang=fr>b", "de", '<html lang="de"><p>A<p lang=fr>b'),
        ('<html xml:lang="en">a', "he", '<html dir="rtl" xml:lang="he">A'),
        ("<html dir=rtl lang=ar>a", "de", '<html dir="ltr" lang="de">A'),
        ("<html lang=en>a", None, "<html lang=en>A"),
        ("<html lang=en>A", "de", "<html lang=en>A"),
    ],
)
def test_language_attributes(save_text, fill_document, source, target_language, expected):
    path = save_text("a.html", source)
    assert fill_document(path, languages=("en", target_language)).decode() == expected


@pytest.mark.parametrize(
    ("prefix", "encoding", "expected"),
    [
        ("<meta charset=iso-8859-1><!-- “ -->", "cp1252", "ü€&#26085;"),
        ("<!-- <meta charset=koi8-r> --><meta charset=utf-8>", "utf-8", "ü€日"),
        ("<!doctype html>", "ascii", "&#252;&#8364;&#26085;"),
        ("\ufeff", "utf-16-le", "ü€日"),
        ("", "utf-8", "ü€日"),
    ],
)
def test_encoding_is_kept(save_text, write_drafts, prefix, encoding, expected):
    path = save_text("a.html", f"{prefix}<p>a", encoding)
    assert write_drafts(path, "ü€日").decode(encoding) == f"{prefix}<p>{expected}"


def test_unpaired_tags_keep_their_order_and_links_do_not_nest(save_text, write_drafts):
    path = save_text("a.html", "<p>a </b>b <i>c<p><a id=1>d</a> e <a id=2>f</a>")
    output = write_drafts(path, "‹1/›C ‹0/›B A", "E ‹0›‹1›D‹/1›‹/0›").decode()
    assert output == "<p></b>C <i>B A<p>E <a id=1>D</a><a id=2></a>"


def test_chromium_shows_drafts_as_text(save_text, fill_document, browser):
    suffix = """ü"'><script>window.hasRun=1</script>&amp;</title><!--"""
    page = browser.new_page()
    page.goto((path := save_text("a.html", PAGE)).as_uri())
    list_elements = "[...document.querySelectorAll('*')].map(element => element.tagName)"
    expected_elements = page.evaluate(list_elements)
    path.write_bytes(fill_document(path, lambda text: text + suffix))
    page.reload()
    assert page.evaluate(list_elements) == expected_elements
    assert page.title() == f"The shop{suffix}"
    assert page.get_attribute("img", "alt") == f"Logo{suffix}"
    assert page.locator("li").all_inner_texts()[:2] == ["one", f"two{suffix}"]
    assert page.evaluate("[window.hasRun, document.documentElement.lang]") == [None, "de"]
    page.close()

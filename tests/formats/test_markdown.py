import random
from collections import Counter

import pytest
from lxml import html
from markdown_it import MarkdownIt

DOCUMENT = """---
title: Front matter
---
# Tïtle {#anchor}

> A sentence with *stress*, `code` and a [link](http://a.b/c_d "Its title")
> that wraps.\\
> Next \\*line\\* &amp; more.[^1]

- [x] See ![A **cat**](cat.png), <http://a.b> and https://a.b/_c_?d=1&e=2.
- Press <kbd>Enter</kbd> or <b>wait</b> for $x^2$ <path> :tada:

```sh
fenced code
```

    indented code

| Name | Use |
|---|---|
| a \\| b | [ref] |

<div translate="no">

Kept *as it is*.

</div>

> <p title="Tip">Raw
> HTML</p>

!!! note "Kept"
    See [the guide]({{ site.url }}/a b) now.

[ref]: http://a.b "Definition"
[^1]: A footnote.
"""


def render_html(data):
    markup = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(data.decode())
    return html.fromstring(f"<div>{markup.replace('del>', 's>')}</div>")


@pytest.mark.parametrize("text", [DOCUMENT, "\ufeff" + DOCUMENT.replace("\n", "\r\n")])
def test_units_follow_blocks(save_text, read_sources, text):
    assert read_sources(save_text("a.md", text)) == [
        "Tïtle",
        "A sentence with <em>stress</em>, <code/> and a <a>link</a> that wraps.\n"
        "Next *line* & more.",
        "Its title",
        "See <img/>, <url/> and <x/>.",
        "<img>A <strong>cat</strong></img>",
        "Press <kbd/> or <b>wait</b> for <math/> <path/> <x/>",
        "Name",
        "Use",
        "a | b",
        "<a>ref</a>",
        "Tip",
        "Raw HTML",
        "See <x/> now.",
        "A footnote.",
    ]


@pytest.mark.parametrize(
    ("source", "drafts", "expected"),
    [
        ("> aa bb\n> cc dd", ["ww xx - yy"], "> ww xx\n> \\- yy"),
        ("a", ["1. a_b _c_ <b> &amp; R&D 2 < 3"], r"1\. a_b \_c\_ &lt;b> &amp;amp; R&D 2 < 3"),
        ("[a]: u\n\n[a] b [a][]", ["‹0›x‹/0› ‹1›y‹/1›"], "[a]: u\n\n[x][a] [y][a]"),
        ("_a_ b", ["‹0›x‹/0›y"], "*x*y"),
        ("**a** b", ["‹0›「x」‹/0›は"], "<strong>「x」</strong>は"),
        ("a [b](u)", ["!‹0›x‹/0›"], r"\![x](u)"),
        ("a `b` `c`", ["x ‹0/›‹1/›"], "x `b`<!---->`c`"),
        ("a http://b.c", ["‹0/›を"], "<http://b.c>を"),
        ("# a", ["x #"], r"# x \#"),
        ("a  \nb  \nc", ["x\n\ny"], "x  \n\\\ny"),
        ('![a](u "b") c', ["x ‹0/›", "‹0›[y]‹/0›", '"z"'], r'x ![\[y\]](u "\"z\"")'),
        ("|a|\n|-|", ["x|y\n\nz"], "|x\\|y z|\n|-|"),
    ],
)
def test_drafts_are_escaped_in_context(save_text, write_drafts, source, drafts, expected):
    assert write_drafts(save_text("a.md", source), *drafts).decode() == expected


@pytest.mark.parametrize(
    "template",
    ["{}\n{}", "> - {}\n>   {}", "## {} {}", "{}\n{}\n===", "|{} {}|\n|-|"],
)
def test_random_drafts_stay_text_for_another_parser(save_text, write_drafts, template):
    generator = random.Random(0)
    lines = "a *b* __c__ [d](u) e", "`f` ~~g~~ <b>h</b> [r] i"
    path = save_text("a.md", template.format(*lines) + "\n\n[r]: v")
    expected_tags = Counter(node.tag for node in render_html(path.read_bytes()).iter("*"))
    alphabet = [*'*_`[]()<>!#&\\|~-+=:.1$"{}^\n\tx日', "  ", " ", " ", "&lt;", "<b>", "---", "[r]"]

    def create_text():
        return "".join(generator.choices(alphabet, k=generator.randrange(4)))

    for _ in range(150):
        parts = [
            (f"‹{index}›", create_text() + "w" + create_text(), f"‹/{index}›")
            for index in (0, 1, 2, 4, 5, 6)
        ]
        parts += [("‹3/›", "f", ""), *(("", create_text(), "") for _ in range(6))]
        generator.shuffle(parts)
        draft = "".join(part[0] if part[0] == "‹3/›" else "".join(part) for part in parts)
        root = render_html(output := write_drafts(path, draft))
        assert Counter(node.tag for node in root.iter("*")) == expected_tags, output
        expected_text = "".join(part[1] for part in parts)
        assert "".join(root.text_content().split()) == "".join(expected_text.split()), output

"""Pages in Chromium, figures and the terminal."""

import io
import os
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageFilter

import heedful
from heedful.evidence import AttentionMap, Axis, Card, write_figure, write_page
from heedful.evidence.curves import write_curves
from heedful.evidence.direction import get_axis_direction
from heedful.text.images import encode_data_url

MARKUP = '</script><img/src=x/onerror="document.title=1"> {{7*7}} \x1b[31m[bold]'
PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True}
ACCENT_COLOR = (79, 70, 229)


def create_map(source, target, weights=None, kind="text", **fields):
    inputs, outputs = replace(Axis.of_text(source), kind=kind), Axis.of_text(target)
    weights = np.eye(len(outputs), len(inputs)) if weights is None else np.array(weights)
    return AttentionMap(weights, inputs, outputs, **fields)


def create_surprisal_card(surprisals):
    axis = Axis.of_text("a b")
    return Card({"cache": AttentionMap(np.eye(2), axis, axis, values={"surprisal": surprisals})})


def create_card_of_each_kind():
    image_url = encode_data_url(np.full((8, 8, 3), 200, np.uint8))
    tree = Axis(("", "left", "right"), "tree")
    window = {"x": [0.5], "y": [0.5], "width": [0.4], "height": [0.4]}
    maps = [
        create_map("black cat", "chat noir", [[0.2, 0.8], [1, 0]], links=[(1, 0)]),
        *(create_map("alpha beta", "x y", kind=kind) for kind in ("passage", "code", "sentences")),
        create_map("0 1", "x y", kind="cells"),
        AttentionMap(np.array([[1.0, 0, 1]]), tree, Axis(("x",))),
        AttentionMap.from_image_grids(np.eye(2)[None], image_url, ["x"]),
        AttentionMap.from_image_grids(np.eye(2)[None], image_url, ["x"], window),
    ]
    return [*(Card({"attention": attention}) for attention in maps), create_surprisal_card([1, 9])]


@pytest.fixture
def open_cards(open_page, tmp_path):
    def open_cards(cards, total=None, **options):
        write_page(tmp_path / "page.html", cards, total=total)
        return open_page(None, **options)

    return open_cards


def get_opacities(locator):
    return locator.evaluate_all("words => words.map(w => +w.style.getPropertyValue('--opacity'))")


def get_input_weights(page):
    return [round(opacity**2, 1) for opacity in get_opacities(page.locator("svg + .line .word"))]


def list_svg_texts(source):
    return [node.text for node in ElementTree.fromstring(source).iterfind(".//{*}text")]


def download_card(card, file_format):
    with card.page.expect_download() as download:
        card.get_by_text(f"Save {file_format}").click()
    return download.value.path().read_bytes()


def test_hovering_and_the_keyboard_select_a_word(open_page):
    page = open_page(create_map("black cat", "chat noir", [[0.2, 0.8], [1, 0]]))
    page.locator(".word", has_text="chat").hover()
    assert get_input_weights(page) == [0.2, 0.8]
    assert page.locator(".readout").inner_text() == "chat: cat 80%, black 20%"
    page.mouse.move(0, 0)
    assert get_input_weights(page) == [0, 0]
    page.get_by_text("Save SVG").focus()
    for key in "Tab", "ArrowDown", "ArrowRight":
        page.keyboard.press(key)
    assert get_input_weights(page) == [1, 0]
    page.keyboard.press("Escape")
    assert get_input_weights(page) == [0, 0]


def test_users_text_stays_text(open_cards, capsys, tmp_path):
    attention = create_map(MARKUP, MARKUP)
    card = Card({MARKUP: attention}, MARKUP, MARKUP, MARKUP, [(MARKUP, 1)] * 2, {MARKUP: MARKUP})
    page = open_cards([card] * 4)
    assert page.locator(".line").first.text_content() == MARKUP
    assert page.locator("img").count() == 0
    write_figure(tmp_path / "figure.svg", [card, Card({"a": create_map(MARKUP, "x", kind="code")})])
    saved_svg = download_card(page.locator("article").first, "SVG")
    for source in saved_svg, attention.to_svg(), (tmp_path / "figure.svg").read_bytes():
        assert MARKUP.split()[0] in list_svg_texts(source)
    attention.show()
    output = capsys.readouterr().out
    assert "[bold]" in output and "\x1b" not in output
    assert "<img" not in attention._repr_html_()


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("iPhone הוא טלפון חכם", "", "rtl"),
        ("Visual Studio Code هو محرر", "", "rtl"),
        ("The word שלום means peace", "", "ltr"),
        ("שלום is how they greet each other", "", "ltr"),
        ("Visual Studio Code", "he_IL", "rtl"),
        ("世界 123", "", "ltr"),
    ],
)
def test_text_direction(text, language, expected):
    assert get_axis_direction(Axis.of_text(text, language=language)) == expected


def test_right_to_left_layout_and_astral_characters(open_page):
    page = open_page(create_map("iPhone הוא טלפון", "𠮷 世界"))
    positions = [word.bounding_box()["x"] for word in page.locator(".word").all()]
    assert positions[0] > positions[1] > positions[2] and positions[3] < positions[4]
    assert page.locator(".line").last.text_content() == "𠮷 世界"
    page.locator(".cells").click(position={"x": 5, "y": 5})
    assert page.locator(".readout").inner_text().startswith("𠮷: טלפון")


def test_a_dark_phone_fits_large_maps_and_selects_a_cell(open_cards):
    text = " ".join(f"word{index}" for index in range(300))
    code = create_map("def f(): return 1", "get one", kind="code")
    cards = [Card({"attention": create_map(text, text)}), Card({"alpha": code, "kappa": code})]
    page = open_cards(cards, color_scheme="dark", **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 16, 24)"
    assert page.locator(".code").first.bounding_box()["width"] > 300
    page.locator(".cells").tap(position={"x": 2.5 * 14, "y": 2.5 * 14})
    assert page.locator(".readout").inner_text() == "word2: word2 100%"


def test_a_long_page_has_an_index_a_filter_and_two_tab_stops_per_card(open_cards):
    cards = [Card({"attention": create_map(f"Source w{index}x", "a b")}) for index in range(50)]
    page = open_cards(cards, total=2000)
    assert "Showing 50 of 2,000" in page.locator("header").inner_text()
    count_tab_stops = "elements => elements.filter(element => element.tabIndex >= 0).length"
    assert page.locator("article *").evaluate_all(count_tab_stops) == 100
    page.get_by_role("searchbox").fill("w37x source")
    page.get_by_text("Index: 1 of 50 shown").click()
    assert page.locator(".index a:visible").get_attribute("href") == "#card-38"
    assert page.locator("article:visible").get_attribute("id") == "card-38"


def test_the_legend_defines_the_terms_in_use_with_one_scale(open_cards):
    code = create_map("return x", "get", kind="code", values={"lambda": [0.5]})
    text = AttentionMap(np.eye(1, 2), Axis.of_text("a", ["</s>"]), Axis.of_text("b"), [(0, 0)])
    cards = [
        create_surprisal_card([8, 2]),
        create_surprisal_card([8, 40]),
        Card({"alpha": code, "kappa": code}),
        Card({"before writing": text}, candidates=[("b", 2), ("c", 1)], legend={"score": "Mine."}),
    ]
    page = open_cards(cards)
    terms, definitions = (page.locator(tag).all_inner_texts() for tag in ("dt", "dd"))
    assert {"alpha", "kappa", "lambda", "surprisal", "before writing", "</s>", "dot"} < set(terms)
    assert "NULL" not in terms and definitions[terms.index("score")] == "Mine."
    opacities = get_opacities(page.locator(".heat .word"))
    assert opacities[0] == opacities[2] == pytest.approx(opacities[3] / 5)
    assert get_opacities(page.locator(".heat .sample"))[-1] == opacities[3]
    assert page.locator(".heat .sample").last.inner_text() == "40"
    assert page.locator(".candidates tr").last.inner_text().split() == ["2", "1.00", "c"]


def test_the_legend_keeps_conflicting_definitions(open_cards):
    maps = {"attention": create_map("a", "b")}
    definitions = {"first": "A logarithm.", "second": "A logarithm.", "": "A probability."}
    page = open_cards(
        [Card(maps, label, legend={"score": text}) for label, text in definitions.items()]
    )
    expected = "As in “first”: A logarithm. As in “card 3”: A probability."
    assert expected in page.locator("dd").all_inner_texts()


def test_every_kind_of_card_saves_as_it_looks(open_cards):
    page = open_cards(create_card_of_each_kind(), viewport={"width": 700, "height": 900})
    page.locator(".word", has_text="chat").click()  # a selection is saved too
    for card in page.locator("article").all():
        saved = Image.open(io.BytesIO(download_card(card, "PNG"))).convert("RGB").reduce(2)
        screenshot = Image.open(io.BytesIO(card.screenshot())).convert("RGB")
        region = 8, 48, screenshot.width - 8, screenshot.height - 26  # inside the title and border
        expected, actual = (
            np.asarray(image.crop(region).filter(ImageFilter.GaussianBlur(3)), int)
            for image in (screenshot, saved)
        )
        assert np.ptp(expected) > 60 and abs(actual - expected).max() < 45, card.inner_text()
    source = download_card(page.locator("article").first, "SVG")
    assert {"black", "noir", "80%"} < set(list_svg_texts(source))
    assert b"foreignObject" not in source


def test_print_has_the_whole_matrix_and_ribbons_that_end_at_their_words(open_page):
    program = shutil.which("pdftoppm")
    if not program and not os.environ.get("CI"):
        pytest.skip("pdftoppm is not installed")
    text = " ".join(f"word{index}" for index in range(12))
    page = open_page(create_map(text, text), color_scheme="dark")
    rendering = subprocess.run(
        [program, "-r", "50", "-singlefile", "-png"], input=page.pdf(), capture_output=True
    )
    pixels = np.asarray(Image.open(io.BytesIO(rendering.stdout)).convert("RGB"), int)
    rows, columns = (abs(pixels - ACCENT_COLOR).max(2) < 8)[len(pixels) // 3 :].nonzero()
    assert len(rows) > 12 * 100 and np.corrcoef(rows, columns)[0, 1] > 0.95  # the diagonal

    page.evaluate("window.requestAnimationFrame = () => {}")  # no script runs during print layout
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1000})
    get_centers = """elements => elements.map(element => element.getBoundingClientRect())
        .map(rect => rect.x + rect.width / 2)"""
    ribbons, words = (
        page.locator(selector).evaluate_all(get_centers)
        for selector in (".lines path", "svg + .line .word")
    )
    assert ribbons == pytest.approx(words, abs=3) and words[0] > 0 and words[-1] < 718


def test_a_figure_has_every_card_and_wraps_a_passage(tmp_path):
    passage = create_map(" ".join(f"word{index}" for index in range(200)), "x", kind="passage")
    write_figure(tmp_path / "figure.svg", [*create_card_of_each_kind(), Card({"a": passage})])
    source = (tmp_path / "figure.svg").read_bytes()
    assert {"chat", "alpha", "right", "word199", "surprisal"} < set(list_svg_texts(source))
    assert int(ElementTree.fromstring(source).get("width")) < 800


def test_learning_curves_state_their_direction_and_are_legible_on_a_phone(open_page, tmp_path):
    records = [
        {"step": step, "seconds": step, "loss": loss, "valid_accuracy": 9, "valid_perplexity": 3}
        for step, loss in ((1, 4.0), (2, float("nan")), (3, 2.0))
    ]
    write_curves(tmp_path / "page.html", records, "Curves")
    page = open_page(None, **PHONE)
    directions = page.locator(".title-bar b + span").all_inner_texts()
    assert directions == ["lower is better", "higher is better", "lower is better"]
    chart = page.locator("article").first
    high, low = (circle.bounding_box()["y"] for circle in chart.locator("circle").all())
    assert high < low and chart.locator("text").first.bounding_box()["height"] >= 12
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "step 3" in list_svg_texts(download_card(chart, "SVG"))


def test_weights_must_match_the_axes():
    with pytest.raises(ValueError, match=r"axes require \(2, 1\)"):
        heedful.AttentionMap(np.zeros((2, 2)), Axis.of_text("a"), Axis.of_text("b c"))

"""The translation protocols, the confirmed memory and the translator's page, on loopback."""

import http.client
import io
import json
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

import httpx
import pytest
from fastapi.responses import HTMLResponse
from fastapi.testclient import TestClient
from libretranslatepy import LibreTranslateAPI
from playwright.sync_api import expect
from test_server import run_nginx, run_server, wait_until
from translate.storage.tmx import tmxfile

import heedful
from heedful import HeedfulError, server
from heedful.cancellation import raise_if_cancelled
from heedful.demo.grammar import generate_sentence_pairs
from heedful.errors import UsageError
from heedful.server import limits
from heedful.server.translation import confirmed
from heedful.translation.pipeline import TranslationPipeline

MODELS = Path(__file__).parent / "models/recorded/format-1"
EN_FR, MULTIWAY = MODELS / "translate-converged", MODELS / "translate-multiway"
PAIR = {"source": "en", "target": "fr"}
DOG, CHIEN = "The dog hides a red rabbit.", "Le chien cache un lapin rouge."
CAT = "The cat finds a ball."
OPUS_CAT_QUERY = {"tokenCode": 0, "srcLangCode": "en", "trgLangCode": "fr", "modelTag": '""'}
WAIT = {"timeout": 60_000}

load_model = cache(heedful.load)


def create_client(models=EN_FR, names=(), address="127.0.0.1", **options):
    app = server.create_app(models, names, **options)
    return TestClient(app, base_url="http://localhost", client=(address, 50000))


def translate_text(client, text, **fields):
    response = client.post("/translate", json={"q": text} | PAIR | fields)
    assert response.status_code == 200, response.text
    return response.json()["translatedText"]


def confirm_segment(client, source, target, headers=None, **fields):
    return client.post("/suggest", data={"q": source, "s": target} | PAIR | fields, headers=headers)


def upload_file(client, name, content, **options):
    return client.post("/translate_file", data=PAIR, files={"file": (name, content)}, **options)


@pytest.fixture(scope="module")
def memory_path(tmp_path_factory):
    return tmp_path_factory.mktemp("memory") / "confirmed.tmx"


@pytest.fixture(scope="module")
def client(memory_path):
    with (
        run_server(server.create_app(EN_FR, write_memory=memory_path)) as port,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False, timeout=60
        ) as http_client,
    ):
        yield http_client


@pytest.fixture
def batches(monkeypatch):
    """The texts of each call to the model. "block" runs until it is cancelled."""
    recorded, translate_units = [], TranslationPipeline.translate_units

    def record_batch(pipeline, units, **options):
        recorded.append(texts := [unit.source[0] for unit in units if unit.source])
        while "block" in texts:
            threading.Event().wait(0.002)
            raise_if_cancelled()
        return translate_units(pipeline, units, **options)

    monkeypatch.setattr(TranslationPipeline, "translate_units", record_batch)
    return recorded


def test_libretranslate_client(client):
    api = LibreTranslateAPI(str(client.base_url), api_key="unused")
    assert api.translate(DOG, "en", "fr") == api.translate(DOG, "auto", "fr-CA") == CHIEN
    assert api.languages() == [
        {"code": "en", "name": "English", "targets": ["fr"]},
        {"code": "fr", "name": "French", "targets": []},
    ]
    assert [api.detect(text)[0]["language"] for text in (DOG, CHIEN)] == ["en", "fr"]


def test_the_reply_has_the_shape_of_the_request(client):
    texts = [DOG, "", f"{CAT}\n{DOG}\n"]
    expected = [result.output for result in load_model(EN_FR)(texts)]
    assert translate_text(client, texts, api_key=None) == expected
    assert translate_text(client, []) == []
    assert client.post("/translate", data={"q": texts} | PAIR).json()["translatedText"] == expected
    fields = {"q": DOG, "source": "auto", "target": "fr", "alternatives": 2}
    reply = client.post("/translate", json=fields).json()
    assert reply["detectedLanguage"] == {"confidence": 100, "language": "en"}
    alternatives = load_model(EN_FR)(DOG, nbest=3).alternatives
    assert reply["alternatives"] == [result.output for result in alternatives] != []


@pytest.mark.parametrize(
    "text",
    ["The dog hides [X14X].", "[X0X] finds a [X12X][X14X] ball.", "The cat[X7X]finds a ball"],
)
def test_weblate_placeholders_survive(client, text):
    output = translate_text(client, text)
    assert output != text
    for placeholder in "[X0X]", "[X7X]", "[X12X]", "[X14X]":
        assert output.count(placeholder) == text.count(placeholder), output


def test_html_is_translated_as_a_document(client):
    template = '<meta charset="latin1"><p>{} <span translate="no">The café</span></p><!-- cat -->'
    texts = [template.format(DOG), "The dog hides a <b>red</b> rabbit."]
    first_output, second_output = translate_text(client, texts, format="html")
    assert "chien" in first_output and first_output.endswith("</p><!-- cat -->")
    assert '<span translate="no">The café</span>' in first_output
    assert second_output == "Le chien cache un lapin <b>rouge</b>."


@pytest.mark.parametrize(
    ("fields", "expected_status", "expected_text"),
    [
        ({"target": "de"}, 400, "the server has: en to fr"),
        ({"source": "auto", "target": "en"}, 400, "no model"),
        ({"q": None}, 400, "q: Field required"),
        ({"q": [1]}, 400, "string"),
        ({"q": "\ud800"}, 400, "unicode"),
        ({"format": "pdf"}, 400, "format"),
        ({"alternatives": 11}, 400, "10"),
        ({"q": ["a"] * 5001}, 400, "5000"),
        ({"q": ["a" * 60_000] * 2}, 422, "120,000 characters"),
        ({"q": ["a" * 60_000] * 2, "format": "html"}, 422, "120,000 characters"),
        ({"q": "a" * 60_000, "alternatives": 1}, 422, "the limit is 50,000"),
        ({"q": "a" * (1 << 20)}, 413, "the limit is"),
    ],
)
def test_invalid_parameters(client, batches, fields, expected_status, expected_text):
    body, headers = json.dumps({"q": DOG} | PAIR | fields), {"Content-Type": "application/json"}
    response = client.post("/translate", content=body, headers=headers)
    assert response.status_code == expected_status and expected_text in response.json()["error"]
    assert not batches


def test_malformed_bodies(client):
    for content_type, body in [
        ("application/json", b"[" * 100_000),
        ("application/json", b"[]"),
        ("application/json", b'{"q": "\xff"}'),
        ("application/x-www-form-urlencoded", b"q=caf%E9&source=en&target=fr"),
        ("multipart/form-data", b"no boundary"),
        ("multipart/form-data; boundary=b", b"not a part"),
    ]:
        response = client.post("/translate", content=body, headers={"Content-Type": content_type})
        assert (response.status_code, list(response.json())) == (400, ["error"]), body[:40]


def test_apertium(client):
    with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
        connection.request("GET", f"/translate?{urlencode({'q': DOG})}&langpair=en_US|fr&key=")
        reply = json.load(connection.getresponse())
    assert (reply["responseStatus"], reply["responseData"]) == (200, {"translatedText": CHIEN})
    for pair in "en|de", "en":
        reply = client.get("/translate", params={"q": DOG, "langpair": pair}).json()
        assert reply["responseStatus"] == 400 and reply["responseDetails"]
    weblate_headers = {"User-Agent": "Weblate/2026.10", "Referer": "http://weblate.test/"}
    assert client.get("/translate?q=cat&langpair=en|fr", headers=weblate_headers).is_success
    pairs = client.get("/listPairs").json()["responseData"]
    assert pairs == [{"sourceLanguage": "en", "targetLanguage": "fr"}]


def test_opus_cat(client):
    def get_reply(action, **query):
        return client.get(f"/mtrestservice/{action}", params=OPUS_CAT_QUERY | query).json()

    reply = get_reply("translateJSON", input=DOG)
    assert reply["translation"] == reply["Translation"] == CHIEN
    sources, targets = reply["SegmentedSourceSentence"], reply["SegmentedTranslation"]
    red, rouge = sources.index("▁red"), [token.strip("▁.") for token in targets].index("rouge")
    assert reply["SegmentedAlignmentSourceToTarget"][str(red)] == [rouge]
    assert reply["SegmentedAlignmentTargetToSource"][str(rouge)] == [red]
    assert f"{red}-{rouge}" in reply["AlignmentString"].split() and red != rouge
    for text in " The <b>r</b>ed  <i>dog</i> hides %s.\nThe cat. ", "42", "<br/>", " ", "":
        reply = get_reply("TranslateJson", input=text)
        sources, targets = reply["SegmentedSourceSentence"], reply["SegmentedTranslation"]
        for tokens, expected in (sources, text), (targets, reply["translation"]):
            assert "".join(tokens).replace("▁", " ")[1:] == expected
        links = reply["SegmentedAlignmentSourceToTarget"]
        assert bool(links) == bool(text)
        assert all(int(key) < len(sources) and max(links[key]) < len(targets) for key in links)
    assert get_reply("ListSupportedLanguagePairs") == ["en-fr"]
    assert get_reply("GetLanguagePairModelTags") == []
    assert "is available" in get_reply("CheckModelStatus")
    assert "is not" in get_reply("CheckModelStatus", sourceCode="en", targetCode="de")
    assert client.post("/MtRestService/PreOrderBatch", params=OPUS_CAT_QUERY, json=[DOG]).is_success


def test_documentation_lists_the_protocols(client):
    page = client.get("/docs").text
    for text in "POST /translate_file", "langpair", "TranslateJson", "api_key", "POST /run":
        assert text in page


def test_concurrent_clients_get_pythons_answers(client):
    texts = generate_sentence_pairs(64)[0]
    with ThreadPoolExecutor(32) as pool:
        outputs = list(pool.map(lambda text: translate_text(client, text), texts))
    assert outputs == [result.output for result in load_model(EN_FR)(texts)]


def test_disconnection_and_timeout_stop_each_protocol(client, batches, monkeypatch):
    form_headers = {"Content-Type": "application/x-www-form-urlencoded"}
    for request in [
        ("POST", "/translate", "q=block&source=en&target=fr", form_headers),
        ("POST", "/translate", "q=block&source=en&target=fr&format=html", form_headers),
        ("GET", "/translate?q=block&langpair=en|fr"),
        ("GET", "/MtRestService/TranslateJson?input=block&srcLangCode=en&trgLangCode=fr"),
    ]:
        batches.clear()
        with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
            connection.request(*request)
            wait_until(lambda: ["block"] in batches)
        assert translate_text(client, DOG) == CHIEN
    monkeypatch.setattr(limits, "INFERENCE_TIMEOUT", 0.05)
    assert "over 0.05 seconds" in upload_file(client, "a.txt", b"block").json()["error"]


def test_models_glossaries_and_memories_follow_the_language_pair(write_file):
    glossary = write_file("terms.tsv", ["en\tes", "dog\tcan"])
    memories = [
        write_file("fr.csv", ["en,fr", "Good night.,Bonne nuit."]),
        write_file("es.csv", ["en,es", "Good night.,Buenas noches."]),
    ]
    spanish = glossary.with_name("en-es")
    EN_FR.copy(spanish)
    for path in spanish.glob("*.json"):
        path.write_text(path.read_text().replace('"name": "fr"', '"name": "es"'))
    client = create_client([EN_FR, spanish], glossary=glossary, memory=memories)
    assert client.get("/languages").json()[0]["targets"] == ["fr", "es"]
    assert translate_text(client, ["Good night.", DOG]) == ["Bonne nuit.", CHIEN]
    night, dog = translate_text(client, ["Good night.", DOG], target="es")
    assert night == "Buenas noches." and " can " in dog
    assert client.post("/run", json={"text": DOG}).status_code == 400
    assert client.post("/run", json={"text": DOG}, params=PAIR).json()["output"] == CHIEN
    for models, options, expected_text in [
        ([EN_FR, spanish], {"glossary": write_file("a.tsv", ["dog\tcan"])}, "names no languages"),
        ([EN_FR, EN_FR], {}, "also translates en to fr"),
        ([EN_FR, MODELS / "lm-gru"], {}, "needs translators"),
        (MODELS / "lm-gru", {"write_memory": "a.tmx"}, "needs translators"),
        (EN_FR, {"write_memory": glossary}, "suffix .tmx"),
    ]:
        with pytest.raises(UsageError, match=expected_text):
            server.create_app(models, **options)


def test_a_multiway_model_serves_each_direction():
    client, model = create_client(MULTIWAY), load_model(MULTIWAY)
    assert len(model.pipelines) > 1
    for source, target in model.pipelines:
        pair = {"source": source, "target": target}
        assert translate_text(client, CAT, **pair) == model(CAT, **pair).output


def test_a_confirmed_segment_is_used_and_survives_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(confirmed, "_MAX_RECENT_COUNT", 1)
    path = tmp_path / "confirmed.tmx"
    client = create_client(write_memory=path)
    pairs = [
        (DOG, "Première version."),
        (DOG, "Première version."),
        ("A <b> & %s\n</body>", "Un <b> & %s\n</body>"),
        (CAT, "Minou trouve une balle."),
        (DOG, "Médor cache un lapin."),
    ]
    for source, target in pairs:
        assert confirm_segment(client, source, target).json() == {"success": True}
        assert translate_text(client, source) == target
    for source, target in (DOG, " "), (DOG, "a\x00b"), (DOG, "a" * 5001):
        assert confirm_segment(client, source, target).is_client_error
    units = tmxfile.parsefile(str(path)).units
    assert [(unit.source, unit.target) for unit in units] == pairs
    expected = dict(pairs) | {f"{CAT} {DOG}": "Minou trouve une balle. Médor cache un lapin."}
    for restarted in client, create_client(write_memory=path):
        assert translate_text(restarted, list(expected)) == list(expected.values())


def test_an_existing_memory_file_loses_nothing(write_file):
    head = (
        '<tmx version="1.4"><header srclang="fr"/><body><!-- reviewed --><tu creationid="ada">'
        '<tuv xml:lang="fr-FR"><seg>Bonne nuit.</seg></tuv>'
        '<tuv xml:lang="en-GB"><seg>Good night.</seg></tuv></tu>'
    )
    path = write_file("team.tmx", [f"{head}</body></tmx>"])
    clients = [create_client(write_memory=path) for _ in range(2)]
    for index, client in enumerate(clients):
        assert translate_text(client, "Good night.") == "Bonne nuit."
        assert confirm_segment(client, f"Source {index}", f"Cible {index}").is_success
    assert path.read_text().startswith(head) and len(tmxfile.parsefile(str(path)).units) == 3
    for content in head.encode(), f"{head}</body></tmx>".encode("utf-16"):
        with pytest.raises(HeedfulError, match="complete TMX file in UTF-8"):
            create_client(write_memory=write_file("team.tmx", content))


def test_who_may_write(client, tmp_path, run_cli, monkeypatch):
    path = tmp_path / "confirmed.tmx"
    assert "--write-memory" in confirm_segment(create_client(), DOG, "a").json()["error"]
    for options in {"address": "192.0.2.1"}, {"names": ["heedful.test"]}:
        response = confirm_segment(create_client(write_memory=path, **options), DOG, "a")
        assert response.status_code == 403 and "--api-key" in response.json()["error"]
    for headers in {"X-Forwarded-For": "127.0.0.1"}, {"Host": "192.0.2.1"}, {"Via": "1.1 proxy"}:
        assert confirm_segment(client, DOG, "a", headers).status_code == 403
    keyed_client = create_client(address="192.0.2.1", write_memory=path, api_key="clé")
    for key in "", "cle":
        assert confirm_segment(keyed_client, DOG, "a", api_key=key).status_code == 403
    assert not path.exists()
    assert confirm_segment(keyed_client, DOG, "a", api_key="clé").is_success
    monkeypatch.delenv("HEEDFUL_API_KEY", raising=False)
    result = run_cli("serve", EN_FR, "--host", "0.0.0.0", "--write-memory", path)
    assert result.code == 2 and "requires --api-key" in result.err


def test_behind_nginx_writing_needs_a_key(client, tmp_path):
    with run_nginx(str(client.base_url), tmp_path) as port:
        url = f"http://127.0.0.1:{port}/model"
        assert client.post(f"{url}/suggest", data={"q": DOG, "s": "a"} | PAIR).status_code == 403
        reply = client.post(f"{url}/translate_file", data=PAIR, files={"file": ("a.txt", DOG)})
        assert client.get(f"{url}/{reply.json()['path']}").text == CHIEN


def test_a_translated_file_has_an_unguessable_expiring_url(client, monkeypatch, tmp_path):
    (tmp_path / "a.md").write_text(content := f"# {CAT}\n\n```\n{DOG}\n```\n\n- {DOG}\n")
    load_model(EN_FR).translate_file(tmp_path / "a.md", tmp_path / "b.md")
    urls = [upload_file(client, "../Léo 1.MD", content).json()["translatedFileUrl"] for _ in "ab"]
    response = client.get(urls[0])
    assert response.text == (tmp_path / "b.md").read_text() and CHIEN in response.text
    assert response.headers["content-disposition"].endswith("UTF-8''L%C3%A9o%201.fr.md")
    assert response.headers["content-type"] == "application/octet-stream"
    token = urls[0].split("/")[-2]
    assert len(token) > 40 and token not in urls[1]
    assert client.get(urls[0].replace(token, token[::-1])).status_code == 404
    monkeypatch.setattr(limits, "DOWNLOAD_LIFETIME", 0.05)
    proxy_headers = {"X-Forwarded-Prefix": "/model/"}
    reply = upload_file(client, "a.txt", DOG, headers=proxy_headers).json()
    assert reply["translatedFileUrl"] == f"{client.base_url.join('/model/')}{reply['path']}"
    wait_until(lambda: client.get(reply["path"]).status_code == 404)
    monkeypatch.setattr(limits, "MAX_DOWNLOAD_BYTES", 1000)
    assert upload_file(client, "a.txt", DOG).status_code == 503


def test_bad_files_are_refused_before_inference(client, batches):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr("word/document.xml", b" " * (limits.MAX_MARKUP_BYTES + 1))
    for name, content, expected_text in [
        ("a.pdf", b"%PDF", "use one of"),
        ("a.txt.gz", b"", "use one of"),
        ("mine.docx", b"not an archive", "mine.docx"),
        ("mine.json", b'{"a": ', "mine.json:1"),
        ("a.docx", archive.getvalue(), "bytes of text and markup"),
        ("a.html", b" " * (limits.MAX_MARKUP_BYTES + 1), "bytes of text and markup"),
        ("a.txt", b"a" * (limits.MAX_DOCUMENT_LENGTH + 1), "characters to translate"),
    ]:
        response = upload_file(client, name, content)
        message = response.json()["error"]
        assert response.is_client_error and expected_text in message and "heedful-" not in message
    assert not any(batches)


def test_a_page_of_another_site_causes_no_work(client, batches, memory_path, browser):
    paths = [
        "translate?q=cat&langpair=en|fr",
        "mtrestservice/translatejson?input=cat&srcLangCode=en&trgLangCode=fr",
    ]
    script = """async ([url, paths]) => {
        const body = new URLSearchParams({ q: "cat", s: "stolen", source: "en", target: "fr" });
        const options = { mode: "no-cors", referrerPolicy: "no-referrer" };
        for (const path of paths) await fetch(`${url}/${path}`, options);
        for (const path of ["translate", "suggest", "translate_file"])
            await fetch(`${url}/${path}`, { ...options, method: "POST", body });
    }"""

    async def respond_with_page(scope, receive, send):
        if scope["type"] == "http":
            await HTMLResponse("<p>Another site</p>")(scope, receive, send)

    with run_server(respond_with_page) as other_port, browser.new_page() as page:
        page.goto(f"http://localhost:{other_port}/")
        page.evaluate(script, [str(client.base_url).rstrip("/"), paths])
        user_agent = page.evaluate("navigator.userAgent")
    # To a plain HTTP address other than loopback, a browser sends no Sec-Fetch-Site.
    for path in paths:
        assert client.get(path, headers={"User-Agent": user_agent}).status_code == 403
    assert not batches and not (memory_path.exists() and "stolen" in memory_path.read_text())
    assert "frame-ancestors" in client.get("/").headers["content-security-policy"]


def test_the_page_at_a_phones_width(client, browser):
    errors, cow = [], "The cow finds a ball."
    with browser.new_page(viewport={"width": 360, "height": 740}) as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(str(client.base_url))
        page.fill("#source", f"{cow}\n\n{DOG}")
        lines = page.locator("#translation > div")
        expect(lines).to_have_text([load_model(EN_FR)(cow).output, "", CHIEN], **WAIT)
        page.locator("article").scroll_into_view_if_needed(**WAIT)  # a card is drawn when visible
        expect(page.locator("main .line").first).to_contain_text(DOG, **WAIT)
        lines.first.click()
        page.locator("article").scroll_into_view_if_needed(**WAIT)
        expect(page.locator("main .line").first).to_contain_text(cow, **WAIT)

        correction = "<img src=x onerror=alert(1)> " + "Meuh" * 30
        page.fill("#correction textarea", correction)
        page.click("#correction button")
        expect(page.get_by_role("status")).to_contain_text("Saved", **WAIT)
        expect(lines.first).to_have_text(correction)
        expect(page.locator(".match")).to_contain_text("100%")
        assert translate_text(client, cow) == correction and not page.locator("img").count()

        page.evaluate(
            """text => {
                const dataTransfer = new DataTransfer();
                dataTransfer.items.add(new File([text], "a.html"));
                dataTransfer.items.add(new File([text], "b.pdf"));
                document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
            }""",
            f"<p>{DOG}</p>",
        )
        with page.expect_download(**WAIT) as download:
            page.click("#documents a", **WAIT)
        assert download.value.suggested_filename == "a.fr.html"
        assert download.value.path().read_text() == f"<p>{CHIEN}</p>"
        expect(page.locator("#documents li").last).to_contain_text("cannot translate 'b.pdf'")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert not errors

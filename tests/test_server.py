"""The server's protocol, limits and scheduling, on loopback, with a controllable model."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest
import uvicorn
from playwright.sync_api import expect

from heedful import HeedfulError, server
from heedful.cancellation import InferenceCancelled, raise_if_cancelled
from heedful.evidence import AttentionMap, Axis, Result
from heedful.server import limits, runner
from heedful.server.errors import STATUS_DESCRIPTIONS

LONG_SUFFIX = " word" * 400
JSON_HEADERS = {"Content-Type": "application/json"}


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class UpperCaseResult(Result):
    def __init__(self, text):
        self.text = text

    output = property(lambda self: self.text.upper())
    score = 0.5

    def _build_maps(self):
        inputs, outputs = Axis.of_text(self.text), Axis.of_text(self.output)
        return {"attention": AttentionMap(np.eye(len(inputs)), inputs, outputs)}


class UpperCaseTask:
    """A text that starts with "block" runs until `release` is set, or until it is cancelled."""

    name = "upper"

    def __init__(self):
        self.input_fields, self.max_field_lengths = {"text": str}, {"text": 50_000}
        self.batches, self.cancelled_batches, self.release = [], [], threading.Event()
        self.prepared_results = []

    def prepare_evidence(self, results):
        self.prepared_results.extend(results)

    def create_batch_function(self, directory, device, keywords):
        thread_ids = set()

        def predict_batch(rows):
            thread_ids.add(threading.get_ident())
            assert len(thread_ids) == 1
            self.batches.append(texts := [text for (text,) in rows])
            try:
                raise_if_cancelled()
                while any(text.startswith("block") for text in texts):
                    raise_if_cancelled()
                    if self.release.wait(0.002):
                        break
            except InferenceCancelled:
                self.cancelled_batches.append(texts)
                raise
            if "invalid" in texts:
                raise HeedfulError("the model rejects this input")
            if "crash" in texts:
                raise RuntimeError("an internal detail")
            return list(map(UpperCaseResult, texts))

        return predict_batch


class RunningServer:
    def __init__(self, port, task, scheduler, exit_stack):
        self.port, self.task, self.scheduler, self.exit_stack = port, task, scheduler, exit_stack
        self.url = f"http://127.0.0.1:{port}"
        client = httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=30)
        self.client = exit_stack.enter_context(client)

    def post_text(self, text, **options):
        return self.client.post("/run", json={"text": text}, **options)

    def start_request(self, text=None, headers=(), port=None):
        """Send a request without reading its response. Without `text`, send only the headers."""
        connection = http.client.HTTPConnection("127.0.0.1", port or self.port, timeout=30)
        body = None if text is None else json.dumps({"text": text})
        connection.request("POST", "/run", body, JSON_HEADERS | dict(headers))
        return self.exit_stack.enter_context(closing(connection))

    def count_queued_jobs(self):
        return len(self.scheduler._short_worker._queue | self.scheduler._long_worker._queue)


@contextmanager
def run_server(app):
    """Serve `app` on a thread, and yield its port."""
    listener = runner.create_listener("127.0.0.1", 0)
    instance = uvicorn.Server(runner.create_config(app))
    thread = threading.Thread(target=instance.run, args=[[listener]])
    thread.start()
    try:
        yield listener.getsockname()[1]
    finally:
        instance.should_exit = True
        thread.join()


@pytest.fixture
def running(monkeypatch):
    task, schedulers, scheduler_type = UpperCaseTask(), [], server.routes.Scheduler

    def create_scheduler(load_model):
        schedulers.append(scheduler_type(load_model))
        return schedulers[0]

    monkeypatch.setattr(server.app, "open_task_model", lambda path: (task, None))
    monkeypatch.setattr(server.routes, "Scheduler", create_scheduler)
    with run_server(server.create_app("", ["heedful.test"])) as port, ExitStack() as exit_stack:
        yield RunningServer(port, task, schedulers[0], exit_stack)


def test_short_requests_and_health_do_not_wait_for_long_requests(running):
    connections = [running.start_request(f"block {index}{LONG_SUFFIX * 20}") for index in range(4)]
    wait_until(lambda: running.count_queued_jobs() == 3)
    assert running.post_text("two\nlines\n").json()["output"] == "TWO\nLINES\n"
    assert running.client.get("/health").json() == {"status": "ok"}
    medium = running.start_request(f"medium{LONG_SUFFIX}")
    wait_until(lambda: running.count_queued_jobs() == 4)
    running.task.release.set()
    assert [connection.getresponse().status for connection in (*connections, medium)] == [200] * 5
    assert running.task.batches[2] == [f"medium{LONG_SUFFIX}"]  # it overtook three longer ones


def test_disconnection_drops_queued_work_and_cancels_running_work(running):
    active = running.start_request("block")
    wait_until(lambda: running.task.batches)
    queued = running.start_request("queued")
    wait_until(running.count_queued_jobs)
    queued.close()
    wait_until(lambda: not running.count_queued_jobs())
    active.close()
    assert running.post_text("next").status_code == 200
    assert running.task.batches == [["block"], ["next"]]
    assert running.task.cancelled_batches == [["block"]]


def test_queued_requests_share_a_batch_and_fail_separately(running, monkeypatch):
    monkeypatch.setattr(limits, "MAX_QUEUE_LENGTH", 5)
    running.start_request("block")
    wait_until(lambda: running.task.batches)
    connections = [running.start_request(text) for text in ("a", "invalid", "b", "crash", "c")]
    wait_until(lambda: running.count_queued_jobs() == 5)
    overflow = running.post_text("d")
    assert (overflow.status_code, overflow.headers["retry-after"]) == (503, "1")
    running.task.release.set()
    responses = [connection.getresponse() for connection in connections]
    assert [response.status for response in responses] == [200, 422, 200, 500, 200]
    bodies = [json.load(response) for response in responses]
    assert [body["output"] for body in bodies[::2]] == ["A", "B", "C"]
    assert bodies[1::2] == [
        {"error": "the model rejects this input"},
        {"error": STATUS_DESCRIPTIONS[500]},
    ]
    assert len(running.task.batches[1]) == 5


def test_inference_times_out(running, monkeypatch):
    monkeypatch.setattr(limits, "INFERENCE_TIMEOUT", 0.05)
    response = running.post_text("block")
    assert response.status_code == 422 and "over 0.05 seconds" in response.json()["error"]


def test_reply_limits_give_their_reason(running, monkeypatch):
    assert len(running.post_text("a " * 500).json()["attention"]["weights"]) == 500
    reply = running.post_text("a " * 501).json()
    assert (reply["output"], reply["attention"]) == ("A " * 501, None)
    assert "251,001 cells" in reply["warning"]
    reply = running.client.post("/card", json={"text": "a " * 1001}).json()
    assert "report" not in reply and "1,002,001 cells" in reply["warning"]
    monkeypatch.setattr(limits, "MAX_REPLY_BYTES", 100)
    assert "the limit is 100" in running.post_text("a b c").json()["error"]
    assert running.post_text("a", params={"attention": False}).json() == {
        "output": "A",
        "score": 0.5,
    }


def test_stalled_uploads_do_not_block_other_requests(running):
    for _ in range(limits.MAX_QUEUE_LENGTH + 1):
        running.start_request(headers={"Content-Length": str(limits.MAX_TEXT_BODY_BYTES)})
    assert running.post_text(LONG_SUFFIX * 10).status_code == 200


def test_a_full_buffer_rejects_only_large_bodies(running, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BUFFERED_BYTES", 40_010)
    blocking = running.start_request("block" + "x" * 39_990)
    wait_until(lambda: running.task.batches)
    assert running.post_text("x" * 20_000).status_code == 503
    assert running.post_text("short").status_code == 200
    blocking.close()
    wait_until(lambda: running.task.cancelled_batches)
    assert running.post_text("x" * 20_000).status_code == 200


def test_stalled_bodies_and_headers_time_out_but_inference_does_not(running, monkeypatch):
    monkeypatch.setattr(limits, "IDLE_TIMEOUT", 0.3)
    slow = running.start_request("block")
    response = running.start_request(headers={"Content-Length": "20"}).getresponse()
    assert response.status == 408 and "0.3 seconds" in json.load(response)["error"]
    with socket.create_connection(("127.0.0.1", running.port), 30) as connection:
        connection.sendall(b"POST /run HTTP/1.1\r\n")
        assert connection.recv(100) == b""
    running.task.release.set()
    assert slow.getresponse().status == 200


def test_headers_are_rejected_before_the_body_arrives(running):
    for headers, expected_status in [
        ({"Host": "rebound.example"}, 421),
        ({"Host": "[bad"}, 421),
        ({"Origin": "https://other.example"}, 403),
        ({"Content-Length": str(10**10)}, 413),
        ({"Transfer-Encoding": "chunked"}, 411),
        ({"Content-Length": "many"}, 400),
    ]:
        response = running.start_request(headers=headers).getresponse()
        assert (response.status, list(json.load(response))) == (expected_status, ["error"])


def test_origins(running):
    custom_header = {"X-Requested-With": "heedful"}
    for origin, headers, expected_status in [
        (running.url, {}, 200),
        ("https://heedful.test", {}, 200),
        ("http://192.0.2.1", custom_header, 200),
        ("http://localhost:8080", {"Sec-Fetch-Site": "same-origin"}, 200),
        ("http://192.0.2.1", {}, 403),
        ("http://localhost:8080", {}, 403),
        ("null", custom_header, 403),
        ("https://heedful.test", {"Content-Type": "text/plain"}, 403),
        ("https://heedful.test", {"Sec-Fetch-Site": "same-site"}, 403),
        ("http://heedful.test:81", {"Host": "heedful.test"}, 403),
        ("https://heedful.test.example", {}, 403),
        ("https://rebound.example", custom_header | {"Sec-Fetch-Site": "same-origin"}, 403),
    ]:
        response = running.post_text("a", headers={"Origin": origin} | headers)
        assert response.status_code == expected_status, (origin, headers)
    preflight_headers = {"Origin": "https://heedful.test", "Access-Control-Request-Method": "POST"}
    preflight = running.client.options("/run", headers=preflight_headers)
    assert preflight.is_error and "access-control-allow-origin" not in preflight.headers


def test_error_bodies_match_the_description_and_the_manual(running):
    description = running.client.get("/openapi.json").json()
    responses = description["paths"]["/run"]["post"]["responses"]
    manual = (Path(__file__).parents[1] / "docs/server.md").read_text()
    assert set(re.findall(r"^\| (\d{3}) \|", manual, re.MULTILINE)) == responses.keys() - {"200"}
    assert description["components"]["schemas"]["Error"]["required"] == ["error"]
    schema_violations = b"{", b'{"text": 1}', b'{"text": "\\ud800"}', b'{"text": "a", "beam": 1}'
    for method, path, body, expected_status, expected_text in [
        ("POST", "/run", b'{"text": "\xff"}', 400, "body"),
        ("GET", "/missing", b"", 404, "Not Found"),
        ("POST", "/run/", b"", 404, "Not Found"),
        ("GET", "/run", b"", 405, "Not Allowed"),
        ("POST", "/run", b'{"text": "%s"}' % (b"a" * 50_001), 422, "50000 characters"),
        *(("POST", "/run", body, 422, "with text") for body in schema_violations),
    ]:
        response = running.client.request(method, path, content=body, headers=JSON_HEADERS)
        assert (response.status_code, list(response.json())) == (expected_status, ["error"])
        assert expected_text in response.json()["error"]
        schema = responses[str(expected_status)]["content"]["application/json"]["schema"]
        assert schema["$ref"].endswith("/Error")


def test_documentation_is_self_contained(running):
    page = running.client.get("/docs").text
    assert "POST /run" in page and "at most 50,000 characters" in page
    assert not re.search(r"<script|<link|https?://", page)


def test_the_page_shows_only_the_latest_submission(running, browser):
    with browser.new_page() as page:
        page.goto(running.url)
        page.fill("textarea", "block")
        page.click("form button")
        wait_until(lambda: running.task.batches)
        page.fill("textarea", "second\nline")
        page.click("form button")
        expect(page.locator(".line").first).to_have_text("second line", timeout=30_000)
        assert page.locator("output").inner_text() == "SECOND\nLINE"
        assert running.task.cancelled_batches == [["block"]]
        assert page.locator("article").count() == 1
        page.fill("textarea", "invalid")
        page.click("form button")
        expect(page.get_by_role("alert")).to_contain_text("rejects", timeout=30_000)
        assert page.locator("article").count() == 0


@contextmanager
def run_nginx(url, tmp_path):
    """Yield the port of an nginx that serves `url` under /model/, with default proxy settings."""
    url = url.rstrip("/")
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program and not os.environ.get("CI"):
        pytest.skip("nginx is not installed")
    temporary_paths = " ".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off;"
        f" {temporary_paths} server {{ listen 127.0.0.1:{port};"
        f" location /model/ {{ proxy_pass {url}/; }}"
        f" location /run {{ proxy_pass {url}; }} }} }}"
    )
    with subprocess.Popen([program, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until((tmp_path / "nginx.pid").exists)  # it is written once nginx listens
            yield port
        finally:
            process.terminate()


@pytest.fixture
def nginx_port(running, tmp_path):
    with run_nginx(running.url, tmp_path) as port:
        yield port


def test_behind_nginx(running, nginx_port, browser):
    abandoned = running.start_request("block", port=nginx_port)
    wait_until(lambda: running.task.batches)
    abandoned.close()
    wait_until(lambda: running.task.cancelled_batches)

    def forward_to_nginx(route):
        """Resolve every host name to nginx. The browser's own Origin header is kept."""
        request = route.request
        path = request.url.split("/", 3)[3]
        response = running.client.request(
            request.method,
            f"http://127.0.0.1:{nginx_port}/{path}",
            headers=request.all_headers(),
            content=request.post_data_buffer,
        )
        route.fulfill(status=response.status_code, body=response.content, content_type="text/html")

    with browser.new_page() as page:
        page.route("http://*.test/**", forward_to_nginx)
        for host, selector, expected_text in [
            (f"127.0.0.1:{nginx_port}", "output", "CAT"),
            ("heedful.test", "output", "CAT"),
            ("rebound.test", "[role=alert]", "--name"),
        ]:
            page.goto(f"http://{host}/model/")
            page.fill("textarea", "cat")
            page.click("form button")
            expect(page.locator(selector)).to_contain_text(expected_text, timeout=30_000)


def test_concurrent_clients_get_their_own_results(running):
    texts = [f"text {index}{LONG_SUFFIX * (index % 5 == 0)}" for index in range(60)]
    with ThreadPoolExecutor(16) as pool:
        responses = pool.map(lambda text: running.post_text(text, params={"attention": 0}), texts)
    assert [response.json()["output"] for response in responses] == list(map(str.upper, texts))
    assert len(running.task.prepared_results) == len(texts)


def test_a_long_request_finishes_while_the_short_thread_is_busy(running, monkeypatch):
    monkeypatch.setattr(server.scheduler, "_MAX_PAUSE_SECONDS", 0.05)
    running.start_request("block")
    wait_until(lambda: running.task.batches)
    assert running.post_text(LONG_SUFFIX).status_code == 200

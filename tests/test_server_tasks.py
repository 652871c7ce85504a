"""The server with a real model of each task."""

import base64
import http.client
import io
import json
import re
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from PIL import Image

import heedful
from heedful import server
from heedful.api.registry import TASKS, get_task
from heedful.server.inputs import InputSchema

MODELS = Path(__file__).parent / "models/recorded/format-1"
STORY = "Then Ada went to the attic. Then Boris went to the porch. Then Ada took the kite."


def encode_image(size, image_format="png"):
    stream = io.BytesIO()
    Image.new("L", size, 90).save(stream, image_format)
    return stream.getvalue()


EXAMPLES = {
    "translate-transformer": {"text": "The cat finds a ball."},
    "align-hmm": {"source": "the cat", "target": "le chat"},
    "name-copy": {"text": "function f(list) { return list.size; }"},
    "lm-gru": {"text": "The"},
    "parse-pointer": {"text": "who found the kite"},
    "read-attention-sum": {"passage": STORY, "question": "___ took the kite."},
    "choose-match": {"passage": STORY, "question": "Who took it?", "options": ["Ada", "Boris"]},
    "rank-match": {"question": "Who took it?", "candidates": ["Ada took it.", "It rains."]},
    "memory-memn2n": {"passage": STORY, "question": "Where is the kite?"},
    "algorithm-ntm": {"text": "1 2 3"},
    "glimpse-soft": {"image": encode_image((48, 48))},
    "gaze-spectral": {"image": encode_image((48, 48))},
}
# The tasks that have an output for blank text. The others reject it.
BLANK_INPUT_TASKS = {"translate", "align", "lm", "parse", "algorithm"}


def create_client(model_name):
    return TestClient(server.create_app(MODELS / model_name), base_url="http://localhost")


def encode_body(fields):
    return {
        name: base64.b64encode(value).decode() if isinstance(value, bytes) else value
        for name, value in fields.items()
    }


def test_every_task_has_an_example():
    assert {model_name.partition("-")[0] for model_name in EXAMPLES} == set(TASKS)


@pytest.mark.parametrize("model_name", EXAMPLES)
def test_the_server_matches_python(model_name):
    client, fields = create_client(model_name), EXAMPLES[model_name]
    expected = heedful.load(MODELS / model_name)(*fields.values())
    body = encode_body(fields)
    assert client.post("/run", json=body).json() == json.loads(json.dumps(expected.to_json()))
    assert client.post("/card", json=body).json()["output"] == expected.output
    assert all(name in client.get(path).text for name in fields for path in ("/", "/docs"))
    expected_status = 200 if model_name.partition("-")[0] in BLANK_INPUT_TASKS else 422
    for text in "", " \n":
        blank = {name: [] if isinstance(value, list) else text for name, value in fields.items()}
        assert client.post("/card", json=blank).status_code == expected_status


def test_sampling_does_not_depend_on_the_batch():
    task, directory = heedful.api.registry.open_task_model(MODELS / "lm-gru")
    predict_batch, rows = task.create_batch_function(directory, None, {}), [["The"], ["The"], ["A"]]
    expected = [predict_batch([row])[0].output for row in rows]
    assert [result.output for result in predict_batch(rows)] == expected


def test_a_pair_past_the_aligners_limit_gets_the_reason():
    response = create_client("align-hmm").post("/run", json={"source": "a " * 4001, "target": "b"})
    assert response.status_code == 422 and re.search("4,?000", response.json()["error"])


def test_image_limits_count_pixels_and_a_path_is_never_opened(tmp_path):
    client, path = create_client("glimpse-soft"), tmp_path / "image.png"
    path.write_bytes(encode_image((48, 48)))
    for content, expected_text in [
        (bytes(path), "PNG"),
        (encode_image((4001, 4000)), "16,004,000 pixels"),
    ]:
        response = client.post("/run", json=encode_body({"image": content}))
        assert response.status_code == 422 and expected_text in response.json()["error"]
    schema = InputSchema({"image": bytes}, {})
    assert schema.estimate_cost([path.read_bytes()]) < 1
    assert schema.estimate_cost([encode_image((2000, 2000))]) > 1


def test_a_list_limit_applies_to_the_sum_of_its_items():
    body_type = InputSchema({"options": list[str]}, {"options": 10}).body_type
    assert body_type(options=["12345", "12345"])
    with pytest.raises(ValueError, match="11 characters"):
        body_type(options=["12345", "123456"])


@pytest.mark.parametrize("model_name", EXAMPLES)
def test_an_input_at_the_limits_is_not_scheduled_as_short(model_name):
    task = get_task(model_name.partition("-")[0])
    schema = InputSchema(task.input_fields, task.max_field_lengths)
    for name, field_type in task.input_fields.items():
        if field_type is str and name != "question":
            assert schema.estimate_cost(["a" * task.max_field_lengths.get(name, 100_000)]) > 1
    assert schema.estimate_cost(list(EXAMPLES[model_name].values())) < 1


def test_the_command_stops_during_a_stalled_upload():
    command = [sys.executable, "-m", "heedful", "serve", MODELS / "align-ibm1", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", process.stderr.readline())[0]
            with (
                closing(http.client.HTTPConnection(address, timeout=60)) as stalled,
                closing(http.client.HTTPConnection(address, timeout=60)) as health,
            ):
                stalled.request("POST", "/run", headers={"Content-Length": "20"})
                health.request("GET", "/health")
                assert json.load(health.getresponse()) == {"status": "ok"}
                process.send_signal(signal.SIGTERM)
                assert json.load(stalled.getresponse()) == {"error": "the server is stopping"}
            assert "Traceback" not in process.communicate(timeout=30)[1]
        finally:
            process.kill()

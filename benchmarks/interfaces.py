"""Every task and `links` command through the command line, Python and the server.

The models are those of `heedful demo`, trained briefly. Each job runs on a typical input and on one
ten times its size. Only `throughput` and `load` read DATA.
"""

import asyncio
import base64
import http.client
import json
import os
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from random import Random

from harness import HEEDFUL, measure_command, print_header, print_row, run_benchmarks

import heedful
from heedful.api.registry import get_task, open_task_model
from heedful.demo.grammar import generate_sentence_pairs
from heedful.demo.samples import SAMPLES
from heedful.server.limits import MAX_FIELD_LENGTH
from heedful.text.files import read_lines, write_lines

TYPICAL_INPUT_COUNT = 100
TRAINING_STEPS = {"translate": 300, "parse": 200, "lm": 60}
IMAGE_TASKS = ("glimpse", "gaze")


def generate_rows(task_name, test_inputs, count):
    """Return `count` rows of field values. Texts are distinct, so that no cache applies."""
    if task_name in ("translate", "align"):
        english, french = (side[5000:] for side in generate_sentence_pairs(5000 + count))
        return list(zip(english, french, strict=True) if task_name == "align" else zip(english))
    rows = [value if isinstance(value, tuple) else (value,) for value in test_inputs]
    rows = (rows * count)[:count]
    if task_name in IMAGE_TASKS:
        return rows
    suffix = {"name": " + v{}", "algorithm": " {1} {2}"}.get(task_name, " w{}")
    return [
        (text + suffix.format(index, index % 256, index // 256), *other_fields)
        for index, (text, *other_fields) in enumerate(rows)
    ]


def write_input_files(task_name, rows, directory):
    """Return the paths that `heedful run` takes for `rows`."""
    if task_name in IMAGE_TASKS:
        return [path for (path,) in rows]
    field_names = get_task(task_name).input_fields
    if task_name == "rank":
        rows = [(question, text) for question, candidates in rows for text in candidates]
        field_names = "question", "candidate"
    if task_name in ("read", "choose", "rank"):
        path = directory / "input.jsonl"
        lines = (json.dumps(dict(zip(field_names, fields, strict=True))) for fields in rows)
    elif task_name == "memory":
        path, lines = directory / "input.txt", ("\n".join([*fields, ""]) for fields in rows)
    else:
        path = directory / ("input.py" if task_name == "name" else "input.txt")
        lines = map(" ||| ".join, rows)
    write_lines(path, lines)
    return [path]


def encode_bodies(task_name, rows):
    def encode_field(value):
        return base64.b64encode(value.read_bytes()).decode() if isinstance(value, Path) else value

    field_names = get_task(task_name).input_fields
    return [
        json.dumps(dict(zip(field_names, map(encode_field, fields), strict=True))).encode()
        for fields in rows
    ]


@dataclass
class Server:
    process: subprocess.Popen
    address: str

    def start_request(self, body, query="", connection=None):
        connection = connection or http.client.HTTPConnection(self.address)
        connection.request("POST", f"/run{query}", body, {"Content-Type": "application/json"})
        return connection

    def post_sequentially(self, bodies, query=""):
        with closing(http.client.HTTPConnection(self.address)) as connection:
            return [
                json.load(self.start_request(body, query, connection).getresponse())["output"]
                for body in bodies
            ]

    def post_concurrently(self, bodies, client_count, query=""):
        shards = (bodies[index::client_count] for index in range(client_count))
        with ThreadPoolExecutor(client_count) as pool:
            outputs = list(pool.map(partial(self.post_sequentially, query=query), shards))
        return [
            outputs[index % client_count][index // client_count] for index in range(len(bodies))
        ]

    def read_cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def read_peak_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024


@contextmanager
def start_server(model_directory):
    command = [HEEDFUL, "serve", model_directory, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process, re.search(r"127\.0\.0\.1:\d+", process.stderr.readline())[0])
        finally:
            process.terminate()


def time_call(function, *arguments):
    start_time = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start_time, result


def prepare_model(arguments, task_name):
    """Train the task's model, unless it exists. Return its directory and its test inputs."""
    directory = arguments.work / f"interfaces-{task_name}"
    directory.mkdir(exist_ok=True)
    paths, test_inputs, train_options = SAMPLES[task_name](directory, Random(1))
    if "steps" in train_options:
        train_options["steps"] = TRAINING_STEPS.get(task_name, 20)
    if not (directory / "model").exists():
        heedful.train(task_name, *paths, out=directory / "model", progress=False, **train_options)
    return directory / "model", test_inputs


def measure_task(arguments, task_name):
    model_directory, test_inputs = prepare_model(arguments, task_name)
    rows = generate_rows(task_name, test_inputs, 10 * TYPICAL_INPUT_COUNT + 1)
    runs = []
    for count in 1, 1, TYPICAL_INPUT_COUNT, 10 * TYPICAL_INPUT_COUNT:  # the first run warms up
        paths = write_input_files(task_name, rows[:count], model_directory.parent)
        runs.append(measure_command(HEEDFUL, "run", model_directory, *paths))
    task, directory = open_task_model(model_directory)
    predict_batch = task.create_batch_function(directory, None, {})
    predict_batch(rows[:1])
    python_seconds, _ = time_call(lambda: [result.output for result in predict_batch(rows[1:])])
    bodies = encode_bodies(task_name, rows[:321])
    with start_server(model_directory) as server:
        server.post_sequentially(bodies[:1])
        server_seconds, _ = time_call(server.post_concurrently, bodies[1:], 32, "?attention=false")
    milliseconds = runs[3].seconds - runs[1].seconds, python_seconds, server_seconds / 0.32
    print_row(
        task_name,
        *(run.seconds for run in runs[1:]),
        *(round(run.megabytes) for run in runs[2:]),
        *(f"{value:.2f}" for value in milliseconds),
    )


def benchmark_tasks(arguments):
    """Milliseconds per input are at 1,000 inputs. The command's exclude start-up."""
    print_header(
        "task", "command, s for 1", "for 100", "for 1,000", "MB for 100", "for 1,000",
        "command, ms each", "Python", "server",
    )  # fmt: skip
    for task_name in SAMPLES:
        measure_task(arguments, task_name)


def benchmark_links(arguments):
    """Seconds and megabytes on 10,000 and 100,000 generated pairs."""
    print_header("command", "s", "MB", "ten times: s", "MB")
    text_path, links_path = arguments.work / "pairs.txt", arguments.work / "pairs.links"
    filter_outputs = "--kept", arguments.work / "kept", "--rejected", arguments.work / "rejected"
    commands = {
        "symmetrize": (links_path, links_path),
        "score": (links_path, links_path),
        **dict.fromkeys(("lexicon", "phrases", "project"), (text_path, "--links", links_path)),
        "filter": (text_path, *filter_outputs),
    }
    measurements = {command: [] for command in commands}
    lines = list(map(" ||| ".join, zip(*generate_sentence_pairs(10_000), strict=True)))
    for copy_count in 1, 10:
        write_lines(text_path, lines * copy_count)
        measure_command(HEEDFUL, "align", text_path, "-o", links_path)
        for command, command_arguments in commands.items():
            if copy_count == 1:
                measure_command(
                    HEEDFUL, "links", command, *command_arguments
                )  # warms the kernel cache
            run = measure_command(HEEDFUL, "links", command, *command_arguments)
            measurements[command] += [run.seconds, round(run.megabytes)]
    for command, values in measurements.items():
        print_row(command, *values)
    print_row(
        "`--help`",
        f"{statistics.median(measure_command(HEEDFUL, '--help').seconds for _ in range(5)):.2f}",
    )


def benchmark_clients(arguments):
    print_header("reply", "1 client, requests/s", "32 clients", "ratio", "same outputs")
    bodies = encode_bodies("translate", generate_rows("translate", [], 640))
    with start_server(prepare_model(arguments, "translate")[0]) as server:
        for label, query in ("with attention", ""), ("without", "?attention=false"):
            server.post_concurrently(bodies[:320], 32, query)
            serial_seconds, expected = time_call(server.post_concurrently, bodies, 1, query)
            parallel_seconds, actual = time_call(server.post_concurrently, bodies, 32, query)
            rates = len(bodies) / serial_seconds, len(bodies) / parallel_seconds
            print_row(label, *rates, rates[1] / rates[0], actual == expected)


def prepare_multi30k(arguments):
    """Return the corpus, and WORK/interfaces-multi30k, trained for five minutes if missing."""
    corpus = arguments.data / "translate/multi30k"
    model_directory = arguments.work / "interfaces-multi30k"
    if not model_directory.exists():
        paths = corpus / "train.de", corpus / "train.en"
        heedful.train("translate", *paths, out=model_directory, minutes=5, progress=False)
    return corpus, model_directory


async def post_translations(address, text_lists, client_count):
    """Post each list to /translate from `client_count` connections. Return the translations."""
    outputs, pending = {}, enumerate(text_lists)

    async def run_client():
        reader, writer = await asyncio.open_connection(*address.split(":"))
        for index, texts in pending:
            body = json.dumps({"q": texts, "source": "de", "target": "en"})
            writer.write(
                f"POST /translate HTTP/1.1\r\nHost: {address}\r\nContent-Type: application/json"
                f"\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            length = re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[1]
            outputs[index] = json.loads(await reader.readexactly(int(length)))["translatedText"]
        writer.close()

    await asyncio.gather(*(run_client() for _ in range(client_count)))
    return [text for index in sorted(outputs) for text in outputs[index]]


def benchmark_throughput(arguments):
    """Sentences per second on Multi30k's test set: Python against 32 clients. Linux only.

    The methods alternate on its first 640 sentences, and each figure is the best of two runs.
    """
    corpus, model_directory = prepare_multi30k(arguments)
    texts, model = read_lines(corpus / "test2016.de")[:640], heedful.load(model_directory)

    def translate_in_python(batch_size):
        batches = batched(texts, batch_size, strict=False)
        return [result.output for batch in batches for result in model(list(batch))]

    def translate_on_server(list_length):
        text_lists = batched(texts, list_length, strict=False)
        return asyncio.run(post_translations(server.address, text_lists, 32))

    with start_server(model_directory) as server:
        methods = {
            "Python, one list": partial(translate_in_python, len(texts)),
            "Python, lists of 32": partial(translate_in_python, 32),
            "32 clients, 1 sentence a request": partial(translate_on_server, 1),
            "32 clients, 20 sentences a request": partial(translate_on_server, 20),
        }
        runs = {label: [] for label in methods}
        for _ in range(2):
            for label, method in methods.items():
                start_seconds = time.process_time() + server.read_cpu_seconds()
                seconds, outputs = time_call(method)
                cpu_seconds = time.process_time() + server.read_cpu_seconds() - start_seconds
                runs[label].append((seconds, cpu_seconds, outputs))
                print(f"{label}: {seconds:.2f} s, {cpu_seconds:.2f} CPU s", file=sys.stderr)
    print_header(
        "method", "sentences/s", "of Python's", "per CPU second", "of Python's", "same outputs"
    )
    rates = {
        label: [len(texts) / min(run[column] for run in runs[label]) for column in (0, 1)]
        for label in methods
    }
    expected, reference_rates = runs["Python, one list"][0][2], rates["Python, one list"]
    for label in methods:
        cells = [
            cell
            for rate, reference in zip(rates[label], reference_rates, strict=True)
            for cell in (round(rate), f"{rate / reference:.0%}")
        ]
        print_row(label, *cells, all(run[2] == expected for run in runs[label]))


def benchmark_load(arguments):
    """Short requests while four of the largest run, with a Multi30k translator. Linux only."""
    corpus, model_directory = prepare_multi30k(arguments)
    short_bodies = encode_bodies("translate", zip(read_lines(corpus / "test2016.de")))
    lines = read_lines(corpus / "train.de")
    long_texts = (" ".join(lines[index::4])[:MAX_FIELD_LENGTH] for index in range(4))
    long_bodies = encode_bodies("translate", zip(long_texts))

    def read_reply(connection):
        with closing(connection):
            reply = connection.getresponse().read()
        assert "output" in json.loads(reply), reply
        return reply

    with start_server(model_directory) as server, ThreadPoolExecutor(4) as pool:
        idle = [time_call(server.post_sequentially, [body])[0] for body in short_bodies[-20:]]
        start_time, latencies = time.perf_counter(), []
        futures = [pool.submit(read_reply, server.start_request(body)) for body in long_bodies]
        while not all(future.done() for future in futures):
            body = short_bodies[len(latencies) % len(short_bodies)]
            latencies.append(time_call(server.post_sequentially, [body])[0])
            time.sleep(0.2)
        print_header("measurement", "value")
        print_row("four long requests, s", time.perf_counter() - start_time)
        print_row("largest reply, KB", max(len(future.result()) for future in futures) // 1000)
        print_row("short request when idle, median s", f"{statistics.median(idle):.2f}")
        print_row("short requests under load", len(latencies))
        print_row("median s", f"{statistics.median(latencies):.2f}")
        print_row("maximum s", f"{max(latencies):.2f}")

        connections = [server.start_request(body) for body in long_bodies]
        time.sleep(1)
        for connection in connections:
            connection.close()
        next_body = encode_bodies("translate", [(" ".join(lines[:30]),)])
        next_seconds, _ = time_call(server.post_sequentially, next_body)
        print_row("30 sentences after four long requests are abandoned, s", next_seconds)
        print_row("peak memory, MB", server.read_peak_megabytes())

        connections = [server.start_request(body) for body in long_bodies]
        time.sleep(1)
        server.process.terminate()
        print_row("exit after SIGTERM under load, s", time_call(server.process.wait)[0])


if __name__ == "__main__":
    run_benchmarks(
        __doc__,
        [benchmark_tasks, benchmark_links, benchmark_clients, benchmark_throughput, benchmark_load],
    )

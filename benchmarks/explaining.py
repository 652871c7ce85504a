"""The faithfulness and the speed of `heedful explain`, beside Captum and Inseq.

    python benchmarks/explaining.py DATA sst2 --count 40

Captum and Inseq must be importable. Times are CPU seconds on one thread, with the model loaded.
The defaults were chosen on the first half of SST-2 and of SQuAD's articles; this reads the second.
"""

import argparse
import ast
import json
import math
import random
import resource
import shutil
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from harness import print_header, print_row
from scipy.stats import spearmanr
lazy import captum.attr
lazy import inseq

import heedful
from heedful.api.explaining import open_session
from heedful.attribution.explainer import compute_log_odds
from heedful.attribution.faithfulness import mask_top_items
from heedful.demo.samples import SAMPLES
from heedful.text.sentences import split_sentences

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
FRACTIONS = 0.1, 0.2, 0.3, 0.5
METRIC_NAMES = "Comprehensiveness", "Sufficiency", "Correlation"


class Evaluation:
    """Scores attributions of one example. Maskings that methods share are computed once."""

    def __init__(self, explainer, example, random_count):
        self.explainer, self.example, self.log_probs = explainer, example, {}
        rng = np.random.default_rng(100)
        self.random_maskings = (rng.random((random_count, len(example.inputs))) < 0.5).astype(float)

    def score_maskings(self, maskings):
        keys = list(map(tuple, maskings))
        if missing := [key for key in dict.fromkeys(keys) if key not in self.log_probs]:
            (log_probs,) = self.explainer.score_maskings([self.example], [np.array(missing)])
            self.log_probs.update(zip(missing, log_probs.sum(1), strict=True))
        return np.array([self.log_probs[key] for key in keys])

    def compute_metrics(self, weights):
        """Return the fall in probability without the top words, that with only them, and the
        rank correlation with the log-odds under random maskings."""
        rng, probability = np.random.default_rng(0), np.exp(self.example.log_probs.sum())
        counts = [math.ceil(round(fraction * len(weights), 6)) for fraction in FRACTIONS]
        maskings = np.array([mask_top_items(weights, count, rng) for count in counts], float)
        falls = probability - np.exp(self.score_maskings([*maskings, *(1 - maskings)]))
        log_odds = compute_log_odds(self.score_maskings(self.random_maskings))
        correlation = spearmanr(self.random_maskings @ weights, log_odds).statistic
        return *falls.reshape(2, -1).mean(1), correlation


def time_call(function, *arguments):
    start_time = time.process_time()
    return function(*arguments), time.process_time() - start_time


def explain_with_heedful(session, rows, **options):
    """Return the weights for each whole output. This includes prediction and faithfulness."""
    explainer = session.explainer
    preprocessor = getattr(explainer, "tokenizer", None) or explainer.processor
    results = heedful.explain(explainer.model, rows, tokenizer=preprocessor, **options)
    return [result.total_weights for result in results]


def print_comparison(session, rows, methods, random_count, extra_metrics=frozendict()):
    """`methods` take the examples. Each of `extra_metrics` takes an index and weights."""
    explainer = session.explainer
    with explainer.configure_model():
        inputs = rows if session.is_generator or session.reads_images else [[text] for text in rows]
        examples = explainer.create_examples(inputs, [None] * len(rows), [""] * len(rows))
        word_count = np.mean([len(example.inputs) for example in examples])
        print(f"{len(rows)} inputs of {word_count:.0f} items on average\n")
        print_header("Method", *METRIC_NAMES, *extra_metrics, "CPU s an input")
        evaluations = [Evaluation(explainer, example, random_count) for example in examples]
        for method_name, method in methods.items():
            attributions, seconds = time_call(method, examples)
            metrics = [
                [
                    *evaluations[index].compute_metrics(weights),
                    *(metric(index, weights) for metric in extra_metrics.values()),
                ]
                for index, weights in enumerate(attributions)
            ]
            errors = np.std(metrics, 0) / math.sqrt(max(len(rows) - 1, 1))
            pairs = zip(np.mean(metrics, 0), errors, strict=True)
            cells = (f"{mean:.3f} ± {error:.2f}" for mean, error in pairs)
            print_row(method_name, *cells, f"{seconds / len(rows):.2f}")


def create_heedful_method(session, rows, **options):
    return lambda examples: explain_with_heedful(session, rows, **options)


def benchmark_sst2(arguments):
    lines = (arguments.data / "explain/sst2-dev.tsv").read_text().splitlines()
    texts = [line.split("\t")[0] for line in lines[len(lines) // 2 :][: arguments.count]]
    session = open_session(CLASSIFIER, {"device": "cpu"})
    model, mask_token_id = session.explainer.model, session.explainer.tokenizer.mask_token_id

    def compute_margin(token_ids, class_id):
        logits = model(token_ids).logits
        return logits[:, class_id] - logits[:, 1 - class_id]

    peer = captum.attr.LayerIntegratedGradients(compute_margin, model.get_input_embeddings())

    def run_captum(example):
        token_ids = torch.tensor(example.encoding.token_ids[None])
        baseline = token_ids.clone()
        baseline[0, 1:-1] = mask_token_id
        values = peer.attribute(token_ids, baseline, None, example.class_id, n_steps=50)
        return example.encoding.sum_by_word(values[0].sum(1).detach().numpy())

    methods = {
        "heedful, default": create_heedful_method(session, texts),
        "Captum, integrated gradients": lambda examples: list(map(run_captum, examples)),
        "heedful, ablation": create_heedful_method(session, texts, method="ablation"),
        "heedful, attention": create_heedful_method(session, texts, method="attention"),
    }
    print_comparison(session, texts, methods, 32)


def read_squad(arguments):
    """Return shuffled (context, question, offset of the answer), one for each paragraph."""
    articles = json.loads((arguments.data / "explain/squad-dev-v1.1.json").read_text())["data"]
    questions = [
        (paragraph["context"], record["question"], record["answers"][0]["answer_start"])
        for article in articles[len(articles) // 2 :]
        for paragraph in article["paragraphs"]
        for record in paragraph["qas"][:1]
    ]
    random.Random(0).shuffle(questions)
    return questions


def is_answer_sentence_first(context, answer_start, weights):
    """Return whether the answer's sentence has the largest sum of positive weights."""
    ends = np.cumsum([len(sentence.split()) for sentence in split_sentences(context)])
    sums = [part.clip(0).sum() for part in np.split(weights, ends)[:-1]]
    answer_index = len(f"{context[:answer_start]}x".split()) - 1
    return np.argmax(sums) == ends.searchsorted(answer_index, "right")


def run_feature_ablation(explainer, example):
    """Captum's leave-one-out ablation, which deletes one word at a time."""

    def score_maskings(maskings):
        return torch.tensor(explainer.score_maskings([example], [maskings.numpy()])[0].sum(1))

    peer = captum.attr.FeatureAblation(score_maskings)
    return peer.attribute(torch.ones(1, len(example.inputs)), perturbations_per_eval=8)[0].numpy()


def run_inseq(peer, examples):
    """Inseq's own aggregation, summed over the output. It takes plain text, not a chat."""
    for example in examples:
        result = peer.attribute(example.inputs.text, example.output, show_progress=False)
        values = result[0].aggregate().source_attributions[:, :-1].sum(1)
        yield example.prompt.sum_by_word(values.numpy())


def benchmark_squad(arguments):
    questions = [
        (context, question, answer_start)
        for context, question, answer_start in read_squad(arguments)
        if len(context.split()) <= arguments.max_words and len(split_sentences(context)) >= 3
    ][: arguments.count]
    texts = [f"{context} Question: {question}" for context, question, _ in questions]
    session = open_session(arguments.model, {"device": "cpu", "length": 16})
    explainer = session.explainer
    methods = {
        "default": create_heedful_method(session, texts, length=16),
        "gradient": create_heedful_method(session, texts, length=16, method="gradient"),
        "captum-ablation": lambda batch: [run_feature_ablation(explainer, item) for item in batch],
    }
    for name in arguments.methods:
        if name.startswith("inseq-"):
            peer = inseq.load_model(arguments.model, name.removeprefix("inseq-"), device="cpu")
            methods[name] = lambda batch, peer=peer: list(run_inseq(peer, batch))
    extra_metrics = {
        "Answer's sentence first": lambda index, weights: is_answer_sentence_first(
            *questions[index][::2], weights
        )
    }
    selected = {name: methods[name] for name in arguments.methods or methods}
    print_comparison(session, texts, selected, 16, extra_metrics)


def benchmark_images(arguments):
    paths = sorted((arguments.data / "gaze/osie/stimuli-320").iterdir())[-arguments.count :]
    session = open_session("google/vit-base-patch16-224", {"device": "cpu"})
    rng = np.random.default_rng(0)
    methods = {
        "default": create_heedful_method(session, paths),
        "random": lambda examples: [rng.random(len(example.inputs)) for example in examples],
    }
    print_comparison(session, paths, methods, 8)


def benchmark_long(arguments):
    """A question about 4,000 tokens of paragraphs: peak memory, and the page's load time."""
    from playwright.sync_api import sync_playwright

    explainer = open_session(arguments.model, {"device": "cpu"}).explainer
    questions, contexts = read_squad(arguments), []
    while len(explainer.tokenizer.tokenize(" ".join(contexts))) < 4000:
        contexts.append(questions[len(contexts)][0])
    context, question, _ = questions[len(contexts) // 2]
    text = "\n".join([*contexts, f"Question: {question}"])
    result, seconds = time_call(
        lambda: heedful.explain(
            explainer.model, text, tokenizer=explainer.tokenizer, length=8, trials=1
        )
    )
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    top_offset = result.attention.inputs.spans[result.total_weights.argmax()][0]
    print(f"{len(explainer.tokenizer.tokenize(text))} tokens, {seconds:.0f} s, {gigabytes:.2f} GiB")
    print(question, repr(result.output), result.summary)
    print(
        "The top word is in the question's paragraph:",
        0 <= top_offset - text.find(context) < len(context),
    )
    heedful.write_page(page_path := arguments.work / "long.html", [result.card()])
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(page_path.as_uri())
        milliseconds = page.evaluate(
            "new Promise(resolve =>"
            " requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))))"
        )
    print(f"The page is painted after {milliseconds / 1000:.2f} s")


def create_task_inputs(task, directory, count):
    """Return inputs of the demo's kind. Those of lm, parse and rank occur in its training data."""
    if task == "name":
        source = Path(sysconfig.get_path("stdlib"), "argparse.py").read_text()
        nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
        return [ast.unparse(node) for node in nodes if not node.name.endswith("__")][:count]
    if task == "lm":
        lines = (directory / "train.txt").read_text().splitlines()
        return [" ".join(line.split()[:10]) for line in lines[:count]]
    samples = (SAMPLES[task](directory, random.Random(seed)) for seed in range(2, 2 + count // 3))
    return [value for sample in samples for value in sample.test_inputs]


def print_task_row(label, model, inputs, **options):
    differences, cells = {}, []
    for method in ("attention", "ablation"):
        results = heedful.explain(model, inputs, method=method, trials=8, **options)
        tests = [result.faithfulness for result in results if result.faithfulness]
        differences[method] = [test.comprehensiveness for test in tests]
    differences["random"] = [test.random_comprehensiveness for test in tests]
    for name in ("random", "attention", "ablation"):
        values = differences[name]
        cells.append(f"{np.mean(values):.3f} ± {np.std(values) / math.sqrt(len(values) - 1):.3f}")
    print_row(label, len(tests), f"{np.mean([test.probability for test in tests]):.2f}", *cells)


def benchmark_tasks(arguments):
    """The fall in the output's probability with the top fifth of the inputs masked."""
    print_header("Task", "Inputs", "Probability", "Random", "Attention", "Ablation")
    for task in arguments.methods or ("parse", "read", "choose", "rank", "memory", "lm", "name"):
        (directory := arguments.work / task).mkdir(exist_ok=True)
        paths, _, options = SAMPLES[task](directory, random.Random(1))
        if not (directory / "model/model.json").exists():
            options["steps"] = min(options["steps"], 400)
            heedful.train(task, *paths, out=directory / "model", progress=False, **options)
        inputs = create_task_inputs(task, directory, arguments.count)
        options = {"length": 4, "temperature": 0} if task == "lm" else {}
        print_task_row(task, heedful.load(directory / "model"), inputs, **options)


def benchmark_translator(arguments):
    """--model is a German to English translator, trained on Multi30k."""
    translator = heedful.load(arguments.model)
    sources = (arguments.data / "translate/multi30k/test2016.de").read_text().splitlines()
    print_header("Task", "Inputs", "Probability", "Random", "Attention", "Ablation")
    print_task_row("translate", translator, sources[: arguments.count])
    directory = arguments.data / "align/rwth-de-en"
    gold_lines = (directory / "gold.txt").read_text().splitlines()
    lines = (directory / "corpus.txt").read_text().splitlines()[: len(gold_lines)]
    results = translator.score(*zip(*(line.split(" ||| ") for line in lines), strict=True))
    correct_count = total_count = 0
    for result, gold_line in zip(results, gold_lines, strict=True):
        links = {f"{source}-{target}" for source, target in result.links}
        sure = {link for link in gold_line.split() if "-" in link}
        possible = {link.replace("p", "-").replace("?", "-") for link in gold_line.split()}
        correct_count += len(links & sure) + len(links & possible)
        total_count += len(links) + len(sure)
    print(f"\nAER on RWTH, {len(results)} pairs: {100 - 100 * correct_count / total_count:.1f}")


def main():
    benchmarks = {
        name.removeprefix("benchmark_"): function
        for name, function in globals().items()
        if name.startswith("benchmark_")
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of public data sets")
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument(
        "methods", nargs="*", help="rows of squad, such as inseq-saliency; or tasks"
    )
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--count", type=int, default=40, help="the number of inputs")
    parser.add_argument("--max-words", type=int, default=1000, help="of a SQuAD paragraph")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "heedful-explain"))
    arguments = parser.parse_args()
    arguments.work.mkdir(exist_ok=True)
    torch.set_num_threads(1)
    benchmarks[arguments.benchmark](arguments)
    print(f"\n{time.process_time():.0f} CPU seconds in all")


if __name__ == "__main__":
    main()

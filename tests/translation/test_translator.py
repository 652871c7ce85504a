"""Training, translating, scoring and evaluating a translator."""

import json
import logging
import re
import unicodedata

import numpy as np
import pytest
from sacrebleu import corpus_bleu, corpus_chrf
from sacrebleu.metrics import BLEU

import heedful
from heedful.tasks.translate.bitexts import read_bitexts
from heedful.tasks.translate.data import CorpusSplit, hold_out_pairs
from heedful.tasks.translate.metrics import compute_metrics


def get_outputs(results):
    return [result.output for result in results]


def test_unseen_sentences_are_translated(translator, parallel_text):
    outputs = get_outputs(translator(parallel_text[0][:100]))
    assert sum(map(str.__eq__, outputs, parallel_text[1][:100], strict=True)) >= 95


def test_attention_follows_reordering(translator):
    result = translator("The black cat often finds a ball.")
    assert result.output == "Le chat noir trouve souvent un ballon."
    assert result.links == [(0, 0), (1, 2), (2, 1), (3, 4), (4, 3), (5, 5), (6, 6)]
    assert result.attention.outputs.labels == tuple(result.output.split())
    for attention in result.maps.values():
        assert attention.weights.sum(1) == pytest.approx(1, abs=1e-4)


def test_a_result_does_not_depend_on_its_batch(translator, parallel_text):
    rng = np.random.default_rng(0)
    lines = [" ".join(rng.permutation(line.split())) for line in parallel_text[0][:30]]
    lines += ["", "Bob 7 cat"]
    batched, single = translator(lines), [translator(line) for line in lines]
    assert get_outputs(batched) == get_outputs(single)
    expected_scores = pytest.approx([result.score for result in single], abs=1e-4)
    assert [result.score for result in batched] == expected_scores


@pytest.mark.parametrize("unseen", ["Zanzibar", "Ada Lovelace", "4,711.50", "東京", "🙂", "R2D2"])
def test_unseen_names_and_characters_are_copied(translator, unseen):
    assert unseen in translator(f"The cat finds the {unseen} behind the door.").output
    assert translator(unseen).output == unseen


def test_glossary_terms_are_written_as_given(translator):
    glossary = {"dog": "toutou", "red car": "Ferrari"}
    output = translator("The dog finds the Red Car.", glossary=glossary).output
    assert re.fullmatch(r"L\w+ toutou trouve l\w+ Ferrari\.", output)


def test_a_paragraph_is_translated_whole(translator, parallel_text):
    result = translator(" ".join(parallel_text[0][:40]))
    assert result.output == " ".join(get_outputs(translator(parallel_text[0][:40])))
    assert result.links[-1] == (len(result.source.spans) - 1, len(result.target.spans) - 1)
    assert translator("the cat finds the ball " * 100).output.count("trouve") > 50


def test_a_line_too_long_to_draw_is_translated(run_cli, translator_directory, parallel_text):
    line = " ".join(parallel_text[0][:600]).encode()
    result = run_cli("run", translator_directory, "--json", "--html", "p.html", stdin=line)
    record = json.loads(result.out)
    assert (record["output"].count("."), record["attention"]) == (600, None)
    assert "line 1 is too long to draw" in result.err


def test_scoring_reproduces_the_search(translator, parallel_text):
    sources = parallel_text[0]
    for line in [sources[0], "Ann finds Bob behind 12 cats.", " ".join(sources[:2])]:
        nbest = translator(line, nbest=4).nbest
        scores = [result.score for result in nbest]
        assert len(set(get_outputs(nbest))) == len(nbest) > 1
        assert scores == sorted(scores, reverse=True)
        for result in nbest[:1] if ". " in line else nbest:
            scored = translator.score(line, result.output)
            assert scored.score == pytest.approx(result.score, abs=1e-4)
            assert np.mean(result.log_probabilities) == pytest.approx(result.score, abs=1e-4)
            assert (scored.links, scored.pieces) == (result.links, result.pieces)


def test_run_prints_a_line_for_each_line(run_cli, translator_directory, parallel_text, tmp_path):
    sources, targets = parallel_text
    content = unicodedata.normalize("NFD", f"\ufeff{sources[0]}\r\n\r\n \n{sources[1]}").encode()
    views = "--html", "p.html", "--svg", "p.svg", "--show"
    result = run_cli("run", translator_directory, *views, stdin=content)
    assert result.lines == [targets[0], "", "", targets[1]]
    assert "██" in result.err
    assert targets[0].split()[1] in (tmp_path / "p.svg").read_text()
    records = map(json.loads, run_cli("run", translator_directory, "--json", stdin=content).lines)
    assert [record["output"].strip() for record in records] == result.lines


def test_run_lists_and_scores(run_cli, translator_directory, parallel_text):
    source = parallel_text[0][0]
    lines = run_cli("run", translator_directory, "--nbest", 2, stdin=source.encode()).lines
    rows = [line.split(" ||| ") for line in lines]
    assert [row[0] for row in rows] == ["0", "0"]
    pairs = "".join(f"{source}\t{row[1]}\n" for row in rows)
    scores = run_cli("run", translator_directory, "--score", stdin=pairs.encode()).lines
    assert list(map(float, scores)) == pytest.approx([float(row[3]) for row in rows], abs=1e-4)
    assert run_cli("run", translator_directory, "--threshold", 0.5).code == 2
    [line] = run_cli("run", translator_directory, "--nbest", 1, stdin=b"The cat ||| a dog").lines
    assert line.count("|||") == 3


def test_eval_equals_sacrebleu(
    run_cli, write_file, translator_directory, translator, parallel_text
):
    sources = parallel_text[0][:100]
    references = [
        line.replace("chat", "minou").replace(" la ", " ") for line in parallel_text[1][:100]
    ]
    paths = write_file("a", sources), write_file("b", references)
    metrics = json.loads(run_cli("eval", translator_directory, *paths, "--json").out)
    outputs = get_outputs(translator(sources))
    assert metrics["bleu"] == pytest.approx(corpus_bleu(outputs, [references]).score)
    assert metrics["chrf"] == pytest.approx(corpus_chrf(outputs, [references]).score)
    expected = BLEU().corpus_score(outputs, [references], n_bootstrap=1000)
    expected_interval = float(re.search(r"± ([\d.]+)", expected.format(width=2))[1])
    assert metrics["bleu_interval"] == pytest.approx(expected_interval, rel=0.25)


@pytest.mark.parametrize(
    ("output", "reference", "tokenizer"),
    [("在 Admin Console 中点击保存按钮。", "在 Admin Console 中单击保存按钮。", "zh"),
     ("保存をクリックします。", "保存ボタンをクリックします。", "char"),
     ("a b c d e", "a b c d f", "13a")],
)  # fmt: skip
def test_bleu_tokenizer_follows_the_script(output, reference, tokenizer):
    expected = corpus_bleu([output], [[reference]], tokenize=tokenizer).score
    assert compute_metrics([output], [reference], ["model"], 0).bleu == pytest.approx(expected)


def test_fine_tuning(translator_directory, parallel_text, write_file, tmp_path):
    targets = [line.replace("chat", "minou") for line in parallel_text[1][100:600]]
    paths = write_file("a", parallel_text[0][100:600]), write_file("b", targets)
    model = heedful.train(
        "translate", *paths, out=tmp_path / "m", init=translator_directory, steps=160
    )
    assert model("The black cat finds a ball.").output == "Le minou noir trouve un ballon."
    assert "chat" in heedful.load(translator_directory)("The black cat finds a ball.").output


def test_no_guide_uses_no_dictionary(parallel_files, tmp_path):
    for is_guided in (True, False):
        directory = tmp_path / str(is_guided)
        model = heedful.train(
            "translate", *parallel_files, out=directory, steps=1, size=8, guide=is_guided
        )
        [pipeline] = model.pipelines.values()
        assert bool(pipeline.translator.backend.network.lexicon_weights[4:].any()) is is_guided


@pytest.fixture
def read_split(translator):
    def read_files(*paths):
        [pipeline], [bitext] = translator.pipelines.values(), read_bitexts(paths, None, None, False)
        return CorpusSplit.from_bitext(
            bitext, (pipeline.translator.source, pipeline.translator.target)
        )

    return read_files


def test_unusable_pairs_are_counted(read_split, parallel_text, write_file, caplog):
    lines = list(map(" ||| ".join, zip(*parallel_text, strict=True)))
    with caplog.at_level(logging.WARNING, "heedful"):
        split = read_split(
            write_file("c", [lines[0], "", "a |||", "a " * 201 + "||| b", *lines[1:]])
        )
    assert len(split.pair_indices) == len(lines)
    assert "2 units (with an empty side)" in caplog.text
    assert re.search(
        r"1 pair with more than 200 words on a side; the first is at \S+c:4", caplog.text
    )


def test_training_text_has_placeholders_and_no_break_spaces(read_split, write_file):
    path = write_file("c", ["The _Cat finds %s? ||| Le _chat trouve %s\u202f?"])
    corpus = read_split(path).corpus
    assert corpus.get_sentence(0, 1) == ["le", "chat", "trouve", "\ue000\u202f?"]


def test_validation_sentences_do_not_occur_in_training(read_split, parallel_text, write_file):
    sources = parallel_text[0] + [line.upper()[:-1] for line in parallel_text[0]]
    targets = parallel_text[1] + parallel_text[1][::-1]
    [training], [validation] = hold_out_pairs(
        [read_split(write_file("a", sources), write_file("b", targets))]
    )
    assert len(validation.pair_indices) == 210
    for lines in (sources, targets):
        training_lines, validation_lines = (
            {lines[index].lower().strip(".") for index in split.pair_indices}
            for split in (training, validation)
        )
        assert not training_lines & validation_lines


def test_glossary_terms_inflect_unless_they_must_be_exact(translator):
    source, glossary = "The dog finds the doors.", {"door": "porte"}
    assert translator(source, glossary=glossary).output == "Le chien trouve les portes."
    assert translator(source, glossary=glossary, exact_terms=True).output.endswith(" porte.")

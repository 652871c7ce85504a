"""The labelled translations that `checking.py` fits and scores on."""

import csv
import re
import tarfile
from random import Random
from typing import NamedTuple

import numpy as np

from heedful.text.files import read_lines

ERROR_KINDS = ("dropped negation", "dropped noun", "swapped noun")
_NEGATION = re.compile(r"(?<= )(?:nicht|kein(?:e[mnrs]?)?)(?![\w-])")
_NOUN = re.compile(r"(?<=[a-zäöüß] )(?!Ihr|Ihnen)[A-ZÄÖÜ][a-zäöüß]{3,}(?![\w-])")
MLQE_LANGUAGE_PAIRS = ("en-de", "en-zh", "ro-en")
ENCODED_MLQE_PAIR_COUNTS = {"train": 30, "test": 50}  # the first pairs of a split


class LabelledSentences(NamedTuple):
    sources: list[str]
    targets: list[str]
    is_hallucination: np.ndarray
    is_omission: np.ndarray
    is_training: np.ndarray  # the even rows
    is_encoded: np.ndarray  # each labelled error, and a third of the other rows


class LabelledWords(NamedTuple):
    sources: list[str]
    targets: list[str]
    labels: tuple[list[np.ndarray], list[np.ndarray]]  # for each side and token, whether it is BAD


def read_hallucinations(data_directory):
    with (data_directory / "quality/hallucinations-de-en.csv").open(newline="") as stream:
        rows = [row for row in csv.DictReader(stream) if row["full-unsupport"] in ("0", "1")]
    columns = ("repetitions", "strong-unsupport", "full-unsupport")
    is_hallucination = np.array([any(row[column] == "1" for column in columns) for row in rows])
    is_omission = np.array([row["omission"] == "1" for row in rows])
    indices = np.arange(len(rows))
    return LabelledSentences(
        [row["src"] for row in rows],
        [row["mt"] for row in rows],
        is_hallucination,
        is_omission,
        indices % 2 == 0,
        is_hallucination | is_omission | (indices % 3 == 0),
    )


def read_mlqe(data_directory, language_pair, split):
    with tarfile.open(
        data_directory / f"quality/mlqe-pe/{language_pair}-{split}.tar.gz"
    ) as archive:
        files = {
            member.name.rpartition(".")[2]: archive.extractfile(member).read().decode()
            for member in archive
            if member.isfile() and "/._" not in member.name
        }
    sources, targets, source_tags, target_tags = (
        files[key].split("\n")[:-1] for key in ("src", "mt", "source_tags", "tags")
    )
    labels = (
        [np.array(line.split()) == "BAD" for line in source_tags],
        [np.array(line.split()[1::2]) == "BAD" for line in target_tags],
    )
    return LabelledWords(sources, targets, labels)


def read_salesforce(data_directory, split):
    paths = (data_directory / f"translate/salesforce-en-de/{split}.{code}" for code in ("en", "de"))
    sides = [read_lines(path if split == "test" else f"{path}.xz") for path in paths]
    return list(zip(*sides, strict=True))


def generate_errors(pairs, kind, max_count):
    """Return (pair index, German text with one error of `kind`, the error's span in the original).

    A noun is a capitalised word after a word in lower case. It is swapped for another pair's.
    """
    rng, errors = Random(0), []
    nouns = [noun for _, target in pairs for noun in _NOUN.findall(target)]
    for index, (_, target) in enumerate(pairs):
        if matches := list((_NEGATION if kind == "dropped negation" else _NOUN).finditer(target)):
            start, end = rng.choice(matches).span()
            noun = next(
                noun for noun in iter(lambda: rng.choice(nouns), None) if noun[:5] not in target
            )
            replacement = f" {noun}" if kind == "swapped noun" else ""
            errors.append((index, target[: start - 1] + replacement + target[end:], (start, end)))
    return errors[:max_count]

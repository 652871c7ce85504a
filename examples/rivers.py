"""From a typed question to its logical form, and on to the answer from a table.

    python examples/rivers.py "How long is the Zambezi?" "How many rivers in Asia?"

With no arguments it asks for questions. Training takes about half a minute, on generated questions
that never mention the last rivers of the table.
"""

import random
import re
import sys
import tempfile
from pathlib import Path

import heedful

RIVERS = {  # continent, and approximate length in kilometres
    "Nile": ("Africa", 6650), "Congo": ("Africa", 4700), "Amazon": ("South America", 6400),
    "Yangtze": ("Asia", 6300), "Mekong": ("Asia", 4350), "Ganges": ("Asia", 2500),
    "Volga": ("Europe", 3530), "Danube": ("Europe", 2850), "Yukon": ("North America", 3190),
    "Zambezi": ("Africa", 2570), "Rio Grande": ("North America", 3050), "Rhine": ("Europe", 1230),
}  # fmt: skip
TEST_RIVER_COUNT = 3
CONTINENTS = sorted({continent for continent, _ in RIVERS.values()})

SET_TEMPLATES = {
    "": "rivers",
    " in {continent}": '(within rivers "{continent}")',
    " longer than {km} km": "(longer rivers {km})",
    " shorter than {km} km": "(shorter rivers {km})",
    " longer than the {river}": '(longer rivers (length "{river}"))',
    " in {continent} are longer than {km} km": '(longer (within rivers "{continent}") {km})',
}
QUESTION_TEMPLATES = {
    "Which rivers{set}?": "{set}",
    "List the rivers{set}": "{set}",
    "How many rivers{set}?": "(count {set})",
    "What is the longest river{set}?": "(longest {set})",
    "How long is the longest river{set}?": "(length (longest {set}))",
    "How long is the {river}?": '(length "{river}")',
    "What is the length of the {river}?": '(length "{river}")',
    "Where is the {river}?": '(continent "{river}")',
    "Which continent is the {river} in?": '(continent "{river}")',
}
FUNCTIONS = {
    "length": lambda river: RIVERS[river][1],
    "continent": lambda river: RIVERS[river][0],
    "within": lambda rivers, area: [river for river in rivers if RIVERS[river][0] == area],
    "longer": lambda rivers, km: [river for river in rivers if RIVERS[river][1] > km],
    "shorter": lambda rivers, km: [river for river in rivers if RIVERS[river][1] < km],
    "longest": lambda rivers: max(rivers, key=FUNCTIONS["length"]),
    "count": len,
}


def generate_examples(count):
    rng = random.Random(0)
    for _ in range(count):
        values = {
            "river": rng.choice(list(RIVERS)[:-TEST_RIVER_COUNT]),
            "continent": rng.choice(CONTINENTS),
            "km": rng.randrange(1000, 7000, 100),
        }
        templates = [
            rng.choice(list(table.items())) for table in (QUESTION_TEMPLATES, SET_TEMPLATES)
        ]
        sides = zip(*templates, strict=True)  # the question, then the logical form
        yield "\t".join(outer.replace("{set}", inner).format(**values) for outer, inner in sides)


def execute_form(form):
    stack = [[]]
    for token in re.findall(r'"[^"]*"|[()]|[^\s()]+', form):
        if token == "(":
            stack.append([])
        elif token == ")":
            function, *arguments = stack.pop()
            stack[-1].append(FUNCTIONS[function](*arguments))
        elif token == "rivers":
            stack[-1].append(list(RIVERS))
        else:
            stack[-1].append(float(token) if token[0].isdigit() else token.strip('"'))
    return stack[0][0]


def main(questions):
    entities = dict.fromkeys(RIVERS, "river") | dict.fromkeys(CONTINENTS, "continent")
    with tempfile.TemporaryDirectory() as directory:
        data_path = Path(directory, "questions.tsv")
        data_path.write_text("\n".join(generate_examples(600)), encoding="utf-8")
        parser = heedful.train(
            "parse", data_path, out=Path(directory, "model"), entities=entities, steps=450, size=64
        )
    for question in questions or iter(lambda: input("question: "), ""):
        form = parser(question).output
        try:
            print(form, "=", execute_form(form))
        except LookupError, TypeError, ValueError:
            print(form, "has no answer in the table")


if __name__ == "__main__":
    main(sys.argv[1:])

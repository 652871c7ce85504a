"""A small data set for each task, generated or extracted from Python's standard library."""

import ast
import re
import sysconfig
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from pathlib import Path
from random import Random
from typing import NamedTuple
lazy from pydoc_data.topics import topics

from heedful.demo.grammar import generate_sentence_pairs
from heedful.errors import require_extra
from heedful.text.files import StrPath, create_directory, write_lines

PEOPLE = "Ada Boris Chen Dara Emil Farah Goran Hana Ivo Jun Kemal Lena".split()  # noqa: SIM905
LOCATIONS = "kitchen garden office cellar attic porch".split()  # noqa: SIM905
OBJECTS = "kite lamp drum map rope book".split()  # noqa: SIM905
VERBS = "painted borrowed repaired found sold dropped".split()  # noqa: SIM905
_MODULES = "calendar configparser ftplib imaplib ipaddress mailbox pdb smtplib tarfile threading"
_SIDE_COUNTS = {"triangle": 3, "square": 4, "ring": 20}


class Sample(NamedTuple):
    data: Sequence[StrPath]  # the training data
    test_inputs: Sequence[object]  # test inputs that are not in `data`; several fields form a tuple
    options: dict[str, object]  # for training


class _Event(NamedTuple):
    person: str
    verb: str
    object: str
    location: str


def _write_file(path: Path, lines: Iterable[str]) -> Path:
    write_lines(path, lines)
    return path


def _list_library_files() -> list[Path]:
    return [Path(sysconfig.get_path("stdlib"), f"{module}.py") for module in _MODULES.split()]


def create_translate_sample(directory: Path, rng: Random) -> Sample:
    english, french = generate_sentence_pairs(4100)
    paths = (
        _write_file(directory / "train.en", english[100:]),
        _write_file(directory / "train.fr", french[100:]),
    )
    test_inputs = [sentence for sentence in english[:100] if 7 <= len(sentence.split()) <= 9]
    return Sample(paths, test_inputs[:5], {"steps": 400})


def create_align_sample(directory: Path, rng: Random) -> Sample:
    paths = create_translate_sample(directory, rng).data
    return Sample(paths, list(zip(*generate_sentence_pairs(3), strict=True)), {})


def create_name_sample(directory: Path, rng: Random) -> Sample:
    test_inputs = [
        "def f(self):\n    return self._protocol",
        "def f(self, level):\n    self.debuglevel = level",
    ]
    library = Path(sysconfig.get_path("stdlib"))
    packages = [library / package for package in ("asyncio", "email", "logging")]
    return Sample([*_list_library_files(), *packages], test_inputs, {"steps": 1200})


def create_lm_sample(directory: Path, rng: Random) -> Sample:
    paragraphs = (" ".join(part.split()) for text in topics.values() for part in text.split("\n\n"))
    prose = dict.fromkeys(text for text in paragraphs if re.fullmatch(r"[A-Z][^|=>*]{60,}\.", text))
    path = _write_file(directory / "train.txt", prose)
    return Sample([path], ["A class definition", "If the object"], {"steps": 700})


def create_parse_sample(directory: Path, rng: Random) -> Sample:
    templates = (
        "who {verb} the {object}\t(who ({verb} {object}))",
        "what did the person in the {location} say\t(said (who (in {location})))",
        "how many people {verb} the {object} in the {location}"
        "\t(count (and ({verb} {object}) (in {location})))",
        "where is whoever {verb} the {object}\t(where (who ({verb} {object})))",
    )
    lines = sorted(
        {
            template.format(verb=verb, object=noun, location=location)
            for template, verb, noun, location in product(templates, VERBS, OBJECTS, LOCATIONS)
        }
    )
    rng.shuffle(lines)
    test_inputs = [line.split("\t")[0] for line in lines[:3]]
    return Sample([_write_file(directory / "train.tsv", lines[3:])], test_inputs, {"steps": 600})


def _generate_events(rng: Random) -> list[_Event]:
    columns = (rng.sample(words, 5) for words in (PEOPLE, VERBS, OBJECTS, LOCATIONS))
    return [_Event(*row) for row in zip(*columns, strict=True)]


def _format_story(events: Sequence[_Event]) -> str:
    return " ".join("One day {} {} the {} in the {}.".format(*event) for event in events)


def _format_summary(event: _Event) -> str:
    return f"The {event.object} is what {event.person} had {event.verb} earlier."


def create_read_sample(directory: Path, rng: Random) -> Sample:
    create_directory(directory / "articles")
    for index in range(100):
        events = _generate_events(rng)
        summaries = map(_format_summary, rng.sample(events, 5))
        write_lines(directory / f"articles/{index}.txt", [_format_story(events), "", *summaries])
    test_inputs = [
        (_format_story(events), _format_summary(events[2]._replace(person="___")))
        for events in (_generate_events(rng) for _ in range(3))
    ]
    return Sample([directory / "articles"], test_inputs, {"steps": 200})


def create_choose_sample(directory: Path, rng: Random) -> Sample:
    rows = []
    for events in (_generate_events(rng) for _ in range(300)):
        options = [f"in the {event.location}" for event in events[:4]]
        question = f"Where has {events[0].person} {events[0].verb} the {events[0].object}?"
        story = _format_story(rng.sample(events, 5))
        rows.append((story, question, *rng.sample(options, 4), options[0]))
    lines = ["passage\tquestion\tA\tB\tC\tD\tanswer", *map("\t".join, rows[3:])]
    test_inputs = [(row[0], row[1], list(row[2:6])) for row in rows[:3]]
    return Sample([_write_file(directory / "train.tsv", lines)], test_inputs, {"steps": 100})


def create_rank_sample(directory: Path, rng: Random) -> Sample:
    """Rank docstrings by how well they describe a function's name."""
    answers = {
        f"What does {node.name.replace('_', ' ').strip()} do?": " ".join(
            docstring.split("\n\n")[0].split()
        )
        for path in _list_library_files()
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.FunctionDef)
        and "_" in node.name.strip("_")
        and (docstring := ast.get_docstring(node))
    }
    examples = [
        (question, rng.sample([answer, *rng.sample(list(answers.values()), 5)], 6))
        for question, answer in answers.items()
    ]
    rng.shuffle(examples)
    lines = (
        f"{question}\t{candidate}\t{int(candidate == answers[question])}"
        for question, candidates in examples[3:]
        for candidate in candidates
    )
    return Sample([_write_file(directory / "train.tsv", lines)], examples[:3], {"steps": 100})


def create_memory_sample(directory: Path, rng: Random) -> Sample:
    lines, test_inputs = [], []
    for story_index in range(2000):
        people, target_object = rng.sample(PEOPLE[:4], 2), rng.choice(OBJECTS)
        distractor = OBJECTS[OBJECTS.index(target_object) - 1]
        moves = [(person, rng.choice(LOCATIONS)) for person in rng.sample(people * 2, 4)]
        story = [f"{person} went to the {location}." for person, location in moves]
        for person, noun in zip(people, (target_object, distractor), strict=True):
            story.insert(rng.randrange(len(story)), f"{person} took the {noun}.")
        question = f"Where is the {target_object}?"
        if story_index < 3:
            test_inputs.append((" ".join(story), question))
        else:
            story.append(f"{question}\t{dict(moves)[people[0]]}")
            lines += [f"{line_number} {line}" for line_number, line in enumerate(story, 1)]
    return Sample([_write_file(directory / "train.txt", lines)], test_inputs, {"steps": 500})


def create_algorithm_sample(directory: Path, rng: Random) -> Sample:
    test_inputs = [" ".join(str(rng.randrange(256)) for _ in range(length)) for length in (5, 12)]
    return Sample(["copy"], test_inputs, {"steps": 1200, "length": 8})


def _draw_scene(path: Path, shape: str, rng: Random) -> tuple[int, int]:
    """Save an image of `shape` among short distractor lines, and return the shape's centre."""
    with require_extra("images"):
        from PIL import Image, ImageDraw

    image, center = Image.new("RGB", (48, 48), "#223"), (rng.randint(9, 38), rng.randint(9, 38))
    canvas = ImageDraw.Draw(image)
    for _ in range(6):
        x, y = rng.randrange(46), rng.randrange(46)
        canvas.line((x, y, x + rng.randint(-3, 3), y + rng.randint(-3, 3)), "#aaa")
    rotation = rng.randrange(30)
    canvas.regular_polygon((*center, 8), _SIDE_COUNTS[shape], rotation, outline="#fd6", width=2)
    create_directory(path.parent)
    image.save(path)
    return center


def create_glimpse_sample(directory: Path, rng: Random) -> Sample:
    for shape, index in product(_SIDE_COUNTS, range(201)):
        relative_path = f"shapes/{shape}/{index}.png" if index else f"{shape}.png"
        _draw_scene(directory / relative_path, shape, rng)
    test_inputs = [directory / f"{shape}.png" for shape in _SIDE_COUNTS]
    return Sample([directory / "shapes"], test_inputs, {"steps": 400})


def create_gaze_sample(directory: Path, rng: Random) -> Sample:
    """Simulate viewers who fixate the shape. The spectral architecture needs no download."""
    lines = ["image,viewer,x,y"]
    for image_index in range(40):
        x, y = _draw_scene(directory / f"scenes/{image_index}.png", "ring", rng)
        lines += [
            f"{image_index}.png,{fixation_index % 3},{rng.gauss(x, 3):.1f},{rng.gauss(y, 3):.1f}"
            for fixation_index in range(15)
        ]
    test_inputs = [directory / f"new{index}.png" for index in range(3)]
    for path in test_inputs:
        _draw_scene(path, "ring", rng)
    paths = [directory / "scenes", _write_file(directory / "fixations.csv", lines)]
    return Sample(paths, test_inputs, {"steps": 150, "arch": "spectral"})


# Each function writes its task's data into a directory. Equal seeds give equal files.
SAMPLES: dict[str, Callable[[Path, Random], Sample]] = {
    "translate": create_translate_sample,
    "align": create_align_sample,
    "name": create_name_sample,
    "lm": create_lm_sample,
    "parse": create_parse_sample,
    "read": create_read_sample,
    "choose": create_choose_sample,
    "rank": create_rank_sample,
    "memory": create_memory_sample,
    "algorithm": create_algorithm_sample,
    "glimpse": create_glimpse_sample,
    "gaze": create_gaze_sample,
}

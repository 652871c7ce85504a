"""The generated problems. A generator returns an input of about `length` items and its output."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

type SequencePair = tuple[list[str], list[str]]
type PairGenerator = Callable[[Random, int], SequencePair]

POP_ITEM = "pop"


def _sample_numbers(rng: Random, count: int, bit_width: int) -> list[str]:
    return [str(rng.getrandbits(bit_width)) for _ in range(count)]


def _sample_distinct_keys(rng: Random, count: int) -> list[int]:
    """Sample numbers below 256. They repeat only if `count` exceeds 256."""
    return rng.sample(range(256), count) if count <= 256 else rng.choices(range(256), k=count)


def _attach_values(rng: Random, keys: list[int]) -> list[str]:
    return [f"{key}:{rng.getrandbits(5)}" for key in keys]


def _get_key(item: str) -> int:
    return int(item.partition(":")[0])


def _get_value(item: str) -> str:
    return item.rpartition(":")[2]


def _generate_copy(rng: Random, length: int) -> SequencePair:
    items = _sample_numbers(rng, length, 8)
    return items, items


def _generate_repeat_copy(rng: Random, length: int) -> SequencePair:
    items, repeat_count = _sample_numbers(rng, length, 8), rng.randint(1, 4)
    return [*items, f"x{repeat_count}"], items * repeat_count


def _generate_recall(rng: Random, length: int) -> SequencePair:
    items = list(map(str, _sample_distinct_keys(rng, max(length, 2))))
    query = rng.choice(items[:-1])
    return [*items, f"?{query}"], [items[items.index(query) + 1]]


def _generate_reverse(rng: Random, length: int) -> SequencePair:
    items = _sample_numbers(rng, length, 10)
    return items, items[::-1]


def _generate_search(rng: Random, length: int) -> SequencePair:
    keys = sorted(rng.choices(range(32), k=max(length - 1, 1)))
    items, query = _attach_values(rng, keys), rng.choice(keys)
    return [*items, f"?{query}"], [_get_value(items[keys.index(query)])]


def _generate_merge(rng: Random, length: int) -> SequencePair:
    items = _attach_values(rng, _sample_distinct_keys(rng, max(length - 1, 1)))
    boundary = rng.randint(0, len(items))
    inputs = [*sorted(items[:boundary], key=_get_key), "|", *sorted(items[boundary:], key=_get_key)]
    return inputs, list(map(_get_value, sorted(items, key=_get_key)))


def _generate_sort(rng: Random, length: int) -> SequencePair:
    items = _attach_values(rng, rng.choices(range(32), k=length))
    return items, sorted(items, key=_get_key)


def _generate_addition(rng: Random, length: int) -> SequencePair:
    """Binary addition, with the least significant bit first."""
    width = max(length // 2 - 1, 1)
    left, right = rng.getrandbits(width), rng.getrandbits(width)
    inputs = [*f"{left:0{width}b}"[::-1], "+", *f"{right:0{width}b}"[::-1], "="]
    return inputs, [*f"{left + right:0{width + 1}b}"[::-1]]


def _generate_operations(
    select_pop_index: Callable[[list[str]], int], has_keys: bool, rng: Random, length: int
) -> SequencePair:
    """Pushes and pops, with a rising probability of a pop. The output is the popped values."""
    length = max(length, 2)
    if has_keys:
        items = _attach_values(rng, _sample_distinct_keys(rng, length))
    else:
        items = _sample_numbers(rng, length, 5)
    inputs, outputs = [], []
    contents: list[str] = []
    for step, item in enumerate(items, 1):
        if contents and rng.random() < step / length:
            inputs.append(POP_ITEM)
            outputs.append(_get_value(contents.pop(select_pop_index(contents))))
        else:
            inputs.append(item)
            contents.append(item)
    return inputs, outputs


def _find_max_key_index(contents: list[str]) -> int:
    return contents.index(max(contents, key=_get_key))


@dataclass(frozen=True)
class Problem:
    generate_pair: PairGenerator
    default_architecture: str = "ham"
    default_length: int = 32
    accesses_per_output: int = 1  # of a tree memory
    is_online: bool = False  # each pop is answered before the rest of the input is read
    join_noise: float = 0.0  # of a tree memory; 0 where keys must be compared exactly


PROBLEMS = {
    "copy": Problem(_generate_copy, "ntm", 20),
    "repeat-copy": Problem(_generate_repeat_copy, "ntm", 10),
    "recall": Problem(_generate_recall, "ntm", 6, accesses_per_output=2),
    "reverse": Problem(_generate_reverse),
    "search": Problem(_generate_search, accesses_per_output=2),
    "merge": Problem(_generate_merge),
    "sort": Problem(_generate_sort),
    "add": Problem(_generate_addition, accesses_per_output=2),
    "stack": Problem(
        partial(_generate_operations, lambda contents: -1, False), is_online=True, join_noise=0.16
    ),
    "queue": Problem(
        partial(_generate_operations, lambda contents: 0, False), is_online=True, join_noise=0.08
    ),
    "priority-queue": Problem(
        partial(_generate_operations, _find_max_key_index, True), is_online=True
    ),
}

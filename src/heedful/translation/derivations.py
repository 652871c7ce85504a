"""Combine the candidates of a message's segments into whole translations."""

import heapq
from dataclasses import replace

from heedful.text.tokens import UNSPACED, compile_pattern
from heedful.translation.message import Block, Message
from heedful.translation.results import Derivation, TranslatedBlock
from heedful.translation.search import Candidate

_UNSPACED_CHARACTER = f"[{UNSPACED}。！？、，」）]"

# The alternatives for one stretch of a block, best first. Each is one or more candidates.
type Alternatives = list[list[Candidate]]


def select_derivations(
    message: Message, alternatives: dict[Block, list[Alternatives]], count: int
) -> list[Derivation]:
    """Return the `count` best combinations of one alternative for each stretch of the message."""
    blocks = message.blocks
    stretches = [options for block in blocks for options in alternatives[block]]
    selections: list[tuple[float, tuple[int, ...]]] = [(0.0, (0,) * len(stretches))]
    for position, options in enumerate(stretches if count > 1 else ()):
        extended = (
            (
                total + sum(item.score or 0 for item in option),
                (*indices[:position], index, *indices[position + 1 :]),
            )
            for total, indices in selections
            for index, option in enumerate(options)
        )
        selections = heapq.nlargest(count, extended, key=lambda selection: selection[0])
    derivations = []
    for _, indices in selections:
        selected = (options[index] for options, index in zip(stretches, indices, strict=True))
        translated = {
            block: _join_candidates(
                block, [item for _ in alternatives[block] for item in next(selected)]
            )
            for block in blocks
        }
        derivations.append(Derivation(message, translated))
    return derivations


def _join_candidates(block: Block, candidates: list[Candidate]) -> TranslatedBlock:
    """Join the targets with the text between their sources, adapting its spaces to the script."""
    if len(candidates) == 1 and len(candidates[0].source.text) == len(block.text):
        return TranslatedBlock(candidates[0].target.text, candidates)
    is_unspaced = compile_pattern(_UNSPACED_CHARACTER).match
    parts, placed, cursor, length = [""], [], 0, 0
    for candidate in candidates:
        gap = block.text[cursor : candidate.source.offset]
        if gap == " " and is_unspaced(parts[-1][-1:]):
            gap = ""
        elif cursor and not gap and is_unspaced(block.text[cursor - 1]):
            gap = "" if is_unspaced(parts[-1][-1:]) else " "
        parts += [gap, candidate.target.text]
        placed.append(
            replace(candidate, target=replace(candidate.target, offset=length + len(gap)))
        )
        length += len(gap) + len(candidate.target.text)
        cursor = candidate.source.offset + len(candidate.source.text)
    return TranslatedBlock("".join([*parts, block.text[cursor:]]), placed)

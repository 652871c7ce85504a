"""Combine the links of two directions, exactly as fast_align's atools does."""

import numpy as np

from heedful.alignment.corpus import MAX_TOKENS
from heedful.alignment.packed import Links
from heedful.errors import HeedfulError, format_option, validate_choice
from heedful.jit import compile_helper, compile_kernel

METHODS = ("intersect", "union", "grow-diag", "grow-diag-final", "grow-diag-final-and")
_INTERSECT, _UNION, _GROW_DIAG, _GROW_DIAG_FINAL, _GROW_DIAG_FINAL_AND = range(len(METHODS))
_FORWARD, _REVERSE, _ACCEPTED = 1, 2, 4  # flags of a link


def symmetrize_links(forward: Links, reverse: Links, method: str = "grow-diag-final-and") -> Links:
    """Both inputs have the source position first. A link gets the mean of its two weights."""
    validate_choice(format_option("method"), method, METHODS)
    if len(forward) != len(reverse):
        raise HeedfulError(f"forward has {len(forward)} pairs and reverse has {len(reverse)}")
    packed = np.empty(len(forward.packed) + len(reverse.packed), np.uint32)
    starts = np.zeros(len(forward) + 1, np.int64)
    _combine_links(
        forward.packed, forward.starts, reverse.packed, reverse.starts, METHODS.index(method),
        packed, starts, np.empty(len(packed), np.uint8), np.zeros((2, MAX_TOKENS), np.int64),
    )  # fmt: skip
    return Links(packed[: starts[-1]], starts)


@compile_helper
def _has_accepted_neighbor(
    links: np.ndarray, flags: np.ndarray, start: int, end: int, index: int
) -> bool:
    source, target = np.int64(links[index] >> 20), np.int64(links[index] >> 8 & 4095)
    while index > start and links[index - 1] >> 20 >= source - 1:
        index -= 1
    while index < end and links[index] >> 20 <= source + 1:
        if flags[index] & _ACCEPTED and abs(np.int64(links[index] >> 8 & 4095) - target) <= 1:
            return True
        index += 1
    return False


@compile_kernel
def _combine_links(
    forward: np.ndarray,
    forward_starts: np.ndarray,
    reverse: np.ndarray,
    reverse_starts: np.ndarray,
    method: int,
    output: np.ndarray,
    starts: np.ndarray,
    flags: np.ndarray,
    last_linked: np.ndarray,
) -> None:
    """`last_linked[side, position]` is the last pair, counted from 1, to link that position."""
    for pair in range(1, len(starts)):
        start = end = starts[pair - 1]
        forward_index, reverse_index = forward_starts[pair - 1], reverse_starts[pair - 1]
        while forward_index < forward_starts[pair] or reverse_index < reverse_starts[pair]:
            forward_link = reverse_link = np.int64(1 << 32)  # sorts after every link
            if forward_index < forward_starts[pair]:
                forward_link = np.int64(forward[forward_index])
            if reverse_index < reverse_starts[pair]:
                reverse_link = np.int64(reverse[reverse_index])
            positions = min(forward_link >> 8, reverse_link >> 8)
            in_forward, in_reverse = forward_link >> 8 == positions, reverse_link >> 8 == positions
            weight = (forward_link & 255) * in_forward + (reverse_link & 255) * in_reverse
            output[end] = positions << 8 | weight // 2
            flags[end] = _FORWARD * in_forward + _REVERSE * in_reverse
            forward_index += in_forward
            reverse_index += in_reverse
            end += 1

        # Phase 0 intersects, 1 grows until convergence, 2 and 3 add forward and reverse links.
        phase = 0
        while phase < (1 if method <= _UNION else 2 if method == _GROW_DIAG else 4):
            has_grown = False
            for index in range(start, end):
                source, target = output[index] >> 20, output[index] >> 8 & 4095
                unlinked_count = (last_linked[0, source] != pair) + (last_linked[1, target] != pair)
                if phase == 0:
                    is_accepted = method == _UNION or flags[index] == _FORWARD | _REVERSE
                elif phase == 1:
                    is_accepted = unlinked_count > 0 and _has_accepted_neighbor(
                        output, flags, start, end, index
                    )
                    has_grown |= is_accepted
                else:
                    is_accepted = flags[index] & (phase - 1) != 0 and unlinked_count > (
                        method == _GROW_DIAG_FINAL_AND
                    )
                if is_accepted:
                    flags[index] |= _ACCEPTED
                    last_linked[0, source] = last_linked[1, target] = pair
            phase += not has_grown

        accepted_end = start
        for index in range(start, end):
            output[accepted_end] = output[index]
            accepted_end += flags[index] & _ACCEPTED != 0
        starts[pair] = accepted_end

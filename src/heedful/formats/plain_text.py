"""Plain text as a document: a line is a segment, unless it was wrapped in mid-sentence."""

import re
from collections.abc import Iterator

from heedful.formats.inline_runs import Token, build_run, has_letters
from heedful.formats.spliced_text import Segment, TextDocument

_MIN_WRAPPED_LENGTH = 40  # before a line that starts in lower case
_WRAPPED_LENGTHS = range(60, 101)  # before any other line that starts with a letter
_SENTENCE_END = re.compile(r"""[.!?:;。！？]["'”’»)]*\Z""")
_LIST_MARKER = re.compile(r"\s*(?:(?:[-*+•]|\d{1,3}[.)]|[a-z]\))\s+)?")
_COLUMN = re.compile(r"\S+(?:(?: |(?<=[.!?:])  )\S+)*")


class PlainTextDocument(TextDocument):
    def find_segments(self) -> Iterator[Segment]:
        for tokens in self._iter_token_groups():
            if has_letters(tokens):
                run = build_run(self.text, tokens)
                yield Segment(run.start, run.end, run.content, run.render_draft)

    def _iter_token_groups(self) -> Iterator[list[Token]]:
        """Indentation, list markers and the gaps between columns stay outside the groups."""
        tokens: list[Token] = []
        previous_line = ""
        for offset, line in self.iter_lines():
            marker = _LIST_MARKER.findall(line[:100])[0]
            continues = not marker.strip() and _is_wrapped(previous_line, line.lstrip())
            for column in _COLUMN.finditer(line, len(marker)):
                start = offset + column.start()
                if continues and tokens:
                    tokens.append(Token("space", tokens[-1].end, start))
                else:
                    yield tokens
                    tokens = []
                tokens.append(Token("text", start, offset + column.end(), column[0]))
                continues = False
            previous_line = line.rstrip()
        yield tokens


def _is_wrapped(line: str, next_line: str) -> bool:
    if len(line) < _MIN_WRAPPED_LENGTH or _SENTENCE_END.search(line[-4:]):
        return False
    return next_line[:1].islower() or (next_line[:1].isalpha() and len(line) in _WRAPPED_LENGTHS)

"""SRT and WebVTT. A sentence over several lines or cues is one unit, divided back over them."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

from heedful.formats.encoded_text import Edit
from heedful.formats.inline_runs import InlineRun, Role, Token, build_run, has_letters, pair_tokens
from heedful.formats.line_layout import divide_content
from heedful.formats.spliced_text import LINE_ENDING, RangeCopier, Segment, TextDocument
from heedful.text.content import Content, InlineCode

_MAX_CUES_PER_UNIT = 6  # bounds the drift in captions without punctuation
_MAX_PAUSE_SECONDS = 2.0
_MAX_MID_SENTENCE_PAUSE_SECONDS = 10.0  # after a comma, or before a word in lower case
_MIN_PUNCTUATED_FRACTION = 0.2
_TIMESTAMP = r"(?:(\d{1,6}):)?(\d{1,2}):(\d{1,2})(?:[,.:](\d{1,6}))?"
_TIMING = re.compile(rf"\s*{_TIMESTAMP}\s*-->\s*{_TIMESTAMP}(?:\s|\Z)")
# Positioning codes, a voice and a dialogue dash stay at the start of their line.
_LINE_PREFIX = re.compile(r"(?:\s|\{\\[^{}]*\}|<v[ .][^<>]*>|[-–—](?!\d)|>>|&gt;&gt;)*+")
_NEW_SPEAKER = re.compile(r"[-–—\[(♪♫]|[A-Z][A-Z .]{1,30}:")
_SENTENCE_END = re.compile(r"""(?<!\b[DM]r)(?<!\bMrs)(?<!\bMs)[.!?…。！？؟।♪♫\])）]["'”’»」]*\Z""")
_SRT_MARKUP_START = re.compile(r"<(?= */? *[A-Za-z])|\{(?=\\|[A-Za-z]:)|\\(?=[Nnh])|--(?=>)")
_WORD_JOINER = "\u2060"


@dataclass(slots=True, eq=False)
class _Cue:
    start_seconds: float
    end_seconds: float
    lines: list[tuple[int, str]] = field(default_factory=list)


@dataclass(slots=True)
class _Line:
    """A line of a cue without its prefix. `text` has no tags."""

    cue: _Cue
    prefix: str
    tokens: list[Token]
    text: str


@dataclass(slots=True)
class _Part:
    """Consecutive lines of one cue. `separator` is the file's text since the previous part."""

    separator: str
    line_lengths: list[int]


class _SubtitleDocument(TextDocument):
    tag_pattern: re.Pattern[str]  # group 1 is the slash of an end tag, and group 2 the name

    def read_cues(self) -> list[_Cue]:
        raise NotImplementedError

    def decode_text(self, markup: str) -> str:
        raise NotImplementedError

    def escape_text(self, text: str) -> str:
        raise NotImplementedError

    def parse_timing(self, offset: int, line: str) -> _Cue:
        if not (match := _TIMING.match(line)):
            self.raise_error(offset, f"expected a cue timing, START --> END, not {line[:60]!r}")
        start_seconds, end_seconds = (
            int(hours) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction}")
            for hours, minutes, seconds, fraction in (match.groups("0")[:4], match.groups("0")[4:])
        )
        return _Cue(start_seconds, end_seconds)

    def find_segments(self) -> Iterator[Segment]:
        lines = [self._read_line(cue, *line) for cue in self.read_cues() for line in cue.lines]
        sentence_count = sum(bool(_SENTENCE_END.search(line.text[-8:])) for line in lines)
        is_punctuated = sentence_count >= _MIN_PUNCTUATED_FRACTION * len(lines)
        groups: list[list[_Line]] = []
        for line in lines:
            if groups and _continues_group(groups[-1], line, is_punctuated):
                groups[-1].append(line)
            else:
                groups.append([line])
        return (self._create_segment(group) for group in groups if has_letters(group[0].tokens))

    def _read_line(self, cue: _Cue, offset: int, line: str) -> _Line:
        prefix = next(_LINE_PREFIX.finditer(line))[0]
        line = line.rstrip().removesuffix("</v>").rstrip()
        tokens, position = [], len(prefix)
        for match in (*self.tag_pattern.finditer(line, position), None):
            start = match.start() if match else len(line)
            if position < start:
                value = self.decode_text(line[position:start])
                tokens.append(Token("text", offset + position, offset + start, value))
            if match:
                role: Role = "close" if match[1] else "open" if match[2] else "anchor"
                position = match.end()
                name = (match[2] or "x").lower()
                tokens.append(Token(role, offset + start, offset + position, name))
        text = "".join(token.value for token in tokens if token.role == "text")
        return _Line(cue, prefix.strip(), tokens, text.strip())

    def _create_segment(self, lines: Sequence[_Line]) -> Segment:
        tokens, parts = list(lines[0].tokens), [_Part("", [len(lines[0].text)])]
        newline = "\n"
        for previous, line in pairwise(lines):
            start, end = previous.tokens[-1].end, line.tokens[0].start
            newline = LINE_ENDING.findall(self.text, start, end)[0]
            if previous.cue is not line.cue or line.prefix:
                parts.append(_Part(self.text[start:end], []))
            parts[-1].line_lengths.append(len(line.text))
            merged_count = self._count_continued_tags(previous.tokens, line.tokens)
            del tokens[len(tokens) - merged_count :]
            tokens += [Token("space", start, end), *line.tokens[merged_count:]]
        run = build_run(self.text, pair_tokens(tokens))
        return Segment(
            run.start, run.end, run.content, partial(self._render_parts, run, parts, newline)
        )

    def _count_continued_tags(self, previous: Sequence[Token], following: Sequence[Token]) -> int:
        """Return 1 if the lines end and start with the same element, as in `</i>` and `<i>`."""
        closing, opening = previous[-1], following[0]
        if (closing.role, opening.role) != ("close", "open") or closing.value != opening.value:
            return 0
        tags = (token for token in reversed(previous[:-1]) if token.role != "text")
        partner = next((token for token in tags if token.value == closing.value), closing)
        return self.text[partner.start : partner.end] == self.text[opening.start : opening.end]

    def _render_parts(
        self,
        run: InlineRun,
        parts: Sequence[_Part],
        newline: str,
        target: Content,
        copy: RangeCopier,
    ) -> str:
        """Close open tags at the end of each cue, and open them again in the next."""

        def render_item(item: str | InlineCode) -> str:
            if isinstance(item, str):
                return self.escape_text(item)
            return copy(run.codes[item].start, run.codes[item].end)

        part_lengths = [sum(part.line_lengths) for part in parts]
        contents = divide_content(run.normalize_draft(target), part_lengths, is_subtitle=True)
        pieces: list[str] = []
        open_codes: list[InlineCode] = []
        markup = ""
        for index, part in enumerate(parts):
            # With fewer words than cues, the last word stays on screen in the remaining cues.
            if index < len(contents):
                markup = "".join(map(render_item, open_codes))
                lines = divide_content(contents[index], part.line_lengths, is_subtitle=True)
                markup += newline.join("".join(map(render_item, line)) for line in lines)
                for item in contents[index]:
                    if not isinstance(item, str) and item.role == "open":
                        open_codes.append(item)
                    elif not isinstance(item, str) and item.role == "close":
                        open_codes.pop()
                for code in reversed(open_codes):
                    markup += render_item(InlineCode("close", code.index))
            pieces += [part.separator, markup]
        return "".join(pieces)


def _continues_group(group: Sequence[_Line], line: _Line, is_punctuated: bool) -> bool:
    previous = group[-1]
    if not (has_letters(previous.tokens) and has_letters(line.tokens)):
        return False
    is_same_voice = line.prefix == group[0].prefix and line.prefix.startswith(("<", "{"))
    if (line.prefix and not is_same_voice) or _NEW_SPEAKER.match(line.text):
        return False
    starts_lower = line.text.lstrip(".… ")[:1].islower()
    is_trailing_off = starts_lower and previous.text.endswith(("...", "…"))
    if _SENTENCE_END.search(previous.text[-8:]) and not is_trailing_off:
        return False
    if previous.cue is line.cue:
        return True
    pause_seconds = line.cue.start_seconds - previous.cue.end_seconds
    is_sequential = line.cue.start_seconds > previous.cue.start_seconds
    if not is_sequential or len({member.cue for member in group}) >= _MAX_CUES_PER_UNIT:
        return False
    if starts_lower or previous.text.endswith((",", "、", "，")):
        return pause_seconds <= _MAX_MID_SENTENCE_PAUSE_SECONDS
    return is_punctuated and pause_seconds <= _MAX_PAUSE_SECONDS


class SrtDocument(_SubtitleDocument):
    tag_pattern = re.compile(r"<(/)?(b|i|u|s|font)(?:\s[^<>]*)?>|\{\\[^{}]*\}", re.IGNORECASE)

    def read_cues(self) -> list[_Cue]:
        """Accept missing cue numbers and missing or extra blank lines, as players do."""
        cues: list[_Cue] = []
        lines = [*self.iter_lines(), (len(self.text), "")]
        follows_blank = True
        for (offset, line), (next_offset, next_line) in pairwise(lines):
            is_number = line.strip().isdecimal()
            if _TIMING.match(line):
                cues.append(self.parse_timing(offset, line))
            elif is_number and (follows_blank or "-->" in next_line):
                self.parse_timing(next_offset, next_line)
            elif line.strip() and not cues:
                self.parse_timing(offset, line)
            elif line.strip():
                cues[-1].lines.append((offset, line))
            follows_blank = not line.strip()
        return cues

    def decode_text(self, markup: str) -> str:
        return markup

    def escape_text(self, text: str) -> str:
        """SRT has no escapes, so an invisible character interrupts what would be markup."""
        return _SRT_MARKUP_START.sub(rf"\g<0>{_WORD_JOINER}", text)


class WebVttDocument(_SubtitleDocument):
    tag_pattern = re.compile(r"<(/)?([A-Za-z]++)[^<>]*+>|<[\d:.]+>")

    def read_cues(self) -> list[_Cue]:
        if not re.match(r"WEBVTT(?:\s|\Z)", self.text):
            self.raise_error(0, "a WebVTT file starts with the line WEBVTT")
        blocks: list[list[tuple[int, str]]] = [[]]
        for offset, line in self.iter_lines():
            has_timing = any("-->" in text for _, text in blocks[-1][:2])
            if not line or (
                "-->" in line and (has_timing or len(blocks[-1]) > 1 or not blocks[1:2])
            ):
                blocks.append([])
            if line.strip():
                blocks[-1].append((offset, line))
        for offset, line in blocks[0]:
            if self.target_language and (match := re.match(r"Language: *(\S+)", line)):
                start, end = match.span(1)
                self.language_edits.append(Edit(offset + start, offset + end, self.target_language))
        cues = []
        for block in filter(None, blocks[1:]):
            timing_index = int(len(block) > 1 and "-->" not in block[0][1])
            is_metadata = re.match(r"(?:NOTE|STYLE|REGION)(?:\s|\Z)", block[0][1])
            if not is_metadata or _TIMING.match(block[timing_index][1]):
                cues.append(self.parse_timing(*block[timing_index]))
                cues[-1].lines = block[timing_index + 1 :]
        return cues

    def decode_text(self, markup: str) -> str:
        return html.unescape(markup)

    def escape_text(self, text: str) -> str:
        return html.escape(text, quote=False)

"""English rules over questions: negation, and rewriting with an option as a statement."""

import re

_WH_PHRASE = re.compile(
    r"\b(?:how (?:many|much)|who|whom|whose|what|which|where|when|why|how)\b", re.IGNORECASE
)
_DO_SUPPORT = re.compile(r"((?:\S+ ){0,3}?)(?:did|does|do) (.+)")
_INVERTED_AUXILIARY = re.compile(r"(is|are|was|were|has|have|had|can|could|will|would|should) (.+)")
_NEGATION = re.compile(
    r"(?!.*\b(why|because)\b).*(\bnot\b|n['’]t\b|\bnever\b|\bexcept\b)", re.IGNORECASE
)


def is_negated(question: str) -> bool:
    """Return whether `question` asks for the option that the passage does not support."""
    return bool(_NEGATION.match(question))


def create_statement(question: str, option: str) -> str:
    """Substitute `option` for the wh-phrase of `question`."""
    question, option = question.rstrip("?. "), option.rstrip(". ")
    wh_match = _WH_PHRASE.search(question)
    if not wh_match:
        return f"{question} {option}."
    wh_phrase = wh_match[0].lower()
    prefix, suffix = question[: wh_match.start()], question[wh_match.end() :].strip()
    needs_conjunction = wh_phrase == "why" and not option.lower().startswith("because")
    complement = f"because {option}" if needs_conjunction else option
    if match := _DO_SUPPORT.fullmatch(suffix):
        return f"{prefix}{match[2]} {complement} {match[1]}".strip() + "."
    if (match := _INVERTED_AUXILIARY.fullmatch(suffix)) and wh_phrase != "who":
        return f"{prefix}{match[2]} {match[1]} {complement}."
    return f"{prefix}{option} {suffix}".strip() + "."

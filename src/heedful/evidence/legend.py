"""Definitions of the terms and marks that appear in cards."""

from collections.abc import Iterator, Sequence

from heedful.evidence.scales import has_negative_weights, has_windows, is_self_attention
lazy from heedful.evidence.card import Card
lazy from heedful.evidence.maps import AttentionMap

_DEFINITIONS = {
    # Names of maps
    "attention": (
        "How much weight the model gave each input while producing an output. `heedful explain`"
        " tests whether the output depends on those inputs."
    ),
    "before writing": (
        "The weights with which the decoder read the source before it chose a word. The attention"
        " view also uses the chosen word, so it is the better word alignment."
    ),
    "links": "The probability that a source word and a target word translate each other.",
    "forward": "For each target word, the probability that each source word generated it.",
    "reverse": "For each source word, the probability that each target word generated it.",
    "alpha": "The attention weights: what the model read to predict this part of the name.",
    "kappa": "The copy weights: which token the model takes if it copies.",
    "cache": "The earlier words that the model consulted to predict a word.",
    "question": "The weight of each word of the question in the score.",
    "candidate": "The weight of each word of the best candidate in the score.",
    "sentences": "The weight of each sentence of the passage for an option.",
    "snippets": "The weight of each pair of adjacent sentences, split between the two.",
    "reads": "The memory locations that the model read at each time step.",
    "writes": "The memory locations that the model wrote at each time step.",
    "path": "The nodes of the memory tree that the model visited at each time step.",
    # Names of values
    "score": "The model's confidence in its output. Higher is better.",
    "probability": "The probability that the model gave this output, from 0 to 1.",
    "lambda": "The probability of copying a token from the input instead of generating one.",
    "copied": "The probability that this token was copied from the input.",
    "surprisal": (
        "How unexpected a word was, in bits: each bit halves its probability. A card's total is the"
        " sum over its words. Lower is more predictable."
    ),
    # Labels outside the text
    "</s>": "The end of the text. Weight on it belongs to no particular word.",
    "NULL": "No word. Weight on it means that a word has no counterpart.",
}

# A translator's first map, when its card also has the decoder's own weights.
_LEARNED_ALIGNMENT = (
    "A learned word alignment: which source words each output word translates. It need not show"
    " what the network used; `heedful explain` tests that."
)


def _iter_entries(name: str, attention: AttentionMap) -> Iterator[tuple[str, str]]:
    inputs, outputs = attention.inputs, attention.outputs
    final_labels = (label for axis in (inputs, outputs) for label in axis.labels[-1:])
    special_labels = (label for label in final_labels if label in ("</s>", "NULL"))
    for term in (name, *attention.values, *special_labels):
        if term in _DEFINITIONS:
            yield term, _DEFINITIONS[term]
    if has_negative_weights(attention):
        color = "blue" if inputs.kind == "image" else "red"
        yield color, "A negative weight: this input counts against the output."
    if attention.links:
        yield "dot", "A link: a pair of an input and an output that the model selected."
    if inputs.unknown:
        yield "underline", "A token outside the model's vocabulary. It can only be copied."
    match inputs.kind:
        case "code" if None in inputs.spans:
            yield "italics", "Context: the comment, the class, and the names of similar functions."
        case "sentences":
            yield "hop", "One pass over the sentences. Its column has each sentence's weight."
        case "image" if has_windows(attention):
            yield "rectangle", "The region that the model saw. The line joins the earlier ones."
        case "text" | "items" | "cells" if not is_self_attention(attention):
            yield "matrix", "A column for each input and a row for each output."


def _merge_card_legends(cards: Sequence[Card]) -> dict[str, str]:
    """Return the cards' own definitions. Conflicting ones each name the first card that has it."""
    labels_by_term: dict[str, dict[str, str]] = {}
    for number, card in enumerate(cards, 1):
        for term, definition in card.legend.items():
            label = card.label or f"card {number}"
            labels_by_term.setdefault(term, {}).setdefault(definition, label)
    return {
        term: " ".join(
            f"As in “{label}”: {definition}" if len(labels) > 1 else definition
            for definition, label in labels.items()
        )
        for term, labels in labels_by_term.items()
    }


def build_legend(cards: Sequence[Card]) -> dict[str, str]:
    """Return the definition of each term and mark that `cards` use."""
    legend: dict[str, str] = {}
    for card in cards:
        for name, attention in card.maps.items():
            legend.update(_iter_entries(name, attention))
        if card.note.startswith("score") or card.candidates:
            legend["score"] = _DEFINITIONS["score"]
    if "before writing" in legend:
        legend["attention"] = _LEARNED_ALIGNMENT
    return legend | _merge_card_legends(cards)

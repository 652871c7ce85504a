"""A small grammar of English and French, with agreement, reordering and negation."""

from random import Random
from typing import NamedTuple

# English singular and plural; French singular; whether it is feminine.
_ANIMATE_NOUNS = [
    ("cat", "cats", "chat", False),
    ("dog", "dogs", "chien", False),
    ("fox", "foxes", "renard", False),
    ("rabbit", "rabbits", "lapin", False),
    ("boy", "boys", "garçon", False),
    ("girl", "girls", "fille", True),
    ("cow", "cows", "vache", True),
    ("goat", "goats", "chèvre", True),
    ("queen", "queens", "reine", True),
    ("turtle", "turtles", "tortue", True),
]
_INANIMATE_NOUNS = [
    ("book", "books", "livre", False),
    ("ball", "balls", "ballon", False),
    ("bag", "bags", "sac", False),
    ("basket", "baskets", "panier", False),
    ("garden", "gardens", "jardin", False),
    ("house", "houses", "maison", True),
    ("car", "cars", "voiture", True),
    ("flower", "flowers", "fleur", True),
    ("table", "tables", "table", True),
    ("door", "doors", "porte", True),
    ("box", "boxes", "boîte", True),
]
# English; French masculine and feminine.
_PRENOMINAL_ADJECTIVES = [
    ("small", "petit", "petite"),
    ("big", "grand", "grande"),
    ("pretty", "joli", "jolie"),
]
_POSTNOMINAL_ADJECTIVES = [
    ("black", "noir", "noire"), ("white", "blanc", "blanche"), ("green", "vert", "verte"),
    ("red", "rouge", "rouge"), ("blue", "bleu", "bleue"), ("yellow", "jaune", "jaune"),
    ("heavy", "lourd", "lourde"), ("strange", "bizarre", "bizarre"),
]  # fmt: skip
# English plural and singular; French singular.
_VERBS = [
    ("watch", "watches", "regarde"), ("find", "finds", "trouve"), ("draw", "draws", "dessine"),
    ("push", "pushes", "pousse"), ("hide", "hides", "cache"), ("touch", "touches", "touche"),
    ("prefer", "prefers", "préfère"), ("wash", "washes", "lave"),
]  # fmt: skip
_ADVERBS = [("often", "souvent"), ("always", "toujours"), ("rarely", "rarement")]
_PREPOSITIONS = [("behind", "derrière"), ("under", "sous"), ("in", "dans"), ("on", "sur")]


class _NounPhrase(NamedTuple):
    english: list[str]
    french: list[str]
    is_plural: bool


def _generate_noun_phrase(
    rng: Random, nouns: list[tuple[str, str, str, bool]], is_definite: bool
) -> _NounPhrase:
    singular, plural, french_noun, is_feminine = rng.choice(nouns)
    is_plural = rng.random() < 0.35
    english, french = [plural if is_plural else singular], [french_noun + "s" * is_plural]
    for adjectives, probability in ((_POSTNOMINAL_ADJECTIVES, 0.55), (_PRENOMINAL_ADJECTIVES, 0.3)):
        if rng.random() < probability:
            adjective, *french_forms = rng.choice(adjectives)
            english.insert(0, adjective)
            index = len(french) if adjectives is _POSTNOMINAL_ADJECTIVES else 0
            french.insert(index, french_forms[is_feminine] + "s" * is_plural)
    if is_plural:
        article, french_article = "the", "les"
    elif is_definite:
        article, french_article = "the", ("le", "la")[is_feminine]
    else:
        article, french_article = "a", ("un", "une")[is_feminine]
    return _NounPhrase([article, *english], [french_article, *french], is_plural)


def _generate_pair(rng: Random) -> tuple[str, str]:
    subject = _generate_noun_phrase(rng, _ANIMATE_NOUNS, rng.random() < 0.7)
    base_form, third_person_form, french_verb = rng.choice(_VERBS)
    english = [base_form if subject.is_plural else third_person_form]
    french = [french_verb + "nt" * subject.is_plural]
    modifier_draw = rng.random()
    is_negated = modifier_draw < 0.25
    if is_negated:
        english = ["do" if subject.is_plural else "does", "not", base_form]
        french = ["ne", *french, "pas"]
    elif modifier_draw < 0.55:
        adverb, french_adverb = rng.choice(_ADVERBS)
        english, french = [adverb, *english], [*french, french_adverb]
    direct_object = _generate_noun_phrase(
        rng, _INANIMATE_NOUNS + _ANIMATE_NOUNS, is_negated or rng.random() < 0.5
    )
    english = subject.english + english + direct_object.english
    french = subject.french + french + direct_object.french
    if rng.random() < 0.4:
        preposition, french_preposition = rng.choice(_PREPOSITIONS)
        location = _generate_noun_phrase(rng, _INANIMATE_NOUNS, True)
        english += [preposition, *location.english]
        french += [french_preposition, *location.french]
    return " ".join(english).capitalize() + ".", " ".join(french).capitalize() + "."


def generate_sentence_pairs(count: int, seed: int = 0) -> tuple[list[str], list[str]]:
    """Return `count` distinct English sentences, and their French translations."""
    rng, translations = Random(seed), dict[str, str]()
    while len(translations) < count:
        translations.update([_generate_pair(rng)])
    return list(translations), list(translations.values())

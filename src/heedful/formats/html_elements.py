"""What HTML's elements and attributes mean for translation, after the WHATWG standard."""

from collections.abc import Mapping


def _split_names(names: str) -> frozenset[str]:
    return frozenset(names.split())


VOID_ELEMENTS = _split_names(
    "area base basefont br col embed frame hr img input keygen link meta param source track wbr"
)
# Their start tags close an open <p>.
PARAGRAPH_CLOSERS = _split_names(
    "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption"
    " figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr li listing main menu nav ol p plaintext"
    " pre search section summary table ul xmp"
)
# These bound a segment. Any other element is inline, as in a browser.
BLOCK_ELEMENTS = PARAGRAPH_CLOSERS | _split_names(
    "area audio base body button canvas caption col colgroup datalist frame frameset head html"
    " iframe label legend link map marquee meta noembed noframes noscript object optgroup option"
    " select tbody td template tfoot th thead title tr video"
)
VERBATIM_ELEMENTS = _split_names(
    "code iframe kbd listing math noembed noframes plaintext pre rp rt samp script style svg"
    " textarea tt var xmp"
)
# Inline objects that stand for no word.
ANCHOR_ELEMENTS = _split_names("input param rp rt script source style svg textarea track")
FORMATTING_ELEMENTS = _split_names(
    "abbr acronym b bdi bdo big cite del dfn em font i ins mark nobr q ruby s small span strike"
    " strong sub sup time u"
)
# Start tag -> (the open elements that it closes, the ancestors at which the search stops).
IMPLIED_END_TAGS = {
    name: (_split_names(closed_names), _split_names(scope_names))
    for names, closed_names, scope_names in (
        ("li", "li", "ul ol menu table"),
        ("dt dd", "dt dd", "dl table"),
        ("td th", "td th caption", "tr table"),
        ("tr", "tr td th caption", "table"),
        ("thead tbody tfoot", "thead tbody tfoot tr td th caption colgroup", "table"),
        ("option", "option", "select datalist"),
        ("optgroup", "optgroup option", "select"),
        ("rt rp", "rt rp", "ruby"),
        ("body", "head", "html"),
        ("a", "a", "td th object"),
    )
    for name in names.split()
}
PARAGRAPH_END_TAG = (_split_names("p"), _split_names("button caption object td template th"))

_TEXT_ATTRIBUTES = _split_names(
    "alt title placeholder aria-label aria-description aria-placeholder aria-roledescription"
)
_ELEMENT_TEXT_ATTRIBUTES = {
    "optgroup": "label",
    "option": "label",
    "table": "summary",
    "th": "abbr",
    "track": "label",
}
_TEXT_METADATA = _split_names(
    "description keywords og:title og:description og:image:alt twitter:title twitter:description"
)


def is_text_attribute(element_name: str, name: str, attributes: Mapping[str, str]) -> bool:
    """Return whether the attribute `name` holds text for the reader. `attributes` is lower case."""
    if element_name == "meta":
        metadata_name = attributes.get("name") or attributes.get("property")
        return name == "content" and metadata_name in _TEXT_METADATA
    if element_name == "input" and name == "value":
        # The value of a named submit button is also form data.
        input_type = attributes.get("type")
        return input_type in ("button", "reset") or (
            input_type == "submit" and "name" not in attributes
        )
    if element_name in ("link", "style"):  # their title names a set of style sheets
        return False
    return name in _TEXT_ATTRIBUTES or name == _ELEMENT_TEXT_ATTRIBUTES.get(element_name)

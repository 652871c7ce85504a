"""HTML and XHTML, whole pages or fragments, on the standard library's HTML5 tokenizer."""

import re

import webencodings

from heedful.formats import xml_tree
from heedful.formats.html_reader import HtmlReader
from heedful.formats.spliced_text import Segment, TextDocument

_COMMENT_OR_CHARSET = re.compile(
    rb"""<!--.*?(?:-->|\Z)|<meta\s[^<>]*?charset\s*=\s*["']?\s*([\w.:-]+)""",
    re.IGNORECASE | re.DOTALL,
)
_PAGE_START = re.compile(r"<(?:!doctype|html|head|body)[\s>]", re.IGNORECASE)


class HtmlDocument(TextDocument):
    def find_declared_encoding(self, header: bytes) -> str:
        """Resolve a `<meta>` label as browsers do: `iso-8859-1` means Windows-1252."""
        labels = (match[1].decode() for match in _COMMENT_OR_CHARSET.finditer(header) if match[1])
        label = next(labels, "")
        encoding = webencodings.lookup(label)
        return xml_tree.find_declared_encoding(header) or (
            encoding.codec_info.name if encoding else label
        )

    def find_segments(self) -> list[Segment]:
        # A browser guesses the encoding of a page that declares none, so an ASCII page stays ASCII.
        is_undeclared_ascii = (
            not self.byte_order_mark
            and self.text.isascii()
            and _PAGE_START.search(self.text)
            and not self.find_declared_encoding(self.text.encode())
        )
        reader = HtmlReader(self, "ascii" if is_undeclared_ascii else self.encoding)
        reader.read_markup(self.text, 0)
        reader.close_elements(1)
        reader.end_run()
        return reader.segments

"""The translation of a small gettext catalogue."""

from pathlib import Path

from heedful import api
from heedful.text.files import read_lines, write_lines

_TEMPLATE = r'''msgid ""
msgstr ""
"Project-Id-Version: heedful demo\n"
"PO-Revision-Date: 2027-01-01 00:00+0000\n"
"Last-Translator: heedful\n"
"Language-Team: none\n"
"Language: fr\n"
"MIME-Version: 1.0\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Content-Transfer-Encoding: 8bit\n"
"Plural-Forms: nplurals=2; plural=(n > 1);\n"

#. In the training data, so the translation memory has it.
msgid "{training_sentence}"
msgstr ""

#, python-format
msgid "The cat finds the red ball in the %(room)s."
msgstr ""

#. A menu item with an accelerator.
msgid "The girl &washes the big car."
msgstr ""

#, python-brace-format
msgid "The dog hides a bag behind the {{location}}."
msgid_plural "The dogs hide a bag behind the {{location}}."
msgstr[0] ""
msgstr[1] ""'''


def translate_catalogue(directory: Path) -> list[str]:
    """Write and translate a catalogue beside the model in `directory`. Return lines to print."""
    input_path, output_path = directory / "untranslated.po", directory / "fr.po"
    training_sentence = read_lines(directory / "train.en")[0]
    write_lines(input_path, _TEMPLATE.format(training_sentence=training_sentence).splitlines())
    summary = api.load(directory / "model").translate_file(input_path, output_path)
    lines = read_lines(output_path)
    command = f"heedful run {directory / 'model'} {input_path} -o {output_path}"
    return ["", command, *lines[lines.index("") :], "", str(summary)]

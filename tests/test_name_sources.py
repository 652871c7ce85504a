"""Reading source code for `name`: functions, subtokens, and what is skipped."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful.errors import HeedfulError
from heedful.tasks.name import subtokens
from heedful.tasks.name.data import read_functions
from heedful.tasks.name.features import TokenizedFunction
from heedful.tasks.name.functions import (
    SYNTAX_ERROR,
    ClassHierarchy,
    extract_first_function,
    extract_functions,
)

SOURCES = {
    "java": """
class Box<T extends Lid> extends Base implements Sized {
    Box() { open(); }
    /** Says isEmpty. */
    public boolean isEmpty() { /* note */ return items.isEmpty(); }
    @Override public int size() { return 1; }
    int weigh() { return 2; }
    abstract void fill();
    void broken() { return +; }
}
interface Sized { int weigh(); }
interface Lid { boolean isEmpty(); }""",
    "python": """
class Box(Base, Sized):
    def __init__(self): self.open()
    @cached
    def is_empty(self):
        '''Says is_empty. note'''
        return items.is_empty()  # note
    def size(self): return super().size()
    def weigh(self): return 2
class Sized:
    def weigh(self): raise NotImplementedError""",
    "javascript": """
class Box extends Sized {
    constructor() { open(); }
    // Says isEmpty.
    isEmpty = () => { /* note */ return items.isEmpty(); }
    size() { return super.size(); }
    weigh() { return 2; }
}
class Sized { weigh() {} }""",
    "typescript": """
class Box extends Base implements Sized {
    constructor() { open(); }
    // Says isEmpty.
    isEmpty(): boolean { /* note */ return items.isEmpty(); }
    override size() { return 1; }
    weigh(): number { return 2; }
}
interface Sized { weigh(): number; }""",
}


def extract_names(text, language):
    """Return the names of the functions, and the lines of those with a syntax error."""
    functions, skipped = extract_functions(text, language, "module", ClassHierarchy())
    error_lines = [line for line, reason in skipped if reason == SYNTAX_ERROR]
    return [function.name for function in functions], error_lines


def write_tree(root, contents):
    for relative_path, content in contents.items():
        (root / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (root / relative_path).write_bytes(content)


@pytest.mark.parametrize("language", SOURCES)
def test_functions_are_extracted_with_their_names_masked(language):
    hierarchy = ClassHierarchy()
    functions, _ = extract_functions(SOURCES[language], language, "box", hierarchy)
    assert list(map(hierarchy.is_override, functions)) == [False, True, True]
    function, tokenized = functions[0], TokenizedFunction.from_function(functions[0])
    assert (tokenized.name_subtokens, function.scope, function.line) == (("is", "empty"), "Box", 5)
    assert SOURCES[language].split("\n")[4][function.column - 1 :].startswith(function.name)
    assert not {"is", "empty", "note"} & set(tokenized.words)
    assert "return items . SELF ( )" in " ".join(tokenized.body)


@pytest.mark.parametrize(
    "statement",
    [
        "type Pair[T = int] = tuple[T, T]",
        "class Stack[T: (int, str) = int, *Ts = *tuple[int]](Base): pass",
        "lazy import os",
    ],
)
def test_current_python_syntax_does_not_change_the_functions(statement):
    def extract_fields(text):
        hierarchy = ClassHierarchy()
        functions, skipped = extract_functions(text, "python", "box", hierarchy)
        fields = "line", "column", "name", "scope", "comment", "declares_override"
        rows = [[getattr(function, field) for field in fields] for function in functions]
        words = [TokenizedFunction.from_function(function)[1:] for function in functions]
        return rows, words, skipped, hierarchy.parents["Box"]

    text = SOURCES["python"] + "\nasync def größe():\n    # é\n    return '\\d'\n"
    assert extract_fields(text + statement) == extract_fields(text)


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("python", "def last[T = str](xs: list[T]) -> T:\n    return xs[-1]", ["last"]),
        ("python", "    def call[**P = ...](self):\n        return self.f()", ["call"]),
        ("javascript", 'let A = () => <a href="?x&y=2">R&D & co</a>, b = () => 1 & 2;', ["A", "b"]),
        ("tsx", 'function A(p: B & C) { return <a href="?x&y=2">R&D</a>; }', ["A"]),
    ],
)  # fmt: skip
def test_valid_code_is_not_a_syntax_error(language, text, expected):
    assert extract_names(text, language) == (expected, [])


@pytest.mark.parametrize(
    ("language", "template", "invalid_lines"),
    [
        (
            "python",
            "def before(): return 1\n{}\ndef after(): return 3\n",
            ["def broken(x:", "def broken(x) return 2", "def broken(): return (2"],
        ),
        (
            "java",
            "class A {{ A() {{ go(); }} int before() {{ go(); }}\n{}\nint after() {{ go(); }} }}",
            ["int broken(int x { go(); }", "int broken() { return (2; }", "int broken() { if ("],
        ),
        *(
            (
                language,
                "function before() {{ return 1; }}\n{}\nfunction after() {{ return 3; }}",
                [
                    "function broken(x { return 2; }",
                    "function broken() { return <a>; }",
                    "const broken = (x) => { return [2; }",
                    "class B { broken(x) { return (2; } }",
                ],
            )
            for language in ("javascript", "typescript")
        ),
    ],
)  # fmt: skip
def test_every_function_near_a_syntax_error_is_read_or_counted(language, template, invalid_lines):
    for invalid_line in invalid_lines:
        names, error_lines = extract_names(template.format(invalid_line), language)
        lines = [["before", "broken", "after"].index(name) + 1 for name in names] + error_lines
        assert sorted(lines) == [1, 2, 3], invalid_line


def test_an_invalid_first_function_is_an_error():
    with pytest.raises(HeedfulError, match="line 1 of the text has a syntax error"):
        extract_first_function("def first(): return +\ndef second(): return 1", "python")


@given(st.sampled_from(list(SOURCES)), st.integers(0, 400), st.integers(0, 9), st.text(max_size=4))
def test_locations_are_exact_in_mutated_code(language, start, deleted_count, inserted):
    text = SOURCES[language][:start] + inserted + SOURCES[language][start + deleted_count :]
    for function in extract_functions(text, language, "box", ClassHierarchy())[0]:
        assert text.split("\n")[function.line - 1][function.column - 1 :].startswith(function.name)
        assert len(function.code) == len(function.text)


def test_names_are_split_and_joined():
    for name in ("parseHTTPHeader2", "parse_http_header2", "__ParseHttp_HEADER_2"):
        assert subtokens.split_token(name) == ("parse", "http", "header", "2")
    assert subtokens.split_token("größeÄndern") == ("größe", "ändern")
    for language, current_name, expected in (
        ("python", "_x", "_to_utf8"),
        ("java", "X", "toUtf8"),
        ("tsx", "X", "ToUtf8"),
        ("javascript", "#x", "#toUtf8"),
    ):
        assert subtokens.join_subtokens(["to", "utf", "8"], language, current_name) == expected


def test_ignored_files_match_git(tmp_path):
    paths = "top.py a/top.py a/x_pb.py a/keep_pb.py a/b/y.py a/b/c/y.py a/build/z.py a/dist/z.py"
    contents = {
        ".gitignore": "\ufeffbuild/\r\ndist\\\r\n*_pb.py\r\n!\r\n[z-a]\r\n/top.py\r\n".encode(),
        "a/.gitignore": b"!keep_pb.py\nb/*.py\n",
    }
    write_tree(tmp_path, contents | dict.fromkeys(paths.split(), b"def f(): return 1"))
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    command = ["git", "ls-files", "--others", "--exclude-standard", "*.py"]
    for root in (tmp_path, tmp_path / "a"):
        expected = subprocess.check_output(command, cwd=root, text=True).split()
        actual = {function.path for function in read_functions([root])[0]}
        assert actual == {str(root / path) for path in expected}


def test_skipped_items_are_counted_by_reason(tmp_path, caplog):
    valid = b"def f(): return 1\n"
    contents = {
        ".gitignore": b"*_pb.py",
        "huge.py": valid * 100_000,
        "min.js": b"function f(){return 1}" * 1000,
        "latin1.py": b"def f(): return '\xe9'",
        "stubs.py": b"def __len__(): return 1\ndef a(): pass\ndef b(): ...\ndef c(x:",
    }
    paths = "ok.py a_pb.py b_pb.py main.go .cache/x.py node_modules/x.py"
    write_tree(tmp_path, contents | dict.fromkeys(paths.split(), valid))
    (tmp_path / "link").symlink_to(".cache")
    (tmp_path / "dangling.py").symlink_to("missing.py")
    assert len(read_functions([tmp_path])[0]) == 1
    for message in (
        "2 files (in .gitignore", "1 file (over 1 MB", "minified", "not UTF-8",
        "2 files (not a supported language", "1 file (not a regular file",
        "1 directory (hidden", "1 directory (installed packages", "1 directory (a symbolic link",
        "2 functions (no body", "1 function (a name that", "1 function (a syntax error",
    ):  # fmt: skip
        assert message in caplog.text

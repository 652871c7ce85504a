"""The supported programming languages, each with a tree-sitter query.

A query captures each `@function` with its `@name` and any `@body`; each `@class` with its `@name`
and `@body`; each `@comment`; and as `@override`, the name of a method that overrides by position.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Grammar:
    package: str  # the Python package of the tree-sitter grammar
    extensions: tuple[str, ...]
    query: str
    reserved_names: str  # a pattern for the names that the language dictates
    # A pattern whose only matched group is the name in a function header. It is used only to count
    # the functions that a syntax error hides from the query.
    header_pattern: str
    entry_point: str = "language"
    uses_snake_case: bool = False
    has_jsx: bool = False


_JAVA_QUERY = """
(method_declaration name: (_) @name body: (_)? @body) @function
(class_declaration name: (_) @name body: (_) @body) @class
(interface_declaration name: (_) @name body: (_) @body) @class
(enum_declaration name: (_) @name body: (_) @body) @class
(record_declaration name: (_) @name body: (_) @body) @class
(object_creation_expression (class_body (method_declaration name: (_) @override)))
(enum_constant (class_body (method_declaration name: (_) @override)))
[(line_comment) (block_comment)] @comment
"""
_PYTHON_QUERY = """
(decorated_definition definition: (function_definition name: (_) @name body: (_) @body)) @function
(function_definition name: (_) @name body: (_) @body) @function
(class_definition name: (_) @name body: (_) @body) @class
(expression_statement . (string) @comment .)
(comment) @comment
"""
_LAMBDA = "[(arrow_function body: (_) @body) (function_expression body: (_) @body)]"
_ECMASCRIPT_QUERY = f"""
(function_declaration name: (_) @name body: (_) @body) @function
(generator_function_declaration name: (_) @name body: (_) @body) @function
(method_definition name: (_) @name body: (_) @body) @function
(variable_declarator name: (identifier) @name value: {_LAMBDA}) @function
(pair key: (property_identifier) @name value: {_LAMBDA}) @function
(assignment_expression left: (member_expression property: (_) @name) right: {_LAMBDA}) @function
(class_declaration name: (_) @name body: (_) @body) @class
(comment) @comment
"""
_JAVASCRIPT_QUERY = f"""{_ECMASCRIPT_QUERY}
(field_definition property: (_) @name value: {_LAMBDA}) @function
"""
_TYPESCRIPT_QUERY = f"""{_ECMASCRIPT_QUERY}
(public_field_definition name: (_) @name value: {_LAMBDA}) @function
(method_signature name: (_) @name) @function
(abstract_method_signature name: (_) @name) @function
(abstract_class_declaration name: (_) @name body: (_) @body) @class
(interface_declaration name: (_) @name body: (_) @body) @class
"""

_JAVA_RESERVED = "toString|equals|hashCode|clone|finalize|compareTo|main|readObject|writeObject"
_ECMASCRIPT_RESERVED = "constructor|toString|toJSON|valueOf|exports"

_KEYWORD = r"(?:if|else|for|while|switch|catch|with|try|synchronized|return|throw|new|function)\b"
_NAME = rf"(?!{_KEYWORD})([\w$#]++)"
_PARAMETERS = r"\((?:[^()]|\([^()]{0,200}\)){0,500}\)"
_JAVA_HEADER = (
    rf"(?:(?<![\w$])(?!{_KEYWORD}|(?:assert|yield|case)\b)[\w$]++|(?<=\w)>{{1,3}}|\[\])"
    rf"[ \t]++{_NAME}\s*+\("
)
_PYTHON_HEADER = r"\bdef[ \t]++(\w+)"
_ECMASCRIPT_HEADER = (
    rf"\bfunction\b[\s*]*+{_NAME}"
    rf"|(?<![\w$#]){_NAME}\s*+[=:]\s*+(?:async\s*+)?"
    rf"(?:function\b[\s*]*+[\w$]*+|(?:{_PARAMETERS}(?::[^=;]{{0,200}})?|[\w$]++)\s*+=>)"
    rf"|(?<![\w$#.]){_NAME}(?:{_PARAMETERS}(?::[^{{;]{{0,200}})?|\([\w\s,]{{1,200}})\s*+\{{"
)

_TYPESCRIPT = Grammar(
    "tree_sitter_typescript", (".ts", ".mts", ".cts"), _TYPESCRIPT_QUERY, _ECMASCRIPT_RESERVED,
    _ECMASCRIPT_HEADER, entry_point="language_typescript",
)  # fmt: skip
GRAMMARS = {
    "java": Grammar("tree_sitter_java", (".java",), _JAVA_QUERY, _JAVA_RESERVED, _JAVA_HEADER),
    "python": Grammar(
        "tree_sitter_python", (".py",), _PYTHON_QUERY, r"__\w+__", _PYTHON_HEADER,
        uses_snake_case=True,
    ),
    "javascript": Grammar(
        "tree_sitter_javascript", (".js", ".mjs", ".cjs", ".jsx"), _JAVASCRIPT_QUERY,
        _ECMASCRIPT_RESERVED, _ECMASCRIPT_HEADER, has_jsx=True,
    ),
    "typescript": _TYPESCRIPT,
    "tsx": replace(_TYPESCRIPT, extensions=(".tsx",), entry_point="language_tsx", has_jsx=True),
}  # fmt: skip
LANGUAGES_BY_EXTENSION = {
    extension: language for language in GRAMMARS for extension in GRAMMARS[language].extensions
}

"""The REST API of the OPUS-CAT engine, which its Trados and memoQ plug-ins speak."""

import re
from collections.abc import Iterable

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, Field
from starlette.types import ASGIApp, Receive, Scope, Send

from heedful.server.origins import reject_embedded_request
from heedful.server.replies import create_json_response, encode_json
from heedful.server.translation.parameters import (
    LanguageCode,
    Text,
    describe_query,
    read_query_fields,
    validate_fields,
)
from heedful.server.translation.service import TranslationService
from heedful.tasks.translate.serving import Direction, JobOutput, TranslationJob
from heedful.text.tokens import Sentence

_PREFIX = "/MtRestService"
_SPACE_MARK = "\u2581"
_NAME_ALIASES = {"sourcecode": "srclangcode", "targetcode": "trglangcode"}  # of CheckModelStatus


class PairParameters(BaseModel):
    """The names are in lower case, as they match in any case."""

    srclangcode: LanguageCode = Field(description="The source language.")
    trglangcode: LanguageCode = Field(description="The target language.")


class TranslateParameters(PairParameters):
    input: Text = Field("", description="The text.")


class _PathCaseMiddleware:
    """Replaces a path that differs from one of `paths` only in case."""

    def __init__(self, app: ASGIApp, paths: Iterable[str]) -> None:
        self.app, self.paths = app, {path.lower(): path for path in paths}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if path := self.paths.get(scope.get("path", "").lower()):
            scope = {**scope, "path": path}
        await self.app(scope, receive, send)


def _split_tokens(text: str, words: Sentence) -> tuple[list[str], list[int]]:
    """Return tokens that concatenate to `text`, and the index of the token of each of `words`.

    As in SentencePiece, a space is a mark at the start of the next token, and the first token has
    an extra one. What `words` lacks, such as a tag, becomes a token without links.
    """
    tokens: list[str] = []
    indices, cursor = [], 0
    for start, end in words.spans:
        word = words.text[start:end]
        if (offset := text.find(word, cursor)) < 0:  # a tag or an accelerator splits the word
            indices.append(len(tokens))
            continue
        gap = text[cursor:offset]
        tokens += re.findall(r"\s*\S+", gap.rstrip())
        indices.append(len(tokens))
        tokens.append(gap[len(gap.rstrip()) :] + word)
        cursor = offset + len(word)
    tokens += re.findall(r"\s*\S+|\s+", text[cursor:])
    tokens[:1] = [f" {token}" for token in tokens[:1]]
    return (
        [token.replace(" ", _SPACE_MARK) for token in tokens],
        [min(index, len(tokens) - 1) for index in indices],
    )


def _group_links(links: Iterable[tuple[int, int]]) -> dict[int, list[int]]:
    groups: dict[int, list[int]] = {}
    for index, linked_index in sorted(links):
        groups.setdefault(index, []).append(linked_index)
    return groups


def _render_translation(text: str, output: JobOutput) -> bytes:
    result = output.translations[0]
    source_tokens, source_indices = _split_tokens(text, result.source)
    target_tokens, target_indices = _split_tokens(result.output, result.target)
    links = {(source_indices[source], target_indices[target]) for source, target in result.links}
    if not links and source_tokens and target_tokens:
        links = {(0, 0)}  # the plug-ins place a tag by the nearest link, and fail without any
    return encode_json(
        {
            "translation": result.output,
            "Translation": result.output,
            "SegmentedSourceSentence": source_tokens,
            "SegmentedTranslation": target_tokens,
            "SegmentedAlignmentSourceToTarget": _group_links(links),
            "SegmentedAlignmentTargetToSource": _group_links(link[::-1] for link in links),
            "AlignmentString": " ".join(f"{source}-{target}" for source, target in sorted(links)),
            "RawTranslation": " ".join(target_tokens),
            "Segmentation": 1,  # SentencePiece
        }
    )


def _read_parameters[ModelT: BaseModel](model: type[ModelT], request: Request) -> ModelT:
    fields = {name.lower(): value for name, value in read_query_fields(request).items()}
    return validate_fields(model, {_NAME_ALIASES.get(name, name): fields[name] for name in fields})


def add_routes(app: FastAPI, service: TranslationService) -> None:
    paths = []

    def register_path(action: str) -> str:
        paths.append(f"{_PREFIX}/{action}")
        return paths[-1]

    def select_direction(request: Request) -> Direction:
        pair = _read_parameters(PairParameters, request)
        return service.select_direction(pair.srclangcode, pair.trglangcode)

    @app.get(register_path("TranslateJson"), openapi_extra=describe_query(TranslateParameters))
    async def translate_with_links(request: Request) -> Response:
        """OPUS-CAT: translate a text, with its tokens and their links."""
        reject_embedded_request(request)
        text = _read_parameters(TranslateParameters, request).input
        job = TranslationJob(select_direction(request), [text], needs_evidence=True)
        reply = await service.submit_job(job, lambda output: _render_translation(text, output))
        return create_json_response(reply)

    @app.get(register_path("ListSupportedLanguagePairs"))
    async def list_language_pairs() -> list[str]:
        """OPUS-CAT: list the language pairs, without regions: the plug-ins split at the hyphen."""
        names = (
            "-".join(re.split("[-_]", name)[0] for name in (direction.source, direction.target))
            for direction in service.translators.directions
        )
        return list(dict.fromkeys(names))

    @app.get(register_path("GetLanguagePairModelTags"))
    async def list_model_tags() -> list[str]:
        """OPUS-CAT: an empty list, as a language pair has one model."""
        return []

    @app.get(register_path("CheckModelStatus"), openapi_extra=describe_query(PairParameters))
    async def get_model_status(request: Request) -> str:
        """OPUS-CAT: a sentence that says whether a model translates the pair."""
        pair = _read_parameters(PairParameters, request)
        direction = service.translators.find_direction(pair.srclangcode, pair.trglangcode)
        verb = "is" if direction else "is not"
        return f"A model for {pair.srclangcode}-{pair.trglangcode} {verb} available."

    @app.post(register_path("PreOrderBatch"), openapi_extra=describe_query(PairParameters))
    async def accept_preorder(request: Request) -> str:
        """OPUS-CAT: acknowledge upcoming segments. They are translated when they are requested."""
        select_direction(request)
        return "preorder received"

    app.add_middleware(_PathCaseMiddleware, paths)

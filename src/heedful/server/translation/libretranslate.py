"""LibreTranslate's API, which Weblate and many other clients speak."""

from dataclasses import asdict
from typing import Annotated, Literal
from urllib.parse import quote

from babel import Locale, UnknownLocaleError
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, Field, WithJsonSchema
from starlette.exceptions import HTTPException

from heedful.formats.language_tags import to_language_tag
from heedful.server import limits
from heedful.server.inputs import estimate_text_cost
from heedful.server.replies import create_json_response, encode_json
from heedful.server.translation.confirmed import WriteAccess
from heedful.server.translation.files import DownloadStore, NamedFile, translate_files
from heedful.server.translation.parameters import (
    LanguageCode,
    Text,
    TextList,
    describe_body,
    read_fields,
    validate_fields,
)
from heedful.server.translation.service import TranslationService, validate_total_length
from heedful.tasks.translate.serving import Direction, JobOutput, TranslationJob

_BODY_TYPES = "application/json", "application/x-www-form-urlencoded"
_FILE_COST = 100  # in the scheduler's units: a document runs alone, as a long request
_FRAGMENT_COST = 0.1  # of parsing one HTML text

type _Columns = dict[str, list[object]]  # for each key of a reply, a value for each text


class PairParameters(BaseModel):
    source: LanguageCode = Field(description="A code from /languages.")
    target: LanguageCode = Field(description="A code from /languages.")


class TranslateParameters(PairParameters):
    q: Text | TextList = Field(description="The text, or a list of texts.")
    source: LanguageCode = Field(description="A code from /languages, or auto.")
    format: Literal["text", "html", ""] = Field("text", description="text or html.")
    alternatives: int = Field(
        0, ge=0, le=limits.MAX_ALTERNATIVES, description="The number of other translations of text."
    )


class DetectParameters(BaseModel):
    q: Text


class FileParameters(PairParameters):
    file: Annotated[tuple[str, bytes], WithJsonSchema({"type": "string", "format": "binary"})]


class SuggestParameters(PairParameters):
    q: str = Field(max_length=limits.MAX_CONFIRMED_LENGTH, description="The source segment.")
    s: str = Field(max_length=limits.MAX_CONFIRMED_LENGTH, description="Its translation.")
    api_key: Text = Field("", description="The server's --api-key.")


def get_language_name(code: str) -> str:
    try:
        return Locale.parse(to_language_tag(code) or "", sep="-").get_display_name("en") or code
    except ValueError, UnknownLocaleError:
        return code


def _format_detection(language: str, fraction: float) -> dict[str, object]:
    return {"confidence": round(100 * fraction, 1), "language": language}


def _detect_direction(
    service: TranslationService, text: str, target: str
) -> tuple[Direction, dict[str, object]]:
    """Choose among the source languages that a model translates into `target`."""
    for language, fraction in service.translators.detect_languages(text).items():
        direction = service.translators.find_direction(language, target)
        if direction and direction.source == language:
            return direction, _format_detection(language, fraction)
    return service.select_direction("auto", target), {}


async def _translate_texts(
    service: TranslationService, direction: Direction, texts: list[str], alternative_count: int
) -> _Columns:
    def collect_columns(output: JobOutput) -> _Columns:
        results = output.translations
        columns: _Columns = {
            "translatedText": [result.output for result in results],
            "origin": [result.origin for result in results],
        }
        if alternative_count:
            columns["alternatives"] = [
                [other.output for other in result.alternatives] for result in results
            ]
        if any(result.warning for result in results):
            columns["warning"] = [result.warning for result in results]
        return columns

    job = TranslationJob(direction, texts, alternative_count + 1)
    return await service.submit_job(job, collect_columns)


async def _translate_html(
    service: TranslationService, direction: Direction, texts: list[str]
) -> _Columns:
    validate_total_length(texts)
    # The byte-order mark overrides a charset that the markup declares.
    files = [NamedFile("q.html", text.encode("utf-8-sig")) for text in texts]
    contents, _ = await service.scheduler.submit_input(
        TranslationJob(direction),
        estimate_text_cost(texts) + _FRAGMENT_COST * len(texts),
        lambda output: translate_files(files, direction, output.pipeline),
    )
    return {"translatedText": [content.decode("utf-8-sig") for content in contents]}


def add_routes(app: FastAPI, service: TranslationService, write_access: WriteAccess) -> None:
    _add_text_routes(app, service)
    _add_file_routes(app, service)

    @app.post("/suggest", openapi_extra=describe_body(SuggestParameters, *_BODY_TYPES))
    async def confirm_segment(request: Request) -> dict[str, bool]:
        """Save a confirmed translation in the memory. The server needs --write-memory."""
        parameters = validate_fields(SuggestParameters, await read_fields(request))
        memory = write_access.authorize_request(request, parameters.api_key)
        direction = service.select_direction(parameters.source, parameters.target)
        await memory.confirm_segment(direction, parameters.q, parameters.s)
        return {"success": True}


def _add_text_routes(app: FastAPI, service: TranslationService) -> None:
    @app.post("/translate", openapi_extra=describe_body(TranslateParameters, *_BODY_TYPES))
    async def translate_text(request: Request) -> Response:
        """LibreTranslate: translate a text or a list. `translatedText` has the shape of `q`."""
        parameters = validate_fields(TranslateParameters, await read_fields(request))
        texts = [parameters.q] if isinstance(parameters.q, str) else parameters.q
        detection: dict[str, object] = {}
        if parameters.source == "auto":
            direction, detection = _detect_direction(service, " ".join(texts), parameters.target)
        else:
            direction = service.select_direction(parameters.source, parameters.target)
        if parameters.format == "html":
            columns = await _translate_html(service, direction, texts)
        else:
            columns = await _translate_texts(service, direction, texts, parameters.alternatives)
        if parameters.alternatives:
            columns.setdefault("alternatives", [[]] * len(texts))
        if detection:
            columns["detectedLanguage"] = [detection] * len(texts)
        is_list = isinstance(parameters.q, list)
        reply = columns if is_list else {key: values[0] for key, values in columns.items()}
        return create_json_response(encode_json(reply))

    @app.post("/detect", openapi_extra=describe_body(DetectParameters, *_BODY_TYPES))
    async def detect_language(request: Request) -> list[dict[str, object]]:
        """LibreTranslate: rank the models' languages by the percentage of words that they know."""
        text = validate_fields(DetectParameters, await read_fields(request)).q
        fractions = service.translators.detect_languages(text)
        return [_format_detection(*entry) for entry in fractions.items()]

    targets_by_code: dict[str, list[str]] = {}
    for direction in service.translators.directions:
        source, target = (
            to_language_tag(name) or name for name in (direction.source, direction.target)
        )
        targets_by_code.setdefault(source, []).append(target)
        targets_by_code.setdefault(target, [])

    @app.post("/languages", include_in_schema=False)
    @app.get("/languages")
    async def list_languages() -> list[dict[str, object]]:
        """LibreTranslate: list each language with the languages that it is translated into."""
        return [
            {"code": code, "name": get_language_name(code), "targets": targets}
            for code, targets in targets_by_code.items()
        ]


def _add_file_routes(app: FastAPI, service: TranslationService) -> None:
    downloads = DownloadStore()

    @app.post("/translate_file", openapi_extra=describe_body(FileParameters, "multipart/form-data"))
    async def translate_file(request: Request) -> dict[str, object]:
        """LibreTranslate: translate a document. `translatedFileUrl` expires in ten minutes."""
        parameters = validate_fields(FileParameters, await read_fields(request))
        if parameters.source == "auto" and not service.translators.find_direction(
            None, parameters.target
        ):
            raise HTTPException(400, "the language of a file is not detected; give its source")
        source = None if parameters.source == "auto" else parameters.source
        direction = service.select_direction(source, parameters.target)
        file = NamedFile.from_upload(*parameters.file)
        (content,), summary = await service.scheduler.submit_input(
            TranslationJob(direction),
            _FILE_COST,
            lambda output: translate_files([file], direction, output.pipeline),
        )
        extension = ".po" if file.extension == ".pot" else file.extension
        name = f"{file.name[: -len(file.extension)]}.{direction.target}{extension}"
        token = downloads.add_file(NamedFile(name, content))
        path = f"download_file/{token}/{quote(name, safe='')}"
        prefix = request.headers.get("x-forwarded-prefix", "").strip("/")
        return {
            "translatedFileUrl": f"{request.base_url}{prefix}{'/' * bool(prefix)}{path}",
            "path": path,
            "segments": asdict(summary),
        }

    @app.get("/download_file/{token}/{name}", include_in_schema=False)
    async def download_file(token: str) -> Response:
        """The headers keep a browser from running a translated page in this server's origin."""
        file = downloads.get_file(token)
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
            "Content-Security-Policy": "sandbox",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return Response(file.content, headers=headers, media_type="application/octet-stream")

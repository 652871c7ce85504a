"""All the routes of a server of translators."""

from fastapi import FastAPI, Request
from pydantic import BaseModel

from heedful.formats.registry import DOCUMENT_EXTENSIONS
from heedful.server.inputs import InputSchema
from heedful.server.routes import RenderReply, Row, add_page_route, add_run_routes
from heedful.server.translation import apertium, libretranslate, opus_cat
from heedful.server.translation.confirmed import ConfirmedMemory, WriteAccess
from heedful.server.translation.parameters import LanguageCode, read_query_fields, validate_fields
from heedful.server.translation.service import TranslationService
from heedful.tasks.translate.serving import TranslationJob, TranslatorSet
from heedful.text.files import StrPath


class _LanguagePair(BaseModel):
    source: LanguageCode = ""
    target: LanguageCode = ""


def add_translation_routes(
    app: FastAPI,
    translators: TranslatorSet,
    schema: InputSchema,
    memory_path: StrPath | None,
    api_key: str | None,
    has_host_names: bool,
) -> None:
    memory = ConfirmedMemory(memory_path, translators) if memory_path else None
    service = TranslationService(translators)

    async def submit_row(request: Request, row: Row, render: RenderReply) -> bytes:
        pair = validate_fields(_LanguagePair, read_query_fields(request))
        direction = service.select_direction(pair.source, pair.target)
        job = TranslationJob(direction, [str(row[0])], needs_evidence=True)
        return await service.submit_job(job, lambda output: render(output.translations[0]))

    libretranslate.add_routes(app, service, WriteAccess(memory, api_key, has_host_names))
    apertium.add_routes(app, service)
    opus_cat.add_routes(app, service)
    add_run_routes(app, schema, submit_row)
    add_page_route(
        app,
        "translator.html",
        title="Translate",
        directions=translators.directions,
        get_language_name=libretranslate.get_language_name,
        extensions=DOCUMENT_EXTENSIONS,
        can_write=memory is not None,
        needs_key=bool(api_key),
    )

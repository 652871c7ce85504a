"""The ASGI application: middleware, error handlers and routers."""

from collections.abc import Collection, Sequence
from os import PathLike

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from heedful.api.registry import open_task_model
from heedful.errors import UsageError, format_option
from heedful.evidence.templates import render_template
from heedful.server import limits
from heedful.server.errors import STATUS_DESCRIPTIONS, Error, add_error_handlers
from heedful.server.inputs import InputSchema
from heedful.server.lifecycle import RequestLifecycleMiddleware
from heedful.server.origins import OriginValidationMiddleware
from heedful.server.routes import add_model_routes
from heedful.tasks.translate.serving import TranslationTask, TranslatorSet
from heedful.text.files import StrPath
from heedful.version import __version__
lazy from heedful.server.translation.routes import add_translation_routes

_service_router = APIRouter()


class Health(BaseModel):
    status: str


@_service_router.get("/health")
async def get_health() -> Health:
    """Report that the model is loaded and the server responds. It does not wait for the model."""
    return Health(status="ok")


@_service_router.get("/docs", include_in_schema=False)
async def get_documentation(request: Request) -> HTMLResponse:
    api = request.app.openapi()
    return HTMLResponse(render_template("docs.html", "heedful.server", title="API", api=api))


def create_app(
    folder: StrPath | Sequence[StrPath],
    names: Collection[str] = (),
    *,
    device: str | None = None,
    write_memory: StrPath | None = None,
    api_key: str | None = None,
    **options: object,
) -> FastAPI:
    """Create the application for the model directory `folder`, or for a list of translators.

    It accepts the host names `names`, `localhost` and IP addresses. A translator saves confirmed
    segments in the TMX file `write_memory`, for clients that send `api_key`. `options` are the
    keywords of the task that `heedful serve` takes, such as `source` and `target`.
    """
    paths = [folder] if isinstance(folder, str | PathLike) else folder
    tasks, directories = zip(*map(open_task_model, paths), strict=True)
    task = tasks[0]
    for path, other_task in zip(paths, tasks, strict=True):
        if not isinstance(other_task, TranslationTask) and (len(paths) > 1 or write_memory):
            feature = (
                format_option("write_memory") if write_memory else "a server of several models"
            )
            raise UsageError(
                f"{path} is a {other_task.name} model, and {feature} needs translators"
            )
    schema = InputSchema(task.input_fields, task.max_field_lengths)
    app = FastAPI(
        title=f"heedful {task.name}",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,  # behind a proxy, a redirect would name the internal address
        responses={
            status_code: {"model": Error, "description": description}
            for status_code, description in STATUS_DESCRIPTIONS.items()
        },
    )
    max_bytes_by_route = {}
    if isinstance(task, TranslationTask):
        translators = TranslatorSet(task, directories, device, options)
        add_translation_routes(app, translators, schema, write_memory, api_key, bool(names))
        max_bytes_by_route["translate_file"] = limits.MAX_FILE_BODY_BYTES
    else:
        add_model_routes(app, task, directories[0], device, options, schema)
    app.add_middleware(RequestLifecycleMiddleware, schema.max_body_bytes, max_bytes_by_route)
    app.add_middleware(OriginValidationMiddleware, names)  # added last, so it runs first
    add_error_handlers(app, f"Send a JSON object with {', '.join(task.input_fields)}")
    app.include_router(_service_router)
    return app

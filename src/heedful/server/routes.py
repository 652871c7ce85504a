"""The routes of any model: its JSON API and its page."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Annotated

from fastapi import FastAPI, Query, Request
from fastapi.responses import HTMLResponse, Response

from heedful.evidence import Result
from heedful.evidence.templates import render_template
from heedful.serialization.model_directory import ModelDirectory
from heedful.server import replies
from heedful.server.inputs import InputSchema
from heedful.server.scheduler import Scheduler
from heedful.tasks.interface import BatchFunction, Task

type Row = Sequence[str | bytes | list[str]]
type RenderReply = Callable[[Result], bytes]
type SubmitRow = Callable[[Request, Row, RenderReply], Awaitable[bytes]]


def add_run_routes(app: FastAPI, schema: InputSchema, submit_row: SubmitRow) -> None:
    body_type = schema.body_type

    @app.post("/run", response_model=replies.Output)
    async def run_model(
        request: Request,
        body: body_type,  # type: ignore[valid-type]
        attention: Annotated[
            bool, Query(description="If false, the reply has only the output and its score.")
        ] = True,
    ) -> Response:
        """Run the model on one input."""
        render = replies.render_full_result if attention else replies.render_summary
        reply = await submit_row(request, schema.extract_row(body), render)
        return replies.create_json_response(reply)

    @app.post("/card", include_in_schema=False)
    async def create_card(request: Request, body: body_type) -> Response:  # type: ignore[valid-type]
        reply = await submit_row(request, schema.extract_row(body), replies.render_report)
        return replies.create_json_response(reply)


def add_page_route(app: FastAPI, template_name: str, **context: object) -> None:
    @app.get("/", include_in_schema=False)
    async def get_page() -> HTMLResponse:
        """A page of another site cannot frame it, and so cannot make the user click in it."""
        page = render_template(template_name, "heedful.server", **context)
        return HTMLResponse(page, headers={"Content-Security-Policy": "frame-ancestors 'self'"})


def add_model_routes(
    app: FastAPI,
    task: Task,
    directory: ModelDirectory,
    device: str | None,
    keywords: Mapping[str, object],
    schema: InputSchema,
) -> None:
    def load_model() -> BatchFunction:
        predict_batch = task.create_batch_function(directory, device, keywords)

        def predict_with_evidence(rows: Sequence[Sequence[object]]) -> Sequence[Result]:
            results = predict_batch(rows)
            task.prepare_evidence(results)  # every reply has a score, which may depend on it
            return results

        return predict_with_evidence

    scheduler = Scheduler(load_model)

    async def submit_row(request: Request, row: Row, render: RenderReply) -> bytes:
        return await scheduler.submit_input(row, schema.estimate_cost(row), render)

    add_run_routes(app, schema, submit_row)
    controls = {
        name: "text" if field_type is str else "image" if field_type is bytes else "list"
        for name, field_type in schema.field_types.items()
    }
    add_page_route(app, "index.html", title=task.name, controls=controls)

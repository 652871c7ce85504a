"""Error responses. Every failure has the body `{"error": message}`."""

from collections.abc import Mapping, Sequence

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from pydantic_core import ErrorDetails
from starlette.exceptions import HTTPException

from heedful.errors import HeedfulError

STATUS_DESCRIPTIONS = {
    400: "The request is not valid HTTP or UTF-8, or a translation parameter is invalid.",
    403: "The request comes from a page of another site, or it may not write.",
    404: "There is no such path, or the download has expired.",
    405: "The path does not support this method.",
    408: "The upload stalled.",
    411: "The body has no Content-Length.",
    413: "The body is too large.",
    421: "The Host header is not a name of this server.",
    422: "The body does not match the schema, the model rejects the input, or it exceeds a limit.",
    500: "An internal error. The server's log has the details.",
    503: "The server is overloaded or stopping. Retry later.",
}
_MAX_MESSAGE_LENGTH = 1000  # a message may quote the request
_MAX_VALIDATION_ERRORS = 3


class Error(BaseModel):
    error: str = Field(description="The cause of the failure.")


def create_error_response(
    status_code: int, message: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    if status_code == 503:
        headers = {"Retry-After": "1"}
    return JSONResponse({"error": shorten_message(message)}, status_code, headers)


def format_validation_errors(details: Sequence[ErrorDetails]) -> str:
    return "; ".join(
        f"{'.'.join(map(str, detail['loc']))[:100]}: {detail['msg']}"
        for detail in details[:_MAX_VALIDATION_ERRORS]
    )


def shorten_message(message: str) -> str:
    return message[:_MAX_MESSAGE_LENGTH].encode(errors="replace").decode()  # lone surrogates


def add_error_handlers(app: FastAPI, usage_hint: str) -> None:
    """Convert exceptions to error responses. `usage_hint` follows a validation error."""

    @app.exception_handler(HTTPException)
    async def handle_http_error(request: Request, error: HTTPException) -> JSONResponse:
        return create_error_response(error.status_code, error.detail, error.headers)

    @app.exception_handler(HeedfulError)
    async def handle_input_error(request: Request, error: HeedfulError) -> JSONResponse:
        return create_error_response(422, str(error))

    @app.exception_handler(RequestValidationError)
    async def handle_schema_error(request: Request, error: RequestValidationError) -> JSONResponse:
        message = format_validation_errors(error.errors())
        return create_error_response(422, f"{message}. {usage_hint}")

    @app.exception_handler(Exception)
    async def handle_internal_error(request: Request, error: Exception) -> JSONResponse:
        return create_error_response(500, STATUS_DESCRIPTIONS[500])

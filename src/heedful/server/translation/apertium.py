"""Apertium APy's API, which OmegaT speaks without a plug-in."""

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from heedful.errors import HeedfulError
from heedful.server.errors import shorten_message
from heedful.server.origins import reject_embedded_request
from heedful.server.translation.parameters import (
    Text,
    describe_query,
    read_query_fields,
    validate_fields,
)
from heedful.server.translation.service import TranslationService
from heedful.tasks.translate.serving import TranslationJob


class ApertiumParameters(BaseModel):
    q: Text = Field(description="The text.")
    langpair: str = Field(pattern=r"^[^|]{1,35}\|[^|]{1,35}$", description="Such as en|de.")


def _create_response(data: object) -> JSONResponse:
    return JSONResponse({"responseData": data, "responseDetails": None, "responseStatus": 200})


def _create_error_response(status_code: int, message: str) -> JSONResponse:
    messages = dict.fromkeys(("responseDetails", "error"), shorten_message(message))
    return JSONResponse({"responseStatus": status_code} | messages, status_code)


def add_routes(app: FastAPI, service: TranslationService) -> None:
    @app.get("/translate", openapi_extra=describe_query(ApertiumParameters))
    async def translate_query(request: Request) -> JSONResponse:
        """Apertium: translate a text into `responseData.translatedText`."""
        try:
            reject_embedded_request(request)
            parameters = validate_fields(ApertiumParameters, read_query_fields(request))
            direction = service.select_direction(*parameters.langpair.split("|"))
            text = await service.submit_job(
                TranslationJob(direction, [parameters.q]),
                lambda output: output.translations[0].output,
            )
        except HTTPException as error:
            return _create_error_response(error.status_code, error.detail)
        except HeedfulError as error:
            return _create_error_response(422, str(error))
        return _create_response({"translatedText": text})

    @app.get("/listPairs")
    async def list_pairs() -> JSONResponse:
        """Apertium: list the language pairs."""
        return _create_response(
            [
                {
                    "sourceLanguage": direction.source.replace("-", "_"),
                    "targetLanguage": direction.target.replace("-", "_"),
                }
                for direction in service.translators.directions
            ]
        )

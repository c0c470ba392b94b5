"""What every page needs: its home, its query and its template."""

import shlex
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import jinja2
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse

from sim_assets.common.names import counted
from sim_assets.home.layout import Home
from sim_assets.qa.outline import value_in_words
from sim_assets.qa.schema import in_words
from sim_assets.review import links

Model = TypeVar("Model", bound=BaseModel)


def _moment(time: str) -> str:
    return datetime.fromisoformat(time).astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.globals["links"] = links
_TEMPLATES.filters.update(
    shell_word=shlex.quote,
    value_in_words=value_in_words,
    counted=counted,
    in_words=in_words,
    moment=_moment,
    number="{:,}".format,
    percent="{:.0%}".format,
)


def home_of(request: Request) -> Home:
    return request.app.state.home


def missing(message: str) -> HTTPException:
    return HTTPException(404, message)


def query_of(request: Request, model: type[Model]) -> Model:
    """A form's empty field counts as not given."""
    try:
        return model.model_validate({key: value for key, value in request.query_params.items() if value})
    except ValidationError as error:
        raise _refusal("address", error) from None


async def body_of(request: Request, model: type[Model]) -> Model:
    try:
        return model.model_validate_json(await request.body())
    except ValidationError as error:
        raise _refusal("request", error) from None


def _refusal(what: str, error: ValidationError) -> HTTPException:
    first = error.errors()[0]
    return HTTPException(400, f"This {what} cannot be used. {'.'.join(map(str, first['loc']))}: {first['msg']}.")


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    common = {"home": home_of(request).root, "beside_dagster": request.app.state.beside_dagster}
    page = _TEMPLATES.get_template(template).render(**common, **values)
    return HTMLResponse(page.encode(errors="backslashreplace"), status)  # a file's name need not be UTF-8

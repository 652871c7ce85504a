"""Jinja templates, with autoescaping."""

from functools import cache

lazy import jinja2


@cache
def _create_environment(package: str) -> jinja2.Environment:
    loaders = [jinja2.PackageLoader(name, "assets") for name in (package, "heedful.evidence")]
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )


def render_template(name: str, package: str = "heedful.evidence", /, **context: object) -> str:
    """Render `assets/name` of `package`. It may extend or include this package's templates."""
    return _create_environment(package).get_template(name).render(**context)

"""An HTTP server for a saved model: a JSON API and a page."""

from heedful.errors import require_extra

with require_extra("server"):
    from heedful.server.app import create_app
    from heedful.server.runner import serve

__all__ = ["create_app", "serve"]

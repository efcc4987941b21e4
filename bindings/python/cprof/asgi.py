"""ASGI middleware: a page and a span for each HTTP request."""

from ._cprof import mark

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, MutableMapping
    from typing import Any

    from ._types import Path, Time

    Scope = MutableMapping[str, Any]
    Message = MutableMapping[str, Any]
    Receive = Callable[[], Awaitable[Message]]
    Send = Callable[[Message], Awaitable[None]]


class Middleware:
    """Takes the same options as cprof.wsgi.Middleware; `name` gets the scope."""

    def __init__(
        self,
        app: "Callable[[Scope, Receive, Send], Awaitable[None]]",
        *,
        name: "Callable[[Scope], str] | None" = None,
        slower_than: "Time | None" = None,
        folder: "Path" = "slow-requests",
        keep: int = 100,
        **options: "Any",
    ) -> None:
        from ._requests import Requests

        self.app = app
        self._requests = Requests(name, slower_than, folder, keep, options)

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        def marking_response(message: "Message") -> "Awaitable[None]":
            if message.get("type") == "http.response.start" and isinstance(message.get("status"), int):
                mark("response", category="http", status=message["status"])
            return send(message)

        request = self._requests.begin(scope, scope["method"], scope["path"])
        try:
            await self.app(scope, receive, marking_response)
        except BaseException as error:
            request.end(error)
            raise
        request.end()

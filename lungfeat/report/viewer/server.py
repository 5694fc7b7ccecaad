"""The viewer's server, which only this machine can reach, and only with its token."""

import os
import secrets
import socket
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from flask import Flask
from werkzeug import Request, Response
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.utils import redirect

from lungfeat.errors import LungfeatError

LOOPBACK = "127.0.0.1"
REFUSAL = "This address has no valid token. Open the whole address that `lungfeat review` printed."


class Viewer:
    """A running viewer, as `lungfeat.review` returns it. It is a context manager.

    Attributes
    ----------
    url
        The address to open. It holds the token, so whoever has it can see the run from this machine.
    """

    def __init__(self, app: Flask, port: int, on_close: Callable[[], None]) -> None:
        self._root, self._on_close = f"/{secrets.token_urlsafe(24)}", on_close
        self._tickets: set[str] = set()
        site = DispatcherMiddleware(Request.application(self._without_token), {self._root: app})
        with _listen(port) as listener:
            self._server = make_server(
                LOOPBACK, port, site, threaded=True, request_handler=_Handler, fd=listener.fileno()
            )
        self._origin = f"http://{LOOPBACK}:{self._server.port}"
        self.url = f"{self._origin}{self._root}/"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True)
        self._thread.start()

    def open_browser(self) -> None:
        """Show the viewer in the default browser."""
        # Other users can read a browser's command line, so it gets a ticket that works once, not the token.
        self._tickets.add(ticket := f"/{secrets.token_urlsafe(24)}")
        threading.Thread(target=webbrowser.open, args=(self._origin + ticket,), daemon=True).start()

    def wait(self) -> None:
        """Serve until Ctrl-C, then close."""
        with self, suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                time.sleep(0.2)  # unlike joining the thread, this can be interrupted on Windows too

    def close(self) -> None:
        """Stop serving, and bring the run's report up to date."""
        self._server.shutdown()
        self._thread.join()
        self._on_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Viewer at {self.url}>"

    def _without_token(self, request: Request) -> Response:
        try:
            self._tickets.remove(request.path)
        except KeyError:
            return Response(REFUSAL, 403)
        return redirect(self.url)


class _Handler(WSGIRequestHandler):
    disable_nagle_algorithm = True  # or the end of a slice may wait 40 ms for an acknowledgement

    def log(self, *_: Any) -> None:
        """Every request's line holds the token, so none is logged."""


def _listen(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise LungfeatError(f"--port is {port}, but must be from 1 to 65535. Leave it out to get a free one.")
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise LungfeatError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. "
            "Name another with --port, or leave that out to get a free one."
        ) from None

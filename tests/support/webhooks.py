"""Something to call a webhook on."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def receiver():
    """On loopback. It answers with `statuses` in turn, then 204, and keeps each request in `posts`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            listener.posts.append((self.headers, self.rfile.read(int(self.headers["Content-Length"])), self.path))
            self.send_response(listener.statuses.pop(0) if listener.statuses else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.posts, listener.statuses, listener.url = [], [], f"http://localhost:{listener.server_port}/hook"
        threading.Thread(target=listener.serve_forever, args=(0.02,)).start()
        yield listener
        listener.shutdown()

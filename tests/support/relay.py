"""A network that can go out of reach: a TCP relay between two ports on loopback."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from select import select
from urllib.parse import urlsplit


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as upstream:
            peers = {self.request: upstream, upstream: self.request}
            while self.server.in_reach:
                for end in select(list(peers), [], [], 0.05)[0]:
                    if not (data := end.recv(65536)):
                        return
                    peers[end].sendall(data)


@contextmanager
def relay_to(url):
    """It has its own `url`, and drops every connection while `in_reach` is false."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as relay:
        relay.target, relay.in_reach = ("127.0.0.1", urlsplit(url).port), True
        relay.url = f"http://127.0.0.1:{relay.server_address[1]}"
        threading.Thread(target=relay.serve_forever, args=(0.05,)).start()
        try:
            yield relay
        finally:
            relay.in_reach = False
            relay.shutdown()

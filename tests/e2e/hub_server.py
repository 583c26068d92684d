"""The HTTP side of the stand-in Hub: routing, a log of requests, and injected faults."""

import http.server
import json
import re
import socket
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Reply(Exception):
    status: int = 200
    body: object = b""  # Anything but bytes is sent as JSON.
    headers: dict = field(default_factory=dict)


def refusal(status, message, code=None):
    return Reply(status, {"error": message}, {"X-Error-Code": code} if code else {})


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def chunks(self):
        while self.unread > 0:
            chunk = self.rfile.read(min(self.unread, 1 << 20))
            if not chunk:
                raise ConnectionError
            self.unread -= len(chunk)
            yield chunk

    def json(self):
        return json.loads(b"".join(self.chunks()) or "{}")

    def route(self):
        path = urlsplit(self.path).path
        for method, pattern, answer in self.server.routes:
            found = re.fullmatch(pattern, path)
            if found and method == self.command.replace("HEAD", "GET"):
                try:
                    return answer(self, *(unquote(group or "") for group in found.groups()))
                except Reply as reply:
                    return reply
        return refusal(404, "no such route")

    def serve(self):
        self.unread = int(self.headers.get("Content-Length", 0))
        self.query = dict(parse_qsl(urlsplit(self.path).query))
        hub = self.server.hub
        with hub.lock:
            hub.requests.append((self.command, self.server.url + self.path, dict(self.headers)))
            reply = hub.intercept(self)
        if reply is None:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        for _ in self.chunks():
            pass
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = serve


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 32

    def __init__(self, hub, routes, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub, self.routes = hub, routes
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

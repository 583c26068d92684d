"""A proxy on loopback that stands before a real server, and injects its faults."""

import contextlib
import http.client
import http.server
import threading
from typing import NamedTuple
from urllib.parse import urlsplit


class Request(NamedTuple):
    method: str
    path: str
    headers: http.client.HTTPMessage
    size: int


class Refusal(NamedTuple):
    status: int | None  # None hangs up.
    code: str = "SlowDown"
    retry_after: str | None = None


class Handler(http.server.BaseHTTPRequestHandler):
    def serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, urlsplit(self.path).path, self.headers, len(body))
        with self.server.lock:
            refusal = self.server.fault(request)
            (self.server.refused if refusal else self.server.passed).append(request)
        if not refusal:
            with contextlib.closing(http.client.HTTPConnection(self.server.behind)) as behind:
                behind.request(self.command, request.path, body, dict(self.headers))
                answer = behind.getresponse()
                self.answer(answer.status, answer.read())
        elif refusal.status:
            complaint = f"<Error><Code>{refusal.code}</Code></Error>".encode()
            self.answer(refusal.status, complaint, refusal.retry_after)

    do_GET = do_HEAD = do_PUT = serve

    def answer(self, status: int, body: bytes, retry_after: str | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Front(http.server.ThreadingHTTPServer):
    """`fault` gives a request's Refusal, or nothing to pass it on. It also serves as http_proxy."""

    request_queue_size = 64

    def __init__(self, url: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.behind, self.url = urlsplit(url).netloc, f"http://127.0.0.1:{self.server_port}"
        self.lock, self.fault = threading.Lock(), lambda _: None
        self.passed: list[Request] = []
        self.refused: list[Request] = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *details: object) -> None:
        self.shutdown()
        super().__exit__(*details)

    def written(self) -> list[str]:
        return [request.path for request in self.passed if request.method == "PUT"]

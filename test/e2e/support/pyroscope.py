"""A mock of Pyroscope's /ingest that is stricter than the real one, on a port of loopback."""

import gzip
import re
import ssl
import tempfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pprof

MOST_SAMPLES = 16_000
MOST_BYTES = 4 << 20
TYPES = ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]

# In a script: keep the profile, and then close without a word, or wait for the client to.
HANG_UP, STALL = -1, -2


@dataclass
class Push:
    application: str
    labels: dict[str, str]
    start: int
    end: int
    headers: dict[str, str]
    samples: list[pprof.Sample]


def _parse(path: str, headers: dict[str, str], body: bytes) -> Push:
    url = urlsplit(path)
    query = dict(parse_qsl(url.query, strict_parsing=True))
    assert url.path == "/ingest" and query.keys() == {"name", "from", "until", "format"}, path
    assert query["format"] == "pprof" and int(query["from"]) < int(query["until"]), path
    name = re.fullmatch(r"([\w.-]+)\{((?:\w+=[^{},=]+,?)+)\}", query["name"], re.ASCII)
    assert name, path
    pairs = [pair.split("=") for pair in name[2].split(",")]
    assert len(dict(pairs)) == len(pairs), path

    assert len(gzip.decompress(body)) <= MOST_BYTES, "too large"
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(body)
        samples = pprof.read(Path(file.name))
    assert len(samples) <= MOST_SAMPLES, "too many samples"
    for sample in samples:
        assert list(sample.values) == TYPES and min(sample.values.values()) >= 0, sample
    return Push(name[1], dict(pairs), int(query["from"]), int(query["until"]), headers, samples)


class Pyroscope:
    """`script` has the answers to the next requests; after it, each gets 200 and is kept."""

    def __init__(self, certificate: Path | None = None) -> None:
        self.script: list[int] = []
        self.indigestible: set[str] = set()  # applications, whose profiles always get 500
        self.pushes: list[Push] = []
        self.faults: list[str] = []
        self.certificate = certificate
        self.port = 0
        self._bind()
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"

    def _bind(self) -> None:
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status = mock._take(self.path, dict(self.headers), body)
                if status == STALL:
                    self.rfile.read()
                elif status != HANG_UP:
                    self.send_response_only(status)
                    self.end_headers()
                    self.wfile.write(b"so says the mock\n")

        # Bound and not listening, the port refuses connections and stays ours.
        self.server = HTTPServer(("127.0.0.1", self.port), Handler, bind_and_activate=False)
        self.server.server_bind()
        self.port = self.server.server_port
        self.is_running = False

    def _take(self, path: str, headers: dict[str, str], body: bytes) -> int:
        status = self.script.pop(0) if self.script else 200
        try:
            push = _parse(path, headers, body)
            for old in self.pushes:
                is_same_series = (old.application, old.labels) == (push.application, push.labels)
                assert not is_same_series or old.end <= push.start, f"{path} overlaps another"
        except (AssertionError, ValueError, OSError) as fault:
            self.faults.append(repr(fault))
            return 400
        if push.application in self.indigestible:
            return 500
        if status in (200, HANG_UP, STALL):
            self.pushes.append(push)
        return status

    def start(self) -> None:
        self.server.server_activate()
        if self.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate)
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        self.is_running = True

    def stop(self) -> None:
        """It can be started again, on the same port."""
        if self.is_running:
            self.server.shutdown()
        self.server.server_close()
        self._bind()

    def total(self, site: str, metric: str = "alloc_space") -> int:
        """The sum over every push, as the store would show it."""
        assert not self.faults
        return sum(pprof.total(push.samples, site, metric) for push in list(self.pushes))

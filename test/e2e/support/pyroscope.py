"""A mock of Pyroscope's push API with its default limits, on a port of loopback.

It is stricter than the real one: what that would refuse or quietly drop is kept as a fault.
"""

import gzip
import re
import ssl
import tempfile
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pprof
from pprof import _message, _messages

PATH = "/push.v1.PusherService/Push"
MOST_SAMPLES = 16_000
MOST_BYTES = 4 << 20
MOST_SERIES = 5000
BURST_BYTES = 2 << 20
OLDEST_S, NEWEST_S = -3600, 600
TYPES = ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]

# In a script: keep the profile, and then close without a word, or wait for the client to.
HANG_UP, STALL = -1, -2
# In a script: answer as for a profile that would exceed the limit on series.
TOO_MANY_SERIES = -3


@dataclass
class Push:
    labels: dict[str, str]
    time: float  # seconds since 1970
    file: bytes
    size: int  # before compression
    headers: dict[str, str]
    samples: list[pprof.Sample]  # with the labels of their series

    @property
    def service(self) -> str:
        return self.labels["service_name"]


def _unpack_request(body: bytes) -> tuple[dict[str, str], bytes]:
    [series] = _messages(_message(body), 1)
    pairs = [(label[1][0].decode(), label[2][0].decode()) for label in _messages(series, 1)]
    assert len(dict(pairs)) == len(pairs), pairs
    [sample] = _messages(series, 2)
    return dict(pairs), sample[1][0]


def _parse(labels: dict[str, str], profile: bytes, headers: dict[str, str]) -> Push:
    assert labels.pop("__name__") == "memory" and labels["service_name"], labels
    assert labels.pop("__delta__", None) == "false", "the last profile would be subtracted"
    assert all(re.fullmatch(r"[A-Za-z]\w*", key, re.ASCII) for key in labels), labels

    plain = gzip.decompress(profile)
    top = _message(plain)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(profile)
        samples = pprof.read(Path(file.name))
    assert len(plain) <= MOST_BYTES, "too large"
    assert len(samples) <= MOST_SAMPLES, "too many samples"
    for sample in samples:
        assert list(sample.values) == TYPES and min(sample.values.values()) >= 0, sample
        sample.labels.update(labels)
    [moment] = top[9]  # pprof refuses a file with two times
    return Push(labels, moment / 1e9, profile, len(plain), headers, samples)


class Pyroscope:
    """`script` has the answers to the next requests; after it, each gets 200 and is kept."""

    def __init__(self, certificate: Path | None = None) -> None:
        self.script: list[int] = []
        self.indigestible: set[str] = set()  # services, whose profiles always get 500
        self.burst_bytes = BURST_BYTES
        self.too_large_status = 429
        self.clock_step_s = 0
        self.prefix = ""  # of its paths
        self.pushes: list[Push] = []
        self.series: set[frozenset[tuple[str, str]]] = set()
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
                status = mock._answer(self.path, dict(self.headers), body)
                if status == STALL:
                    self.rfile.read()
                elif status == TOO_MANY_SERIES:
                    self.reply(429, '{"code":"resource_exhausted",'
                                    '"message":"Maximum active series limit exceeded"}')
                elif status != HANG_UP:
                    self.reply(status, "so says the mock\n")

            def reply(self, status: int, text: str) -> None:
                self.send_response_only(status)
                self.end_headers()
                self.wfile.write(text.encode())

        # Bound and not listening, the port refuses connections and stays ours.
        self.server = HTTPServer(("127.0.0.1", self.port), Handler, bind_and_activate=False)
        self.server.server_bind()
        self.port = self.server.server_port
        self.is_running = False

    def _answer(self, path: str, headers: dict[str, str], body: bytes) -> int:
        try:
            assert path == self.prefix + PATH, path
            assert headers["Content-Type"] == "application/proto", headers
            return self.take(*_unpack_request(body), headers)
        except (AssertionError, LookupError, ValueError, OSError) as fault:
            self.faults.append(repr(fault))
            return 400

    def take(self, labels: dict[str, str], profile: bytes, headers: dict[str, str]) -> int:
        """Judges one profile, as pushed or as a scraper forwards it, and returns the status."""
        status = self.script.pop(0) if self.script else 200
        push = _parse(labels, profile, headers)
        if push.size > self.burst_bytes:
            return self.too_large_status
        assert OLDEST_S < push.time - time.time() - self.clock_step_s < NEWEST_S, "out of its time"
        assert (push.labels, push.time) not in ((old.labels, old.time) for old in self.pushes)
        if push.service in self.indigestible:
            return 500
        if status in (200, HANG_UP, STALL):
            self.series.update(frozenset(sample.labels.items()) for sample in push.samples)
            assert len(self.series) <= MOST_SERIES, "too many series"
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

"""Drives headless Chromium with real mouse and key events, over its DevTools pipe."""

import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any

from harness import tool, wait_until

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-sync --disable-component-update --remote-debugging-pipe""".split()
SHIFT = 8
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27}

Point = dict[str, float]


class Browser:
    """One tab. `problems` lists what its pages logged or threw, and any request that they made."""

    def __init__(self, folder: Path) -> None:
        chromium = tool("chromium", "chromium-browser", "google-chrome")
        flags = [*FLAGS, f"--user-data-dir={folder}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # Chromium reads commands from descriptor 3 and answers on 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", chromium, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self._unread = b""
        self._session: dict[str, str] = {}
        self._url = ""
        self.problems: list[Any] = []

        target = self.send("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.send("Target.attachToTarget", targetId=target, flatten=True)
        for domain in "Runtime", "Log", "Network":
            self.send(f"{domain}.enable")
        self.resize()

    def resize(self, width: int = 1366, height: int = 768) -> None:
        self.send(
            "Emulation.setDeviceMetricsOverride",
            width=width, height=height, deviceScaleFactor=1, mobile=False,
        )

    def close(self) -> None:
        with self._process:
            os.killpg(self._process.pid, signal.SIGKILL)

    def _receive(self) -> Any:
        assert self._process.stdout
        while b"\0" not in self._unread:
            data = self._process.stdout.read(1 << 20)
            assert data, "Chromium has ended"
            self._unread += data
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def _notice(self, method: str, params: Any) -> None:
        if method == "Network.requestWillBeSent":
            if params["request"]["url"] not in (self._url, "data:,"):
                self.problems.append(params["request"]["url"])
        elif method in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"):
            self.problems.append(params)

    def send(self, method: str, **params: Any) -> Any:
        assert self._process.stdin
        command = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while "id" not in (message := self._receive()):
            self._notice(message["method"], message["params"])
        assert "error" not in message, message
        return message["result"]

    def evaluate(self, expression: str) -> Any:
        answer = self.send(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, (answer, self.problems)
        return answer["result"].get("value")

    def open(self, page: str | Path, fragment: str = "") -> None:
        """Loads the page afresh, even if only the fragment differs."""
        self._url = Path(page).resolve().as_uri()
        for url in "about:blank", self._url + fragment:
            self.send("Page.navigate", url=url)
            loaded = f"document.readyState + location.protocol == 'complete{url.split(':')[0]}:'"
            wait_until(lambda: bool(self.evaluate(loaded)))
        self.settle()

    def settle(self) -> None:
        """Waits for a frame, by which the page has answered any change in its layout."""
        self.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def texts(self, selector: str) -> list[str]:
        """The text of each visible match, with single spaces between its words."""
        found = self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})]"
            ".filter((element) => element.checkVisibility()).map((element) => element.innerText)"
        )
        return [" ".join(text.split()) for text in found]

    def text(self, selector: str) -> str:
        return self.texts(selector)[0]

    def centre(self, selector: str, text: str = "") -> Point:
        """The middle of the first match that holds a text."""
        point: Point = self.evaluate(f"""{{
            const element = [...document.querySelectorAll({json.dumps(selector)})]
                .find((element) => element.textContent.includes({json.dumps(text)}));
            element.scrollIntoView({{block: "nearest"}});
            const {{x, y, width, height}} = element.getBoundingClientRect();
            ({{x: x + width / 2, y: y + height / 2}})
        }}""")
        return point

    def hover(self, point: Point) -> None:
        self.send("Input.dispatchMouseEvent", type="mouseMoved", **point)

    def drag(self, start: Point, end: Point) -> None:
        steps = [("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)]
        for kind, point in steps:
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)
        self.settle()

    def click(self, target: Point | str, text: str = "") -> None:
        point = self.centre(target, text) if isinstance(target, str) else target
        self.drag(point, point)

    def choose(self, selector: str, text: str) -> None:
        """Picks the option of a <select> that holds a text."""
        self.evaluate(f"""{{
            const picker = document.querySelector({json.dumps(selector)});
            const isWanted = (option) => option.text.includes({json.dumps(text)});
            picker.value = [...picker.options].find(isWanted).value;
            picker.dispatchEvent(new Event("change"));
        }}""")

    def press(self, *keys: str, modifiers: int = 0) -> None:
        for key in keys:
            self.send(
                "Input.dispatchKeyEvent", type="keyDown", key=key, modifiers=modifiers,
                text=key if len(key) == 1 else "\r" * (key == "Enter"),
                windowsVirtualKeyCode=KEY_CODES.get(key, 0),
            )
            self.send("Input.dispatchKeyEvent", type="keyUp", key=key)

"""Drives Chromium over its DevTools pipe, with real keys and clicks."""

import json
import os
import shutil
import subprocess
from itertools import count

CHROMIUM = shutil.which("chromium")

_DISABLED = ["gpu", "quic", "background-networking", "component-update", "sync", "lcd-text"]
_KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, " ": 32, "ArrowUp": 38, "ArrowDown": 40}
_TWO_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


class Browser:
    """One tab of 1280 by 720 pixels. An exception in the page's scripts fails the next call."""

    def __init__(self, profile):
        flags = ["--headless", "--no-first-run", *(f"--disable-{what}" for what in _DISABLED)]
        flags += ["--remote-debugging-pipe", f"--user-data-dir={profile}"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.numbers, self.unread, self.session = count(1), b"", {}
        self.events = []
        tab = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **tab, flatten=True)
        self.send("Page.enable")
        self.send("Runtime.enable")
        size = {"width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)

    def close(self):
        self.process.communicate()  # It quits when its pipe closes.

    def send(self, method, **params):
        number = next(self.numbers)
        message = {"id": number, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (answer := self._receive()).get("id") != number:
            pass
        assert "result" in answer, answer
        return answer["result"]

    def _receive(self):
        while b"\0" not in self.unread:
            more = self.process.stdout.read1()
            assert more, "Chromium has quit"
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        self.events.append(message.get("method"))
        assert self.events[-1] != "Runtime.exceptionThrown", message
        return message

    def _send_and_wait(self, event, method, **params):
        self.events.clear()
        self.send(method, **params)
        while event not in self.events:
            self._receive()
        self.evaluate(_TWO_FRAMES)

    def open(self, url):
        self._send_and_wait("Page.loadEventFired", "Page.navigate", url="about:blank")
        self._send_and_wait("Page.loadEventFired", "Page.navigate", url=url)

    def reload(self):
        self._send_and_wait("Page.loadEventFired", "Page.reload")

    def back(self):
        event = "Page.navigatedWithinDocument"
        self._send_and_wait(event, "Runtime.evaluate", expression="history.back()")

    def evaluate(self, expression):
        done = self.send(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in done, done
        return done["result"].get("value")

    def map(self, selector, function):
        """Applies a JavaScript function to each element that the selector finds."""
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map({function})")

    def texts(self, selector):
        return self.map(selector, "(found) => found.textContent.trim()")

    def press(self, *keys):
        for key in keys:
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            event = {"key": key, "windowsVirtualKeyCode": _KEY_CODES.get(key, 0)}
            self.send("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.send("Input.dispatchKeyEvent", type="keyUp", **event)
        self.evaluate(_TWO_FRAMES)

    def click(self, selector, text=None):
        """Scrolls to the first element that the selector finds with this text, and clicks it."""
        place = self.evaluate(f"""{{
          const found = [...document.querySelectorAll({selector!r})].find(
            (one) => {json.dumps(text)} === null || one.textContent === {json.dumps(text)});
          found.scrollIntoView({{block: "nearest"}});
          const [box] = found.getClientRects();
          ({{x: box.x + box.width / 2, y: box.y + box.height / 2}});
        }}""")
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)
        self.evaluate(_TWO_FRAMES)

"""Drives a stock Firefox through Marionette, as Playwright needs a build of its own.

`FirefoxPage` has the few methods of Playwright's page that the tests in both browsers use.
"""

import base64
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "fission.autostart": False}
KEYS = {"Enter": "\ue007", "Space": " ", "Escape": "\ue00c"}


def find_firefox():
    names = filter(None, [os.environ.get("FLOWSHAP_FIREFOX"), "firefox-esr", "firefox"])
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def firefox_page(firefox, profile):
    lines = (f"user_pref({json.dumps(key)}, {json.dumps(to)});" for key, to in PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [firefox, "--headless", "--marionette", "--no-remote", "--profile", str(profile)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env={**os.environ, "HOME": str(profile)}, **quiet) as process:
        try:
            port, deadline = profile / "MarionetteActivePort", time.monotonic() + 120
            while not (port.exists() and port.read_text()):
                assert process.poll() is None and time.monotonic() < deadline, "Firefox is not up"
                time.sleep(0.1)
            with (
                socket.create_connection(("127.0.0.1", int(port.read_text())), 120) as connection,
                connection.makefile("rwb") as stream,
            ):
                yield FirefoxPage(stream)
        finally:
            process.terminate()


class FirefoxPage:
    def __init__(self, stream):
        self._stream = stream
        self._read()
        self._call("NewSession")

    def _read(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def _call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        *_, error, answer = self._read()
        assert error is None, error
        return answer.get("value")

    def _element(self, selector):
        (reference,) = self._call("FindElement", using="css selector", value=selector).values()
        return reference

    @property
    def url(self):
        return self.evaluate("() => location.href")

    def goto(self, url):
        self._call("Navigate", url=url)

    def reload(self):
        self._call("Refresh")

    def go_back(self):
        self._call("Back")

    def go_forward(self):
        self._call("Forward")

    def evaluate(self, function, argument=None):
        script = f"return ({function})(arguments[0])"
        return self._call("ExecuteScript", script=script, args=[argument])

    def click(self, selector):
        self._call("ElementClick", id=self._element(selector))

    def type(self, selector, text):
        self._call("ElementSendKeys", id=self._element(selector), text=text)

    def press(self, selector, key):
        self.evaluate("selector => document.querySelector(selector).focus()", selector)
        strokes = [{"type": way, "value": KEYS[key]} for way in ("keyDown", "keyUp")]
        self._call("PerformActions", actions=[{"type": "key", "id": "keys", "actions": strokes}])

    def select_option(self, selector, index):
        self.click(f"{selector} option:nth-child({index + 1})")

    def pdf(self, format):
        assert format == "A4"
        page = {"width": 21, "height": 29.7}
        return base64.b64decode(self._call("Print", page=page, shrinkToFit=False))

"""Pages in Debian's Firefox, which Playwright cannot drive. It speaks WebDriver BiDi by itself."""

import itertools
import json
import re
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect

PREFERENCES = {
    "ui.systemUsesDarkTheme": 1,
    # Left to itself, it would call Mozilla's servers.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
}


class Firefox:
    def __init__(self, socket):
        self._socket, self._ids, self.errors = socket, itertools.count(), []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._tab = {"context": self._send("browsingContext.create", type="tab")["context"]}

    def open(self, report, width):
        self._send(
            "browsingContext.setViewport", viewport={"width": width, "height": 900}, **self._tab
        )
        self._send("browsingContext.navigate", url=report.as_uri(), wait="complete", **self._tab)

    def evaluate(self, function):
        """Call a JavaScript function, and return what it does as Playwright's `evaluate` would."""
        call = f"(async () => JSON.stringify((await ({function})()) ?? null))()"
        done = self._send("script.evaluate", expression=call, target=self._tab, awaitPromise=True)
        assert done["type"] == "success", done["exceptionDetails"]["text"]
        return json.loads(done["result"]["value"])

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(timeout=300)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def firefox(profile):
    """Yield a headless Firefox in dark mode. `profile` is an empty folder."""
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [
        "firefox-esr",
        "--headless",
        "--offline",
        "--profile",
        profile,
        "--remote-debugging-port",
        "0",
    ]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            found = (re.search(r"listening on (ws://127\.0\.0\.1:\d+)", x) for x in process.stderr)
            with connect(f"{next(filter(None, found))[1]}/session", proxy=None) as socket:
                yield Firefox(socket)
        finally:
            process.kill()

"""A gateway over priced models that follow a script, and its ledger."""

import json
import shlex
import sqlite3
import subprocess
from contextlib import closing

from harness import CHAT, Gateway, Script, Turn, Upstream, answer, eventually, passthrough_config

BIG = "{ input = 3.0, output = 15.0, cached_input = 0.3, cache_write = 3.75 }"
SMALL = "{ input = 1.0, output = 2.0, cached_input = 0.1 }"
MARKUP = "<img src=x onerror=alert(1)>"
ROUTES = f"""
[targets]
big = {{ id = "big", llm_client = "{CHAT}", price = {BIG} }}
small = {{ id = "small", llm_client = "{CHAT}", price = {SMALL} }}
unpriced = {{ id = "{MARKUP}", llm_client = "{CHAT}" }}

[routes]
big = {{ id = "big", type = "passthrough", target = "big" }}
small = {{ id = "small", type = "passthrough", target = "small", fallbacks = ["big"] }}
unpriced = {{ id = "unpriced", type = "passthrough", target = "unpriced" }}
auto = {{ id = "auto", type = "auto", capable_target = "big", efficient_target = "small" }}
advised = {{ id = "advised", type = "advisor", executor_target = "small", advisor_target = "big" }}
"""


def chat(*texts):
    """Turns of the user and the model, by turns."""
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def used(prompt, cached=0, reply=100, text="Done."):
    return Turn(text=text, input_tokens=prompt, cached_tokens=cached, output_tokens=reply)


class Metered:
    """Has the routes of ROUTES, and `to-<format>` at the prices of BIG. Its home is its own folder."""

    def __init__(self, command, more="", env=None):
        self.upstream = Upstream()
        config = passthrough_config(self.upstream.url).replace("llm_client =", f"price = {BIG}\nllm_client =")
        self.gateway = Gateway(command, config + ROUTES + more, env=env)
        self.program = shlex.split(command)[-2]
        self.ledger = self.gateway.folder / ".local/share/switchyard/ledger.sqlite"

    def ask(self, route, *replies, messages=None, session=None, headers=None, **fields):
        """One Chat request, for which the provider gives `replies` in turn."""
        self.upstream.play(*(reply if isinstance(reply, Script) else answer(CHAT, reply) for reply in replies))
        headers = ({"x-switchyard-session-id": session} if session else {}) | (headers or {})
        return self.gateway.post(CHAT, {"model": route, "messages": messages or chat("Hi"), **fields}, headers)

    def query(self, sql):
        with closing(sqlite3.connect(self.ledger, timeout=20)) as connection, connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(sql)]

    def rows(self, count=None):
        """The ledger's calls, once it has `count` of them, or one for each that the provider saw."""
        count = count or len(self.upstream.seen)
        rows = eventually(lambda: len(rows := self.query("SELECT * FROM calls")) >= count and rows)
        assert len(rows) == count
        return rows

    def make_older(self, hours):
        """Moves all that the ledger has into the past. The first step keeps the rows' keys apart."""
        self.rows()
        with closing(sqlite3.connect(self.ledger, timeout=20)) as connection:
            ms = hours * 3_600_000
            connection.executescript(f"""
                BEGIN IMMEDIATE;
                UPDATE calls SET time_ms = time_ms - {ms};
                UPDATE totals SET hour = -hour;
                UPDATE totals SET hour = -hour - {hours};
                UPDATE conversation_totals SET hour = -hour, first_ms = first_ms - {ms}, last_ms = last_ms - {ms};
                UPDATE conversation_totals SET hour = -hour - {hours};
                COMMIT""")

    def run(self, *arguments):
        environment = {"HOME": str(self.gateway.folder)}
        return subprocess.run([self.program, *arguments], env=environment, capture_output=True, text=True)

    def usage(self, *arguments):
        done = self.run("usage", *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    def close(self):
        self.gateway.close()
        self.upstream.close()

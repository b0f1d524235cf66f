"""A gateway whose route `main` has a check, over the scripted models `m/cheap`, `m/mid` and `m/capable`."""

import json
import os
import sqlite3
import sys
from contextlib import closing

from harness import CHAT, FORMATS, PATHS, Gateway, Script, Turn, Upstream, answer, eventually, violations
from test_routing.conversations import conversation

CHECKED = 'type = "checked"\ntargets = ["cheap", "capable"]\n'
AUTO = 'type = "auto"\ncapable_target = "capable"\nefficient_target = "cheap"\n'
PASS, FAIL = {"pass": True}, {"pass": False, "feedback": "THE SUM IS WRONG"}


def command(code, **keys):
    """The `check` that runs this Python `code`."""
    more = "".join(f", {key} = {json.dumps(value)}" for key, value in keys.items())
    return f"check = {{ command = {json.dumps([sys.executable, '-c', code])}{more} }}\n"


class Checking:
    """In `route`, `CHECK_URL` stands for a check that gives what `verdicts` holds, and then passes."""

    def __init__(self, stack, route, cheap=CHAT, capable=CHAT, top=""):
        self.provider, self.checker = (stack.enter_context(closing(Upstream())) for _ in range(2))
        self.replies, self.verdicts = {"cheap": [], "mid": [], "capable": []}, []
        self.provider.responder, self.checker.responder = self._reply, self._verdict
        config = f"schema_version = 1\n{top}\nledger.path = 'ledger.sqlite'\n"
        for name, fmt, price in (("cheap", cheap, 1), ("mid", CHAT, 3), ("capable", capable, 10)):
            config += f'[llm_clients.{name}]\nformat = "{fmt}"\nbase_url = "{self.provider.url}/v1"\n'
            config += 'api_key_env = "UPSTREAM_KEY"\nmax_retries = 0\n'
            config += f'[targets.{name}]\nid = "m/{name}"\nllm_client = "{name}"\n'
            config += f"price = {{ input = {price}, output = {price} }}\n"
        route = route.replace("CHECK_URL", f"{self.checker.url}/check")
        config += f'[routes.main]\nid = "main"\n{route}'
        self.gateway = stack.enter_context(closing(Gateway(os.environ["GATEWAY"], config)))

    def send(self, *steps, fmt=CHAT, stream=False, session="s", **fields):
        return self.post(fmt, conversation(fmt, steps or ["Fix the parser."], stream) | fields, session)

    def post(self, fmt, body, session="s"):
        self.provider.seen = []
        response = self.gateway.post(fmt, body, {"x-switchyard-session-id": session} if session else {})
        assert response.status_code == 200, response.text
        assert [why for seen in self.provider.seen for why in violations(format_of(seen), seen.body)] == []
        return response

    @property
    def called(self):
        return [seen.body["model"].removeprefix("m/") for seen in self.provider.seen]

    @property
    def last_sent(self):
        body = self.provider.seen[-1].body
        return body.get("messages") or body["input"]

    def rows(self, query, count):
        def read():
            with closing(sqlite3.connect(self.gateway.folder / "ledger.sqlite")) as ledger:
                rows = ledger.execute(query).fetchall()
            return len(rows) >= count and rows

        return eventually(read)

    def _reply(self, seen):
        model = seen.body["model"].removeprefix("m/")
        reply = self.replies[model].pop(0) if self.replies[model] else Turn(text=f"from {model}")
        if isinstance(reply, Script):
            return reply
        return answer(format_of(seen), reply, stream=bool(seen.body.get("stream")))

    def _verdict(self, _):
        verdict = self.verdicts.pop(0) if self.verdicts else PASS
        verdict = verdict() if callable(verdict) else verdict
        return verdict if isinstance(verdict, Script) else Script.json(verdict)


def format_of(seen):
    return next(fmt for fmt in FORMATS if seen.path.split("?")[0] == PATHS[fmt])

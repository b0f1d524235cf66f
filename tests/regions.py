"""One model in three regions, each of which can be made to fail."""

import json
import os
import re
import subprocess

from command import program_path
from harness import CHAT, Gateway, Script, Turn, Upstream, answer, ask
from team import FORMAT_AT

DEPLOYMENT = "x-switchyard-deployment"
NAMES = ("east", "west", "north")
EQUAL = ", ".join(f'{{ llm_client = "{name}" }}' for name in NAMES)
# `east` takes every conversation while it can.
IN_ORDER = ", ".join(f'{{ llm_client = "{name}", priority = {place} }}' for place, name in enumerate(NAMES))
FOR_GOOD = "breaker.cooldown_ms = 3600000"


def error(status, wait=None, message="no", **members):
    return Script.json({"error": {"message": message, **members}}, status, {"retry-after": str(wait)} if wait else {})


class Region(Upstream):
    """Answers in the format of the path, unless its `fault` is a script or makes one of the request."""

    def __init__(self, name):
        super().__init__()
        self.name, self.fault, self.responder = name, None, self._respond

    def _respond(self, seen):
        if script := self.fault(seen) if callable(self.fault) else self.fault:
            return script
        if seen.path.endswith("/count_tokens"):
            return Script.json({"input_tokens": 42})
        turn = Turn(text=f"from {self.name}", input_tokens=100, cached_tokens=0, output_tokens=100)
        return answer(FORMAT_AT[seen.path], turn, stream=bool(seen.body.get("stream")))


class Replica(Gateway):
    def ask(self, conversation=None, model="gpt", fmt=CHAT, text="Hello", headers=None, **fields):
        session = {"x-switchyard-session-id": str(conversation)} if conversation is not None else {}
        return self.post(fmt, ask(fmt, fmt, text, model=model, **fields), session | (headers or {}))

    def served_by(self, *args, **options):
        reply = self.ask(*args, **options)
        assert reply.status_code == 200, reply.text
        return reply.headers.get(DEPLOYMENT)

    def usage(self, by):
        """The lines of `switchyard usage` for its ledger."""
        command = [program_path(), "usage", "--json", "--by", by]
        result = subprocess.run(command, env={"HOME": str(self.folder)}, capture_output=True, check=True)
        return json.loads(result.stdout)["lines"]

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        series = re.findall(rf"^switchyard_{name}(\{{.*\}})? (\S+)$", self.http.get("/metrics").text, re.MULTILINE)
        return sum(float(value) for own, value in series if all(f'{k}="{v}"' in own for k, v in labels.items()))


class Regions:
    def __init__(self, stack):
        self._stack = stack
        self.east, self.west, self.north = self.all = [Region(name) for name in NAMES]
        for region in self.all:
            stack.callback(region.close)

    def clients(self, client=FOR_GOOD, formats=(CHAT,) * 3):
        return "schema_version = 1\n" + "".join(
            f'[llm_clients.{region.name}]\nformat = "{fmt}"\nbase_url = "{region.url}/v1"\n{client}\n'
            for region, fmt in zip(self.all, formats, strict=True)
        )

    def config(self, deployments, more="", **options):
        """`more` continues the table of the route `gpt`."""
        target = f'[targets.gpt]\nid = "gpt-5.4"\ndeployments = [{deployments}]\n'
        route = '[routes.gpt]\nid = "gpt"\ntype = "passthrough"\ntarget = "gpt"\n'
        return self.clients(**options) + target + route + more

    def start(self, deployments, more="", **options):
        return self.serve(self.config(deployments, more, **options))

    def serve(self, config):
        replica = Replica(os.environ["GATEWAY"], config)
        self._stack.callback(replica.close)
        return replica

    def calls(self):
        return [len(region.seen) for region in self.all]

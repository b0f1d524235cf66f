"""A gateway with one route, over models that follow a script."""

import json

import pytest

from harness import CHAT, FORMATS, Script, Turn, answer, read, violations

from .conversations import conversation

SELECTED = "x-model-router-selected-model"
MODELS = ("strong", "weak", "third", "judge")
CALLERS = [(fmt, stream) for fmt in FORMATS for stream in (False, True)]

every_format = pytest.mark.parametrize("fmt", FORMATS)


class Deployment:
    """A gateway with the route `main` over the targets in MODELS. The target `x` calls the Chat model `m/x`.

    A model answers "from x" unless `script` has queued something else for it.
    """

    def __init__(self, start, upstream, route: str, target_keys: dict[str, str], args: tuple[str, ...]):
        config = f'schema_version = 1\n[llm_clients.chat]\nformat = "{CHAT}"\nbase_url = "{upstream.url}/v1"\n'
        config += 'api_key_env = "UPSTREAM_KEY"\nmax_retries = 0\n'
        for name in MODELS:
            config += f'[targets.{name}]\nid = "m/{name}"\nllm_client = "chat"\n{target_keys.get(name, "")}\n'
        self.gateway = start(f'{config}[routes.main]\nid = "main"\n{route}\n', args)
        self.http, self.upstream = self.gateway.http, upstream
        self._queued: dict[str, list] = {name: [] for name in MODELS}
        upstream.responder = self._respond

    def script(self, model: str, *replies: str | dict | Turn | Script) -> None:
        self._queued[model] += replies

    def send(
        self,
        *steps,
        fmt: str = CHAT,
        stream: bool = False,
        session: str | None = None,
        headers: dict | None = None,
        **fields,
    ):
        """Sends the conversation `steps`. Afterwards the provider remembers this request's calls only."""
        self.upstream.seen = []
        headers = ({"x-switchyard-session-id": session} if session else {}) | (headers or {})
        return self.gateway.post(fmt, conversation(fmt, steps or ["Fix the parser."], stream) | fields, headers)

    def calls(self, *steps, fmt: str = CHAT, stream: bool = False, **options) -> list[str]:
        """The models that one request calls, in order. The last that is not the judge must be the one heard."""
        response = self.send(*steps, fmt=fmt, stream=stream, **options)
        assert response.status_code == 200, response.text
        heard = [model for model in self.called if model != "judge"][-1]
        assert response.headers[SELECTED] == f"m/{heard}"
        assert read(fmt, response.content, stream=stream).text == f"from {heard}"
        assert [why for seen in self.upstream.seen for why in violations(CHAT, seen.body)] == []
        return self.called

    @property
    def called(self) -> list[str]:
        return [seen.body["model"].removeprefix("m/") for seen in self.upstream.seen]

    def sent_to(self, model: str) -> dict:
        return [seen.body for seen in self.upstream.seen if seen.body["model"] == f"m/{model}"][-1]

    def shown_to(self, model: str) -> str:
        return json.dumps(self.sent_to(model)["messages"])

    def _respond(self, seen) -> Script:
        model = seen.body["model"].removeprefix("m/")
        reply = self._queued[model].pop(0) if self._queued[model] else f"from {model}"
        if isinstance(reply, Script):
            return reply
        turn = reply if isinstance(reply, Turn) else Turn(text=reply if isinstance(reply, str) else json.dumps(reply))
        return answer(CHAT, turn, stream=bool(seen.body.get("stream")))

"""A team's deployment: replicas with keys, a Redis, and models that follow a script."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from command import program_path
from harness import CHAT, FORMATS, MESSAGES, PATHS, RESPONSES, Gateway, Script, Turn, Upstream, answer, ask, eventually
from harness.redis import Redis

SELECTED = "x-model-router-selected-model"
FORMAT_AT = {path: fmt for fmt, path in PATHS.items()}
USAGE = {"input_tokens": 100, "cached_tokens": 0, "output_tokens": 100}
STUCK = '{"escalate": true, "reason": "going in circles"}'

# A token costs $0.001 at `strong`, so an answer there costs $0.20. At the others it costs $0.02.
CONFIG = """
schema_version = 1
{top}

[llm_clients]
chat = {{ format = "openai_chat", {client}, api_key_env = "UPSTREAM_KEY" }}
responses = {{ format = "openai_responses", {client}, api_key_env = "UPSTREAM_KEY" }}
messages = {{ format = "anthropic_messages", {client}, api_key_env = "UPSTREAM_KEY" }}
forward = {{ format = "openai_chat", {client}, forward_auth = true }}

[targets]
strong = {{ id = "strong", llm_client = "chat", price = {{ input = 1000, output = 1000 }} }}
weak = {{ id = "weak", llm_client = "chat", {cheap} }}
judge = {{ id = "judge", llm_client = "chat", {cheap} }}
storing = {{ id = "storing", llm_client = "responses", {cheap} }}
signing = {{ id = "signing", llm_client = "messages", {cheap} }}
own = {{ id = "own", llm_client = "forward", {cheap} }}

[routes]
strong = {{ id = "strong", type = "passthrough", target = "strong", aliases = ["big-*"] }}
weak = {{ id = "weak", type = "passthrough", target = "weak" }}
storing = {{ id = "storing", type = "passthrough", target = "storing" }}
signing = {{ id = "signing", type = "passthrough", target = "signing" }}
own = {{ id = "own", type = "passthrough", target = "own" }}
backed = {{ id = "backed", type = "passthrough", target = "strong", fallbacks = ["weak"] }}

[routes.escalating]
id = "escalating"
type = "llm_classifier"
mode = "escalation"
classifier_target = "judge"
strong_target = "strong"
weak_target = "weak"
escalation = {{ confirmations = 1 }}
"""

every_format = pytest.mark.parametrize("fmt", FORMATS)


def secret(name):
    return f"sk-team-{name}-0123456789"


def key(name, more=""):
    return f'[keys.{name}]\nkey_sha256 = "{hashlib.sha256(secret(name).encode()).hexdigest()}"\n{more}\n'


def budget(dollars):
    return f'budget_usd = {dollars}\nbudget_period = "month"\n'


def switchyard(*words):
    program = program_path()
    return subprocess.run([program, *words], capture_output=True, text=True, env={"UPSTREAM_KEY": "k", "BLANK": " "})


def left(gateway, who="ann"):
    """What the key has left, from the refusal of a request that is far too dear."""
    refusal = gateway.ask(who, text="word " * 100_000).json()["error"]["message"]
    return float(refusal.split(" has $")[1].split()[0])


def at_once(count, call):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(call, range(count)))


class Replica(Gateway):
    def ask(self, who, model="strong", fmt=CHAT, text="Hello", headers=None, **fields):
        """A request that allows a reply of 100 tokens."""
        limit = {"max_output_tokens" if fmt == RESPONSES else "max_tokens": 100}
        return self.post(
            fmt, ask(fmt, fmt, text, model=model, **limit | fields), self.shown(who, fmt) | (headers or {})
        )

    def get(self, who, path):
        return self.http.get(path, headers=self.shown(who))

    def reload(self, config):
        reloads = self.log.count("reloaded")
        self.config_path.write_text(config)
        eventually(lambda: self.log.count("reloaded") > reloads)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0

    @staticmethod
    def shown(who, fmt=CHAT):
        return {"x-api-key": secret(who)} if fmt == MESSAGES else {"authorization": f"Bearer {secret(who)}"}


class Team:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.upstream = Upstream()
        self.upstream.responder = self.respond
        stack.callback(self.upstream.close)

    def config(self, more, top="", retries=0):
        client = f'base_url = "{self.upstream.url}/v1", max_retries = {retries}'
        return CONFIG.format(top=top, client=client, cheap="price = { input = 100, output = 100 }") + more

    def complaint(self, more):
        """What `check` says is wrong with the config."""
        (self.folder / "routes.toml").write_text(self.config(more))
        return switchyard("check", self.folder / "routes.toml").stderr

    def start(self, more, args=(), env=None, **options):
        replica = Replica(os.environ["GATEWAY"], self.config(more, **options), args, env)
        self._stack.callback(replica.close)
        return replica

    def closing(self, server):
        self._stack.callback(server.close)
        return server

    def redis(self):
        if not shutil.which("redis-server"):
            pytest.skip("needs redis-server")
        server = Redis()
        self._stack.callback(server.kill)
        return server

    def respond(self, seen):
        """The judge always objects. A model that signs its reasoning calls a tool."""
        if seen.path not in FORMAT_AT:
            return Script.json({"object": "response.compaction", "output": [], "usage": USAGE})
        model = seen.body["model"]
        turn = Turn(text=STUCK if model == "judge" else f"from {model}", **USAGE)
        if model == "signing":
            turn.reasoning, turn.calls = "Let me look.", [("toolu_1", "look", {})]
        return answer(FORMAT_AT[seen.path], turn, stream=bool(seen.body.get("stream")))

    def all_open(self, count, call):
        """The replies of calls at once. The models answer none until each is open or has been refused."""
        arrived, release = [], threading.Event()

        def note(what):
            arrived.append(what)
            if len(arrived) >= count:
                release.set()
            return what

        self.upstream.responder = lambda seen: note(seen) and release.wait(60) and self.respond(seen)
        replies = at_once(count, lambda n: note(call(n)))
        self.upstream.responder = self.respond
        return replies

    def last_sent(self):
        return json.dumps(self.upstream.seen[-1].body)


def tool_turns(replica, who, continued):
    """A Chat conversation with the model that signs. Continued, it has the tool's result and no signature."""
    call = {"id": "toolu_1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    later = [
        {"role": "assistant", "content": "from signing", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "toolu_1", "content": "Nothing there."},
    ]
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
    messages = [{"role": "user", "content": "Look."}, *(later if continued else [])]
    reply = replica.ask(who, "signing", messages=messages, tools=tools, reasoning_effort="low", max_tokens=4000)
    assert reply.status_code == 200, reply.text

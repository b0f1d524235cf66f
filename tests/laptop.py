"""One user's machine: gateways that are started with flags, and share a home folder."""

import json
import os
import re
import subprocess

import httpx2

from command import program_path
from harness import CHAT, MESSAGES, NO_METADATA_SERVICE, PATHS, Script, Turn, Upstream, answer, ask

FORMAT_AT = {path: fmt for fmt, path in PATHS.items()}
# An answer costs $0.10 at `big` and $0.01 at `small`.
PRICES = ["--price", "big=500/500", "--price", "small=50/50"]
ANSWER = Turn(text="Done.", input_tokens=100, cached_tokens=0, output_tokens=100)
# It saves its variables, prints the gateway's address, and waits for its input to end.
AGENT = '#!/bin/sh\nenv > "$HOME/agent.env"\necho $ANTHROPIC_BASE_URL\nread line\nexit 0\n'


def usual_reply(seen):
    if not seen.raw:  # `launch` asks a local server about its models
        return Script.json({}, 404)
    return answer(FORMAT_AT[seen.path.split("?")[0]], ANSWER, stream=bool(seen.body.get("stream")))


class Laptop:
    def __init__(self, home, stack):
        self.home, self._stack = home, stack
        self.program = program_path()
        self.env = {"HOME": str(home), "PATH": f"{home}:{os.environ['PATH']}"} | NO_METADATA_SERVICE
        (home / "claude").write_text(AGENT)
        (home / "claude").chmod(0o755)

    def provider(self, responder=usual_reply):
        upstream = Upstream()
        upstream.responder = responder
        self._stack.callback(upstream.close)
        return upstream

    def run(self, *words, **env):
        line = [self.program, *words]
        return subprocess.run(line, env=self.env | env, cwd=self.home, capture_output=True, text=True, timeout=60)

    def serve(self, *flags, **env):
        return self.start("serve", "--port", "0", *flags, **env)

    def launch(self, *flags, agent="claude", **env):
        return self.start("launch", agent, *flags, **env)

    def spent(self):
        done = self.run("usage", "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["total"]

    def start(self, *words, **env):
        """Runs a command whose first line of output has the address at which it serves."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen([self.program, *words], env=self.env | env, cwd=self.home, text=True, **pipes)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        found = re.search(r"http://[\d.]+:\d+", process.stdout.readline())
        assert found, process.stderr.read()
        http = httpx2.Client(base_url=found[0], trust_env=False, timeout=60)
        return Running(process, self._stack.enter_context(http))


class Running:
    def __init__(self, process, http):
        self.process, self.http, self.url = process, http, str(http.base_url).rstrip("/")

    def ask(self, headers=None, fmt=MESSAGES, model="auto", **fields):
        """A request that is about as large as the provider will say."""
        limit = {"max_tokens" if fmt in (CHAT, MESSAGES) else "max_output_tokens": 100}
        body = ask(fmt, fmt, "word " * 80, model=model, **limit | fields)
        return self.http.post(PATHS[fmt], json=body, headers=headers)

    def end(self):
        """What it wrote to standard error."""
        if "serve" in self.process.args:
            self.process.terminate()
        return self.process.communicate(timeout=60)[1]

"""A real llama.cpp and a real Ollama, each on a free port of loopback and with a throw-away home."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from harness import free_port

START_SECONDS = 120
# Ollama reads what a model can do from its template: here tools, and thinking if THINKING is filled in.
OLLAMA_TEMPLATE = """\
{{- if .Tools }}<|im_start|>system
<tools>{{ range .Tools }}{{ . }}{{ end }}</tools><|im_end|>
{{ end }}
{{- range .Messages }}<|im_start|>{{ .Role }}
THINKING{{ .Content }}
{{- if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
OLLAMA_THINKING = "{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}"


@contextmanager
def llama(program: Path, model: Path, *flags: str) -> Iterator[str]:
    """Serves `model`, and gives the URL once it is loaded."""
    port = free_port()
    command = [str(program), "--model", str(model), "--host", "127.0.0.1", "--port", str(port)]
    url = f"http://127.0.0.1:{port}"
    with serving([*command, "--threads", "1", "--temp", "0", "--jinja", *flags], {}, f"{url}/health"):
        yield url


@contextmanager
def ollama(program: Path, modelfiles: dict[str, str], **settings: str) -> Iterator[str]:
    """Serves a model for each name of `modelfiles`, and gives the URL. None is loaded yet."""
    url = f"http://127.0.0.1:{free_port()}"
    with serving([str(program), "serve"], {"OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1", **settings}, url) as env:
        for name, text in modelfiles.items():
            path = Path(env["HOME"], "Modelfile")
            path.write_text(text)
            subprocess.run([program, "create", name, "--file", path], env=env, check=True, capture_output=True)
        yield url


def modelfile(model: Path, template: str, **parameters: int) -> str:
    lines = [f"PARAMETER {name} {value}" for name, value in {"num_thread": 1, **parameters}.items()]
    return "\n".join([f"FROM {model}", f'TEMPLATE """{template}"""', *lines])


@contextmanager
def serving(command: list[str], settings: dict[str, str], health: str) -> Iterator[dict[str, str]]:
    """Runs a server until the block ends, and gives its environment once `health` answers."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile("w+", errors="replace") as log:
        env = {"PATH": os.environ["PATH"], "HOME": home, **settings}
        with subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True) as process:
            try:
                deadline = time.monotonic() + START_SECONDS
                while not is_healthy(health):
                    if process.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        raise RuntimeError(f"{command[0]} did not start:\n{log.read()[-2000:]}")
                    time.sleep(0.1)
                yield env
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # Ollama has a process for each loaded model


def is_healthy(url: str) -> bool:
    with suppress(httpx2.TransportError):
        return httpx2.get(url, trust_env=False).is_success
    return False

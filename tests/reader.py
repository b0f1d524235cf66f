"""A new user who types a page's commands in order, and expects the output that the page shows."""

import re
import shlex
import subprocess
from collections import deque
from pathlib import Path

from harness import Script, Turn, answer, free_port
from laptop import FORMAT_AT
from pages import NOT_RUN, text_of

API_KEYS = {name: f"sk-of-{name}" for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY")}
LISTED_ADDRESS = "http://127.0.0.1:4000"
LONG_TURN = Turn(text="Done.", input_tokens=200_000, cached_tokens=150_000, output_tokens=4000)
# A block of commands, and the output that follows it at once.
EXAMPLE = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
SERVES = re.compile(r"switchyard (serve|ui|demo(?! --once))\b")
CALLS_MODELS = re.compile(r"switchyard (serve|launch|router collect|check --online)\b")


def answering(turn):
    def respond(seen):
        if seen.path not in FORMAT_AT:  # a question about the models
            return Script.json({}, 404)
        return answer(FORMAT_AT[seen.path], turn, stream=bool(seen.body.get("stream")))

    return respond


def assert_shown(shown, printed):
    """Each line that a page shows was printed, in that order. In a line, `...` stands for any text."""
    lines = iter(printed.splitlines())
    for line in filter(None, shown.splitlines()):
        pattern = ".*".join(map(re.escape, line.split("...")))
        assert any(re.fullmatch(pattern, it.rstrip()) for it in lines), f"{line}\nis not in:\n{printed}"


class Reader:
    """Commands run as they are written, but every address in them is replaced by one that the test has opened."""

    def __init__(self, laptop, page, turn=LONG_TURN):
        self.laptop, self.gateway, self.printed = laptop, None, ""
        self.provider = laptop.provider(answering(turn))
        # What is to stand in a command in place of each of these texts.
        self.replacements = {"0.0.0.0": "127.0.0.1"}
        self.variables = API_KEYS | {
            "PATH": f"{Path(laptop.program).parent}:{laptop.env['PATH']}",
            "TMPDIR": str(laptop.home),  # A command that is killed leaves its temporary files.
            "HTTPS_PROXY": f"http://127.0.0.1:{free_port()}",  # An address that is overlooked reaches no one.
        }
        self._commands = deque()
        for script, shown in EXAMPLE.findall(text_of(page)):
            commands = script.partition(NOT_RUN)[0].replace("\\\n", "").splitlines()
            self._commands += [(it, shown if it is commands[-1] else "") for it in commands]
        assert self._commands, f"{page} has no commands"
        for program in ("codex", "gemini", "cargo"):
            self.write(program, "#!/bin/sh\n").chmod(0o755)

    def write(self, name, text):
        path = self.laptop.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def append(self, name, text):
        self.write(name, (self.laptop.home / name).read_text() + text)

    def follow(self, through=None):
        """Runs the next commands, up to the first that has the text `through`, or else to the end of the page."""
        while through or self._commands:
            command, shown = self._commands.popleft()
            assert_shown(shown, self.run(command))
            if through and through in command:
                return

    def launch(self):
        """Starts the next command's agent, and leaves it running for the test to send its requests."""
        return self._start(self._on_loopback(self._commands.popleft()[0]))

    def skip(self, start):
        assert self._commands.popleft()[0].startswith(start)

    def run(self, command):
        """What the command prints, which is also kept as `printed`. One that serves is left running as `gateway`."""
        command = self._on_loopback(command)
        if SERVES.match(command):
            self.gateway = self._start(f"{command} --port=0")
            self.replacements[LISTED_ADDRESS] = self.gateway.url
            return ""
        exported = re.match(r"export (\w+)=", command)
        done = subprocess.run(
            ["sh", "-ec", f'{command}; printf %s "${exported[1]}"' if exported else command],
            cwd=self.laptop.home,
            env=self.laptop.env | self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}"
        if exported:
            self.variables[exported[1]] = done.stdout
        self.printed = done.stdout
        return done.stdout

    def _start(self, command):
        return self.laptop.start(*shlex.split(command)[1:], **self.variables)

    def _on_loopback(self, command):
        if re.match("switchyard keys (?!new)", command):
            command += f" --url {LISTED_ADDRESS}"
        if CALLS_MODELS.match(command):
            for role in re.findall(r"--(model|capable|efficient) ", command):
                command += f" --base-url={role}={self.provider.url}"
            for config in self.laptop.home.glob("*.toml"):
                here = f'base_url = "{self.provider.url}'
                config.write_text(re.sub(r'base_url = "https?://[^/"]+', here, config.read_text()))
        for listed, local in self.replacements.items():
            command = command.replace(listed, local)
        assert LISTED_ADDRESS not in command, "no gateway has been started"
        return command

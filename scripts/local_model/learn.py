"""Collects outcomes from llama.cpp, trains a router on them, and serves it.

One small model stands in for two. The cheap target's grammar allows only a number, so it can count but cannot name
a city. The router has to find that out from the graded answers.
"""

import json
import shlex
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import command_line
from servers import llama

from harness import CHAT, Gateway

CONFIG = """
schema_version = 1

[llm_clients.local]
format = "openai_chat"
base_url = "{url}/v1"

[targets.capable]
id = "capable"
llm_client = "local"
price = {{ input = 10, output = 10 }}

[targets.cheap]
id = "cheap"
llm_client = "local"
price = {{ input = 1, output = 1 }}
extra_body = {{ grammar = 'root ::= [0-9] [0-9]?' }}
"""
CAPITALS = {
    "France": "Paris",
    "Italy": "Rome",
    "Japan": "Tokyo",
    "Germany": "Berlin",
    "Russia": "Moscow",
    "Egypt": "Cairo",
    "Greece": "Athens",
    "England": "London",
    "Spain": "Madrid",
}
NUMBERS = range(11, 20)
MAX_TOKENS = 12


def prompts() -> tuple[list[dict[str, str]], dict[str, dict[str, str]]]:
    """The prompts to collect, and for each target one more that it should get."""
    cities = [{"prompt": f"What is the capital of {land}?", "expected": city} for land, city in CAPITALS.items()]
    numbers = [{"prompt": f"Repeat the number {number}.", "expected": str(number)} for number in NUMBERS]
    return cities[:-1] + numbers[:-1], {"capable": cities[-1], "cheap": numbers[-1]}


def router(program: str, folder: Path, *arguments: str) -> str:
    printed = subprocess.check_output([program, "router", *arguments], cwd=folder, text=True)
    print(printed, flush=True)
    return printed


def main(command: str, server: Path, model: Path) -> bool:
    """Whether a second `collect` asks nothing, and each new prompt is answered rightly by the right target."""
    program, (seen, unseen) = shlex.split(command)[0], prompts()
    with tempfile.TemporaryDirectory() as name, llama(server, model, "--ctx-size", "1024", "--parallel", "1") as url:
        folder, config = Path(name), CONFIG.format(url=url)
        (folder / "switchyard.toml").write_text(config)
        (folder / "prompts.json").write_text(json.dumps(seen))
        collect = ["collect", "prompts.json", "--config=switchyard.toml", f"--max-tokens={MAX_TOKENS}"]
        router(program, folder, *collect)
        kept = (folder / "outcomes.jsonl.answers").read_bytes()
        router(program, folder, *collect)
        verdicts = [(folder / "outcomes.jsonl.answers").read_bytes() == kept]

        printed = router(program, folder, "train", "outcomes.jsonl", f"--out={folder / 'router.bin'}")
        with closing(Gateway(command, config + printed[printed.index("[routes.learned]") :])) as gateway:
            gateway.http.timeout = 120
            for target, row in unseen.items():
                messages = [{"role": "user", "content": row["prompt"]}]
                reply = gateway.post(CHAT, {"model": "learned", "messages": messages, "max_tokens": MAX_TOKENS})
                text = reply.json()["choices"][0]["message"]["content"]
                picked = reply.headers["x-model-router-selected-model"]
                verdicts.append(picked == target and row["expected"] in text)
                print(f"{'ok' if verdicts[-1] else 'FAILED':6} {row['prompt']} went to {picked}: {text!r}")
    print(f"{verdicts.count(True)} passed, {verdicts.count(False)} failed")
    return all(verdicts)


if __name__ == "__main__":
    command_line.run(main, __doc__, "a GGUF file")

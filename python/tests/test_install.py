"""The package as people get it: in a clean environment, outside the checkout. `WHEELS` is a folder with the wheel."""

import os
import shutil
import subprocess
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CONTRACT = """
import asyncio
from switchyard.libsy import LlmResponse, Step, algorithms

async def main():
    request = {"messages": [{"role": "user", "content": "Hi"}]}
    async for step in algorithms.random(["small", "big"]).run_stream(request):
        match step:
            case Step.CallLlm(call):
                call.respond(LlmResponse.Agg({"content": "Hello"}))
            case Step.ReturnToAgent(response):
                match response.llm_response:
                    case LlmResponse.Agg(agg):
                        print(agg["content"])
                    case LlmResponse.Stream(stream):
                        async for event in stream:
                            print(event)

asyncio.run(main())
"""


@pytest.mark.skipif("WHEELS" not in os.environ, reason="scripts/test builds the wheel and sets WHEELS")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs(tmp_path, source):
    # In the checkout's own folder, cargo would take a build of the last commit for one of the working tree.
    # A copy saves building the dependencies again.
    target = tmp_path / "target"
    if source == "git":
        built = Path(os.environ["WHEELS"]).parent / "debug"
        shutil.copytree(built, target / "debug", ignore=shutil.ignore_patterns("incremental", "*switchyard*"))

    def run(program, *arguments):
        build = {"MATURIN_PEP517_ARGS": "--profile dev --strip", "CARGO_TARGET_DIR": str(target)}
        environment = os.environ | build
        return subprocess.check_output(
            [tmp_path / "bin" / program, *arguments], cwd=tmp_path, env=environment, text=True
        )

    (wheel,) = Path(os.environ["WHEELS"]).glob("switchyard_llm-*-cp310-abi3-*.whl")
    venv.create(tmp_path, with_pip=True)
    run("pip", "install", "--quiet", wheel if source == "wheel" else f"git+{ROOT.as_uri()}")

    assert [line.split("==")[0].split(" @")[0] for line in run("pip", "freeze").splitlines()] == ["switchyard-llm"]
    assert list(tmp_path.glob("lib/*/site-packages/switchyard/py.typed"))
    assert run("python", "-I", "-c", CONTRACT) == "[{'type': 'text', 'text': 'Hello'}]\n"
    assert "scripted" in run("switchyard", "demo", "--once")
    shutil.rmtree(target, ignore_errors=True)

"""What `check`, `explain` and the manual say of deployments and wildcards."""

import json
import os
import subprocess
from contextlib import ExitStack

import pytest

from command import program_path
from harness import CHAT
from pages import blocks
from regions import EQUAL, Regions, error

PAGE = "deployments.md"
ROUTE = '[routes.main]\nid = "main"\ntype = "passthrough"\ntarget = "gpt"\n'
WILDCARD = ROUTE.replace('id = "main"', 'id = "x/*"')
EAST = 'llm_client = "east"'


@pytest.fixture
def regions():
    with ExitStack() as stack:
        yield Regions(stack)


@pytest.fixture
def run(tmp_path):
    def _run(config, script, **variables):
        (tmp_path / "switchyard.toml").write_text(config)
        environment = {"HOME": str(tmp_path), "PATH": f"{os.path.dirname(program_path())}:{os.environ['PATH']}"}
        options = {"cwd": tmp_path, "env": environment | variables, "capture_output": True, "text": True}
        return subprocess.run(["sh", "-ec", script], timeout=120, **options)

    return _run


def test_the_manuals_examples(run):
    config = "\n".join(blocks(PAGE, "toml"))
    assert run(config, blocks(PAGE, "sh")[0]).stdout.strip() == blocks(PAGE, "text")[0].strip()
    variables = dict.fromkeys(["EAST_API_KEY", "WEST_API_KEY", "OPENAI_API_KEY", "INTERNS_KEY"], "k")
    assert run(config, "switchyard check switchyard.toml", **variables).stdout == "server OK: gpt, openai/*\n"
    explained = run(config, "switchyard explain hello.json --config switchyard.toml --route openai/o3")
    assert "any-openai (o3)" in explained.stdout, explained.stderr


def test_explain_names_the_deployment_that_the_gateway_calls(regions, run):
    replica = regions.start(EQUAL)
    for task in range(5):
        request = json.dumps({"model": "gpt", "messages": [{"role": "user", "content": f"Task {task}"}]})
        script = f"echo '{request}' > a.json; switchyard explain a.json --config switchyard.toml --json"
        order = json.loads(run(regions.config(EQUAL), script).stdout)["deployments"]
        assert order[0] == replica.served_by(text=f"Task {task}")


def test_check_tries_each_deployment_by_itself_and_skips_a_wildcard(regions, run):
    regions.west.fault = error(401)
    config = regions.config(EQUAL, '[targets.any]\nid = "*"\nllm_client = "east"\n' + WILDCARD.replace("gpt", "any"))
    result = run(config, "switchyard check switchyard.toml --online --json")
    found = [(it["target"], it.get("deployment"), it["status"]) for it in json.loads(result.stdout)["targets"]]
    assert found == [("any", None, "skipped"), ("gpt", "east", "ok"), ("gpt", "north", "ok"), ("gpt", "west", "failed")]
    assert result.returncode == 1


def test_check_warns_of_a_star_that_nothing_fills(regions, run):
    config = regions.clients() + f'[targets.gpt]\nid = "*"\n{EAST}\n'
    result = run(config + ROUTE, "switchyard check switchyard.toml")
    assert (result.stdout, "for the model `*`, star included" in result.stderr) == ("server OK: main\n", True)
    assert run(config + WILDCARD, "switchyard check switchyard.toml").stderr == ""


@pytest.mark.parametrize(
    ("target", "rest", "message"),
    [
        (f"{EAST}\ndeployments = [{{ {EAST} }}]", ROUTE, "either `llm_client` or `deployments`"),
        ("deployments = []", ROUTE, "a list of 1 to 64 tables"),
        ('deployments = ["east"]', ROUTE, "a list of 1 to 64 tables"),
        ("deployments = [{ weight = 1 }]", ROUTE, "`llm_client` is missing"),
        ('deployments = [{ llm_client = "eats" }]', ROUTE, "no client `eats`"),
        (f"deployments = [{{ {EAST}, wieght = 1 }}]", ROUTE, "`weight`"),
        (f"deployments = [{{ {EAST}, weight = -1 }}]", ROUTE, "`weight` must be a number that is 0 or more"),
        (f"deployments = [{{ {EAST}, weight = nan }}]", ROUTE, "`weight` must be a number that is 0 or more"),
        (f"deployments = [{{ {EAST}, tokens_per_minute = 0 }}]", ROUTE, "a whole number above 0"),
        (f"deployments = [{{ {EAST} }}, {{ {EAST} }}]", ROUTE, "`name` must tell this deployment from"),
        (f"context_window = 'wide'\ndeployments = [{EQUAL}]", ROUTE, "`context_window` must be"),
        (f"deployments = [{{ {EAST}, id = '*-*' }}]", WILDCARD, "only one star"),
        (f"deployments = [{{ {EAST}, id = '*' }}]", WILDCARD + "direct.gpt = ['one']", "has a star"),
        (f"{EAST}", WILDCARD + "[keys.a]\nkey_env = 'HOME'\nroutes = ['y/*']", "y/*"),
        (
            f"deployments = [{{ {EAST}, price = {{ input = 1, output = 1 }} }}, {{ llm_client = 'west', weight = 0 }}]",
            ROUTE + "[budget]\nusd = 5\nperiod = 'day'",
            "has no price",
        ),
    ],
)
def test_a_mistake_is_named_once(run, target, rest, message):
    clients = "".join(
        f'llm_clients.{name} = {{ format = "{CHAT}", base_url = "http://127.0.0.1:9/v1" }}\n'
        for name in ("east", "west", "north")
    )
    config = f'schema_version = 1\n{clients}[targets.gpt]\nid = "gpt-5.4"\n{target}\n{rest}'
    [mistake] = json.loads(run(config, "switchyard check switchyard.toml --json").stdout)["mistakes"]
    assert message in mistake["message"] + mistake.get("hint", "")
    assert mistake["line"] > 4

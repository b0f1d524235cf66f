"""The deployment files, as far as they can be tried without a container engine."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import httpx2
import pytest
import yaml

from harness import eventually
from pages import blocks, text_of
from postgres import query

ROOT = Path(__file__).parent.parent
DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
COMPOSED = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["gateway"]
POD = next(yaml.safe_load_all((DEPLOY / "kubernetes" / "gateway.yaml").read_text()))["spec"]["template"]["spec"]
[CONTAINER] = POD["containers"]
MANUAL = text_of("teams.md")
PROGRAM = shlex.split(os.environ.get("GATEWAY", "switchyard"))[0]

# The arguments, the variables and the probes.
DEPLOYMENTS = {
    "compose": (
        json.loads(re.search(r"^CMD (.*)", DOCKERFILE, re.MULTILINE)[1]),
        list(COMPOSED["environment"]),
        re.findall(r"127.0.0.1:4000(/\w+)", DOCKERFILE),
    ),
    "kubernetes": (
        CONTAINER["args"],
        [variable["name"] for variable in CONTAINER["env"]] + re.findall(r"--from-literal=(\w+)", MANUAL),
        [CONTAINER[probe]["httpGet"]["path"] for probe in ("readinessProbe", "livenessProbe")],
    ),
}


@pytest.mark.parametrize("name", DEPLOYMENTS)
def test_the_gateway_starts_as_it_is_deployed_and_answers_its_probes(team, database, name):
    arguments, variables, probes = DEPLOYMENTS[name]
    here = [it.replace("/etc/switchyard", str(DEPLOY / "config")).replace("0.0.0.0", "127.0.0.1") for it in arguments]
    servers = {"STORE_URL": f"redis://127.0.0.1:{team.redis().port}", "LEDGER_URL": database}
    env = {variable: servers.get(variable, f"sk-{variable}") for variable in variables}
    env["XDG_DATA_HOME"] = str(team.folder)
    with subprocess.Popen([PROGRAM, *here, "--port=0"], env=env, stderr=subprocess.PIPE) as gateway:
        try:
            url = next(line["url"] for line in map(json.loads, gateway.stderr) if "url" in line)
            with httpx2.Client(base_url=url, trust_env=False) as http:
                assert {http.get(path).status_code for path in probes} == {200}
                assert http.get("/ready").json()["store"] == "up"
                assert http.get("/v1/models").status_code == 401
                assert http.get("/metrics", headers={"x-api-key": "sk-ADMIN_KEY"}).status_code == 200
            eventually(lambda: query(database, "SELECT version FROM ledger_version"))
        finally:
            gateway.kill()


def test_a_pod_has_time_to_drain():
    delay, timeout = (int(re.search(rf"{flag}=(\d+)s", str(CONTAINER["args"]))[1]) for flag in ("delay", "timeout"))
    probe = CONTAINER["readinessProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] < delay
    assert delay + timeout < POD["terminationGracePeriodSeconds"]


def test_the_image_is_built_with_the_rust_that_the_code_needs():
    version = re.search(r'rust-version = "(.*)"', (ROOT / "Cargo.toml").read_text())[1]
    assert f"FROM rust:{version}-" in DOCKERFILE


def test_the_manuals_examples_load(tmp_path):
    (tmp_path / "routes.toml").write_text("".join(blocks("teams.md", "toml")))
    env = {"ANTHROPIC_API_KEY": "one", "OPERATIONS_KEY": "two"}
    assert subprocess.run([PROGRAM, "check", tmp_path / "routes.toml"], env=env).returncode == 0

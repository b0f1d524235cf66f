"""The manual's links resolve, and its commands run or say that they are not run."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from harness import NO_METADATA_SERVICE
from pages import NOT_RUN, ROOT, blocks

PAGES = sorted({*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("[a-z]*/README.md")})
PROGRAM = Path(shlex.split(os.environ.get("GATEWAY", "switchyard"))[0])
# Their commands need a scripted provider or recorded calls, so the tests of each feature run them.
RUN_WITH_THEIR_FEATURE = {"agents.md", "clouds.md", "costs.md", "deployments.md", "getting-started.md", "quality.md"}
FOLLOWED = re.findall(r'Reader\(laptop, "(.*?)"', (ROOT / "tests/test_guides_followed.py").read_text())
RUN_ELSEWHERE = {ROOT / "README.md", *(ROOT / "docs" / page for page in [*RUN_WITH_THEIR_FEATURE, *FOLLOWED])}


def name(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [name(page) for page in ROOT.glob("docs/*.md") if f"({name(page)})" not in readme] == []


@pytest.fixture
def shell(tmp_path):
    """Runs a script in an empty home folder, with the files that the manual's commands name."""
    whatif = ROOT / "docs/whatif.md"
    (tmp_path / "switchyard.toml").write_text(blocks(whatif, "toml")[0])
    for folder in (".claude/projects", ".codex/sessions"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "greeting.jsonl").write_text(blocks(whatif, "json")[0])
    environment = {"HOME": str(tmp_path), "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"} | NO_METADATA_SERVICE
    return lambda script: subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, timeout=120)


@pytest.mark.parametrize("page", [page for page in PAGES if page not in RUN_ELSEWHERE], ids=name)
def test_commands_run(page, shell):
    for script in blocks(page, "sh"):
        script = script.partition(NOT_RUN)[0]
        assert all(re.match(r"switchyard |echo |  ", line) for line in script.splitlines() if line), script
        assert shell(script).returncode == 0, script


def test_cargo_run_means_the_command():
    metadata = subprocess.check_output(["cargo", "metadata", "--no-deps", "--format-version", "1"], cwd=ROOT)
    assert [it["default_run"] for it in json.loads(metadata)["packages"] if it["default_run"]] == ["switchyard"]


@pytest.mark.parametrize("rules", range(3))
def test_the_examples_of_profiles_load(shell, tmp_path, rules):
    route = 'routes.main = { id = "main", type = "passthrough", target = "small" }'
    examples = blocks("profiles.md", "toml")
    tables = examples[0].partition("rules =")[0] + "rules =" + examples[rules].partition("rules =")[2]
    (tmp_path / "a.toml").write_text(f"schema_version = 1\n{route}\n{tables}")
    assert shell("switchyard check a.toml").returncode == 0


def test_a_teams_config_can_be_looked_into_without_its_secrets(shell, tmp_path):
    more = '[keys]\na.key_env = "A"\nb.key_env = "B"\n[store]\nurl_env = "STORE"\n'
    (tmp_path / "team.toml").write_text((tmp_path / "switchyard.toml").read_text() + more)
    assert shell("switchyard whatif .codex --config team.toml").returncode == 0


def test_a_page_never_takes_a_transcripts_place(shell, tmp_path):
    transcript = tmp_path / ".codex/sessions/greeting.jsonl"
    before = transcript.read_text()
    assert shell("switchyard whatif --config switchyard.toml --html .c*/*/*.jsonl").returncode == 1
    assert shell(f"switchyard whatif --config switchyard.toml --html {transcript} .claude").returncode == 1
    assert transcript.read_text() == before

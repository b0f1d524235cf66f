"""`switchyard status`, and the status line that `launch` gives Claude Code. `conformance/agents` runs the real one."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from harness import CHAT, Script, answer
from metered import MARKUP, used
from pages import text_of

SUBAGENT = {"x-switchyard-is-subagent": "true", "x-switchyard-agent-id": "helper"}
# In Claude Code's place: it asks once, and then prints what its status line shows.
AGENT = """
import json, os, subprocess, sys, time, urllib.request

body = {"model": os.environ["ANTHROPIC_MODEL"], "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
headers = {"content-type": "application/json", "x-claude-code-session-id": "s"}
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()
given = sys.argv[sys.argv.index("--settings") + 1]
setting = json.loads(given if given.startswith("{") else open(given).read()).get("statusLine")
shown = None
while setting and (not shown or "no calls yet" in shown):
    time.sleep(0.1)
    shown = subprocess.check_output(setting["command"], shell=True, input='{"session_id": "s"}', text=True, cwd="/")
print(json.dumps({"setting": setting, "shown": shown}))
"""
OURS = "small · $0.0012 · saved $0.0033 · "


def status(metered, *arguments, **options):
    line, environment = [metered.program, "status", *arguments], {"HOME": str(metered.gateway.folder)}
    done = subprocess.run(line, env=environment, capture_output=True, text=True, check=True, **options)
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def at_home(metered):
    return {"HOME": str(metered.gateway.folder), "PATH": f"{Path(metered.program).parent}:{os.defpath}"}


def test_it_names_the_last_model_and_why_with_the_conversations_cost(metered):
    metered.ask("big", used(1000), session="a")
    reason = metered.ask("auto", used(1000), session="a").headers["x-switchyard-reason"]
    metered.ask("big", used(1000), session="b")
    metered.rows()
    expected = f"small · $0.0057 · saved $0.0033 · {reason}\n"
    assert status(metered, "--conversation", "a") == expected
    assert status(metered, "--claude", input='{"cwd": "/", "session_id": "a"}') == expected
    assert status(metered).startswith("big · $0.0045 · ") and "saved" not in status(metered)
    found = status(metered, "--conversation", "a", "--json")
    assert (found["model"], found["reason"], found["calls"]) == ("small", reason, 2)
    assert (found["cost_usd"], found["estimated_savings_usd"]) == approx((0.0057, 0.0033))
    assert status(metered, "--conversation", "other") == "Switchyard: no calls yet\n"
    assert "`session_id` on standard input" in metered.run("status", "--claude").stderr


def test_the_manuals_prompt_shows_it(metered):
    metered.ask("auto", used(1000), session="a")
    metered.rows()
    setting = re.search("`(PS1=.*)`", text_of("agents.md"))[1]
    environment = at_home(metered)
    done = subprocess.run(
        ["bash", "--norc", "-i"], input=setting, env=environment, start_new_session=True, capture_output=True, text=True
    )
    assert OURS in done.stderr


def test_the_manuals_setting_for_claude_code_shows_it(metered):
    metered.ask("auto", used(1000), session="a")
    metered.rows()
    setting = json.loads("{" + re.search('`("statusLine".*)`', text_of("agents.md"))[1] + "}")
    line = setting["statusLine"]["command"]
    shown = subprocess.check_output(line, shell=True, input='{"session_id": "a"}', env=at_home(metered), text=True)
    assert OURS in shown


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_the_manuals_setting_for_tmux_shows_it(metered, tmp_path):
    metered.ask("auto", used(1000), session="a")
    metered.rows()
    (tmp_path / "tmux.conf").write_text(re.search("`(set -g status-right .*?)`", text_of("agents.md"))[1] + "\n")

    def tmux(*words):
        line = [shutil.which("tmux"), "-u", "-S", "socket", "-f", "tmux.conf", *words]
        return subprocess.check_output(line, cwd=tmp_path, env=at_home(metered), text=True)

    tmux("new-session", "-d", "cat")
    try:
        # Only an attached terminal has a status bar, so its command is run by itself.
        command = re.fullmatch(r"#\((.*)\)\n", tmux("show-options", "-gv", "status-right"))[1]
        tmux("run-shell", f"{command} > {tmp_path}/shown")
    finally:
        tmux("kill-server")
    assert OURS in (tmp_path / "shown").read_text()


def test_sub_agents_and_titles_are_paid_for_but_do_not_answer(metered):
    metered.ask("small", used(1000), session="a", headers=SUBAGENT)
    metered.rows()
    assert status(metered).startswith("small · $0.0012")
    metered.ask("big", used(1000), session="a")
    metered.ask("small", used(1000), session="a", headers=SUBAGENT)
    metered.ask("small", used(1000), session="a", headers={"x-switchyard-agent-kind": "title"})
    metered.rows(4)
    assert status(metered).startswith("big · $0.0081")


def test_a_failure_shows_until_a_call_succeeds(metered):
    metered.ask("big", Script.json({}, 400), session="a")
    metered.rows()
    assert status(metered) == "no answer yet · $0.0000 · the last call failed with 400\n"
    metered.ask("small", Script.json({}, 503), used(1000), session="a")
    metered.rows(3)
    assert status(metered).startswith("big · $0.0045 · fallback from small")


def test_a_request_without_a_conversation_stands_alone(metered):
    metered.ask("big", used(1000))
    metered.ask("small", Script.json({}, 503), used(2000))
    metered.rows(3)
    assert status(metered).startswith("big · $0.0075 for one request · ")
    metered.ask("unpriced", used(1000), session="a")
    metered.rows(4)
    metered.query("UPDATE calls SET reason = 'a' || char(27) || '[2J' || char(10) || 'b'")
    assert status(metered) == f"{MARKUP} · cost unknown · a\\u{{1b}}[2J\\nb\n"


def test_the_folder_picks_the_conversation(metered, tmp_path):
    for name in ("outer", "outer/inner", "other"):
        (tmp_path / name / "src").mkdir(parents=True)
        metered.ask("big", used(1000), session=name, headers={"x-switchyard-project": str(tmp_path.resolve() / name)})
    metered.rows()
    expected = {"outer": "outer", "outer/src": "outer", "outer/inner/src": "outer/inner", ".": "other"}
    assert {it: status(metered, "--json", cwd=tmp_path / it)["conversation"] for it in expected} == expected


def test_it_needs_no_ledger_and_changes_none(start_metered, tmp_path):
    metered = start_metered("[ledger]\nenabled = false")
    assert status(metered) == "Switchyard: no calls yet\n" and not metered.ledger.parent.exists()
    assert status(metered, "--json")["calls"] == 0
    assert "no such file" in metered.run("status", tmp_path / "missing").stderr
    released = Path(__file__).parent / "fixtures/ledger-v1.sqlite"
    copy = Path(shutil.copy(released, tmp_path))
    assert " · $0.0447" in status(metered, copy, "--conversation", "a")
    assert copy.read_bytes() == released.read_bytes()


@pytest.fixture
def launch(metered, tmp_path):
    """Launches the stand-in from `launch.work`, with `files` as settings. Both folders need quoting in a shell."""
    home, work, programs = tmp_path / "it's $HOME", tmp_path / "my work", tmp_path / "bin"
    for folder in (home / ".claude", work / ".claude", programs):
        folder.mkdir(parents=True)
    (programs / "claude").write_text(f"#!{sys.executable}\n{AGENT}")
    (programs / "claude").chmod(0o755)

    def run(*flags, user=None, project=None):
        for folder, setting in ((home, user), (work, project)):
            if setting:
                (folder / ".claude/settings.json").write_text(json.dumps({"statusLine": {"type": "command"} | setting}))
        metered.upstream.play(answer(CHAT, used(1000)))
        line = [metered.program, "launch", "claude", "--config", metered.gateway.config_path, "--route", "auto", *flags]
        environment = {"HOME": str(home), "PATH": f"{programs}:{os.defpath}", "UPSTREAM_KEY": "sk-test"}
        return json.loads(subprocess.check_output(line, env=environment, cwd=work, timeout=60))

    run.work, run.ledger = work.resolve(), home / ".local/share/switchyard/ledger.sqlite"
    return run


def test_launch_gives_claude_code_the_line_and_records_its_folder(launch, metered):
    assert launch()["shown"].startswith(OURS)
    (line,) = metered.usage(launch.ledger, "--by", "project", "--json")["lines"]
    assert line["project"] == str(launch.work)


@pytest.mark.parametrize(
    ("own", "lines"),
    [
        ("cat", ['{"session_id": "s"}']),
        ('printf %s "it\'s $((1 + 1))" # a comment', ["it's 2"]),
        ("echo one\necho two; exit 3", ["one", "two"]),
        ("true", []),
        ("echo ((( 'broken", []),
    ],
)
def test_the_users_own_line_stays_above_it(launch, own, lines):
    *above, ours = launch(user={"command": own})["shown"].splitlines()
    assert above == lines and ours.startswith(OURS)


def test_a_projects_line_outranks_the_users(launch):
    ran = launch(user={"command": "echo user", "refreshInterval": 60}, project={"command": "echo project"})
    assert ran["shown"].startswith(f"project\n{OURS}") and ran["setting"]["refreshInterval"] == 60


@pytest.mark.parametrize(
    ("flags", "own"),
    [
        (["--no-status-line"], "echo own"),
        ([], "switchyard status --claude"),
    ],
)
def test_the_setting_can_be_left_alone(launch, flags, own):
    assert launch(*flags, user={"command": own})["setting"] is None


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        (["--setting-sources", "local"], []),
        (["--setting-sources="], []),
        (["--setting-sources=local, user"], ["user"]),
        (["--settings", '{"theme": "dark"}'], ["project"]),
        (["--settings", '{"statusLine": {"type": "command", "command": "echo flag"}}'], ["flag"]),
    ],
)
def test_claude_codes_own_flags_decide_which_line_stays_above_it(launch, arguments, lines):
    ran = launch("--", *arguments, user={"command": "echo user"}, project={"command": "echo project"})
    *above, ours = ran["shown"].splitlines()
    assert above == lines and ours.startswith(OURS)

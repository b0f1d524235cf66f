"""The ledger's file, and `switchyard usage`."""

import csv
import io
import re
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from pytest import approx

from harness import Script, eventually
from metered import chat, used
from pages import text_of

VERSION_1 = Path(__file__).parent / "fixtures/ledger-v1.sqlite"
VERSION = 4


def at(path, more=""):
    return f"[ledger]\npath = '{path}'\n{more}\n"


def start_at(start_metered, path, more=""):
    metered = start_metered(at(path, more))
    metered.ledger = path
    return metered


def test_usage_groups_calls(metered):
    metered.ask("big", used(1000), session="a")
    metered.ask("auto", used(1000), session="a")
    metered.ask("small", used(1000))
    day = time.strftime("%Y-%m-%d", time.gmtime(metered.rows()[0]["time_ms"] / 1000))
    for by, expected in {
        "day": {day: 0.0069},
        "model": {"big": 0.0045, "small": 0.0024},
        "target": {"big": 0.0045, "small": 0.0024},
        "project": {None: 0.0069},
        "route": {"big": 0.0045, "auto": 0.0012, "small": 0.0012},
        "conversation": {"a": 0.0057, None: 0.0012},
        "key": {None: 0.0069},
    }.items():
        report = metered.usage("--by", by, "--json")
        assert {line[by]: line["cost_usd"] for line in report["lines"]} == approx(expected)
        assert metered.usage("--by", by).splitlines()[1].startswith(next(iter(expected)) or "(none)")
    assert metered.usage("--since", day, "--until", day, "--json")["total"]["calls"] == 3
    assert metered.usage("--until", "2d", "--json")["lines"] == []
    assert "such as 2027-01-31" in metered.run("usage", "--since", "31/1/27").stderr


def test_the_manuals_examples_run(metered):
    metered.ask("big", used(1000))
    metered.rows()
    commands = re.findall(r"^switchyard usage(.*)", text_of("costs.md"), re.M)
    assert commands and all("calls" in metered.usage(*flags.split()) for flags in commands)


def test_callers_names_stay_text(metered):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", 'a,"b"', "a;=1", "a\tb"]
    for name in names:
        metered.ask("big", used(1000), session=name)
    metered.rows()
    lines = list(csv.DictReader(io.StringIO(metered.usage("--by", "conversation", "--csv"))))
    assert {line["conversation"] for line in lines} == {"'=1+1", "'+1", "'-1", "'@SUM(A1)", 'a,"b"', "a;'=1", "a\tb"}
    assert [float(line["cost_usd"]) for line in lines] == approx([0.0045] * len(names))
    assert "a\\tb" in metered.usage("--by", "conversation")


def test_usage_adds_up_several_ledgers(start_metered):
    replicas = [start_metered(), start_metered()]
    for replica in replicas:
        replica.ask("big", used(1000))
        replica.rows()
    files = [path for replica in replicas for path in replica.ledger.parent.iterdir()]
    (line,) = replicas[0].usage(*files, replicas[0].ledger, "--by", "model", "--json")["lines"]
    assert (line["calls"], line["cost_usd"]) == (2, approx(0.009))


@pytest.mark.parametrize("status", [400, 403, 500])
@pytest.mark.parametrize("is_asked", [False, True])
def test_prompts_are_kept_only_if_asked(start_metered, is_asked, status):
    metered = start_metered("[ledger]\nrecord_prompts = true" if is_asked else "")
    metered.ask("big", used(2000), messages=chat("my secret plan"))
    metered.ask("big", Script.json({"error": {"message": "cannot read 'my secret plan'"}}, status))
    answered, refused = metered.rows()
    assert (answered["prompt"] == "my secret plan", "secret" in refused["error"]) == (is_asked, is_asked)
    assert any(b"secret" in path.read_bytes() for path in metered.ledger.parent.iterdir()) == is_asked


def test_where_the_ledger_is(start_metered, tmp_path):
    start_metered(env={"XDG_DATA_HOME": str(tmp_path)})
    assert (tmp_path / "switchyard/ledger.sqlite").exists()

    beside = start_metered(at("books/calls.db"))
    assert (beside.gateway.folder / "books/calls.db").exists()
    assert "no calls" in beside.usage("--config", beside.gateway.config_path)

    off = start_metered("[ledger]\nenabled = false")
    assert off.ask("big", used(1)).status_code == 200
    assert "no such file" in off.run("usage").stderr and not off.ledger.parent.exists()


def test_processes_share_a_ledger(start_metered, tmp_path):
    def serve(_):
        metered = start_at(start_metered, tmp_path / "shared.sqlite")
        for _ in range(50):
            metered.ask("big", used(1000))
        return metered

    with ThreadPoolExecutor() as pool:
        metered, *_ = pool.map(serve, range(3))
    assert len({row["request"] for row in metered.rows(150)}) == 150
    assert metered.usage(metered.ledger, "--json")["total"]["cost_usd"] == approx(150 * 0.0045)


def test_calls_outlast_a_kill_and_a_stop(start_metered, tmp_path):
    killed = start_at(start_metered, tmp_path / "ledger")
    killed.ask("big", used(1000))
    killed.rows()
    killed.gateway.process.kill()
    stopped = start_at(start_metered, killed.ledger)
    stopped.ask("big", used(1000))
    stopped.gateway.process.terminate()
    stopped.gateway.process.wait()
    assert stopped.usage(stopped.ledger, "--json")["total"]["calls"] == 2


def test_a_locked_ledger_fails_no_request_and_loses_no_call(start_metered):
    first = start_metered()
    with closing(sqlite3.connect(first.ledger, timeout=20)) as other:
        other.execute("BEGIN EXCLUSIVE")
        second = start_at(start_metered, first.ledger)
        assert [metered.ask("big", used(1000)).status_code for metered in (first, second)] == [200, 200]
        eventually(lambda: "locked" in first.gateway.log)
    first.rows(2)


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux can limit another process")
def test_a_full_disk_fails_no_request_and_loses_no_call(start_metered):
    metered = start_metered(wrapper="""sh -c 'trap "" XFSZ; exec "$@"' sh""")
    process = psutil.Process(metered.gateway.process.pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (4096, limits[1]))
    assert metered.ask("big", used(1000)).status_code == 200
    eventually(lambda: "calls wait in memory" in metered.gateway.log)
    process.rlimit(psutil.RLIMIT_FSIZE, limits)
    metered.rows()
    assert metered.usage("--json")["total"]["calls"] == 1


def test_a_ledger_of_version_1_opens_whole(start_metered, tmp_path):
    metered = start_at(start_metered, shutil.copy(VERSION_1, tmp_path), "retention_days = 100000")
    metered.ask("big", used(1000))
    metered.rows(5)
    lines = metered.usage(metered.ledger, "--by", "conversation", "--json")["lines"]
    assert [(line["conversation"], line["calls"], line["cache_misses"]) for line in lines] == [
        ("a", 2, 1),
        (None, 3, 0),
    ]
    assert [line["cost_usd"] for line in lines] == approx([0.0447, 0.0045])


def test_a_ledger_of_version_1_reports_the_same_before_and_after_its_migration(start_metered, tmp_path):
    path, reader = Path(shutil.copy(VERSION_1, tmp_path)), start_metered()

    def reports():
        groups = ("day", "model", "target", "route", "project", "conversation", "key", "project,target")
        return [reader.usage(path, "--by", by, "--csv") for by in groups]

    before = reports()
    assert path.read_bytes() == VERSION_1.read_bytes()
    migrated = start_at(start_metered, path, "retention_days = 100000")
    assert migrated.query("PRAGMA user_version") == [{"user_version": VERSION}]
    assert reports() == before
    with closing(sqlite3.connect(f"file:{VERSION_1}?immutable=1", uri=True)) as old:
        old.row_factory = sqlite3.Row
        added = dict.fromkeys(["project", "trial", "arm", "user_spoke_again", "failed_tools", "tests_passed"])
        added |= dict.fromkeys(["team", "end_user", "deployment"])
        added |= dict.fromkeys(["background", "number", "later_reply"], 0)
        calls = [dict(row, **added) for row in old.execute("SELECT * FROM calls")]
    assert migrated.rows(4) == calls


def test_gateways_that_start_at_once_migrate_a_ledger_once(start_metered, tmp_path):
    path = shutil.copy(VERSION_1, tmp_path)
    # The lock lets each of them see version 1 before any can change it.
    with closing(sqlite3.connect(path)) as other, ThreadPoolExecutor() as pool:
        other.execute("BEGIN IMMEDIATE")
        gateways = list(pool.map(lambda _: start_at(start_metered, path, "retention_days = 100000"), range(4)))
        for metered in gateways:
            metered.ask("big", used(1000), headers={"x-switchyard-project": "new"})
    metered.rows(8)
    assert metered.usage(path, "--by", "target", "--json")["total"]["calls"] == 8
    lines = metered.usage(path, "--by", "project", "--json")["lines"]
    assert {line["project"]: line["calls"] for line in lines} == {None: 4, "new": 4}


def test_calls_that_wait_in_version_1_are_taken_in(start_metered, tmp_path):
    waiting = Path(shutil.copy(VERSION_1, tmp_path / "ledger.waiting-1f"))
    metered = start_at(start_metered, tmp_path / "ledger", "retention_days = 100000")
    eventually(lambda: not waiting.exists())
    for by in ("model", "project", "target"):
        assert metered.usage(metered.ledger, "--by", by, "--json")["total"]["calls"] == 4


def test_usage_says_what_is_wrong_with_a_folder_or_a_partial_copy(metered, tmp_path):
    def complaint(path):
        done = metered.run("usage", path)
        assert (done.returncode, done.stdout) == (1, "") and str(path) in done.stderr
        return done.stderr

    assert f"it is a folder, and a ledger is a file; name one such as {tmp_path}/ledger.sqlite" in complaint(tmp_path)
    whole = VERSION_1.read_bytes()
    for size in (0, 1, 15, 99, 100, 4095, 4096, 4097, len(whole) // 2, len(whole) - 4096, len(whole) - 1):
        (tmp_path / f"cut-{size}").write_bytes(whole[:size])
        assert re.search("cut short|first bytes were copied", complaint(tmp_path / f"cut-{size}")), size
    with closing(sqlite3.connect(tmp_path / "in-use")) as in_use:
        in_use.executescript("PRAGMA journal_mode = WAL; CREATE TABLE calls (id)")
        assert "`-wal` file" in complaint(shutil.copy(tmp_path / "in-use", tmp_path / "without-log"))


def test_a_plain_copy_of_an_idle_ledger_is_whole(metered, tmp_path):
    metered.ask("big", used(1000))
    metered.rows()
    eventually(lambda: '"calls": 1' in metered.run("usage", shutil.copy(metered.ledger, tmp_path), "--json").stdout)


def test_old_calls_are_deleted(start_metered, tmp_path):
    old = start_at(start_metered, tmp_path / "ledger")
    for session in ("old", "new"):
        old.ask("big" if session == "old" else "small", used(1000), session=session)
    old.rows()
    old.query("UPDATE calls SET time_ms = time_ms - 4 * 86400000 WHERE conversation = 'old'")
    old.query("UPDATE totals SET hour = hour - 4 * 24 WHERE name = 'big'")
    old.query("UPDATE conversation_totals SET hour = hour - 4 * 24 WHERE conversation = 'old'")
    metered = start_at(start_metered, old.ledger, "retention_days = 2")
    eventually(lambda: "old" not in metered.usage(old.ledger, "--by", "conversation").split())
    assert [row["conversation"] for row in metered.rows(1)] == ["new"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (f"user_version = {VERSION + 1}", "upgrade"),
        ("application_id = 7", "another program's"),
        (None, "not a database"),
    ],
)
def test_a_file_that_is_not_understood_is_refused_and_left_untouched(start_metered, tmp_path, change, words):
    path = Path(shutil.copy(VERSION_1, tmp_path))
    if change:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"PRAGMA journal_mode = DELETE; PRAGMA {change}")
    else:
        path.write_text("day,cost\n" * 100)
    before = path.read_bytes()
    metered = start_at(start_metered, path)
    assert metered.ask("big", used(1000)).status_code == 200
    eventually(lambda: words in metered.gateway.log)
    done = metered.run("usage", path)
    assert done.returncode == 1 and words in done.stderr and str(path) in done.stderr
    assert path.read_bytes() == before

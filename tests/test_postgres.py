"""One ledger in a real Postgres. The tests of SQLite that are named here run on it unchanged."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import textwrap
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
import pytest
from pytest import approx

import test_costs
import test_ledger
import test_quality
import test_reports
import test_status
from certificates import Certificates, of_version_1, self_signed
from harness import eventually
from metered import Metered, used
from postgres import PASSWORD, programs, query, run_sql
from team import at_once, switchyard

FIXTURES = Path(__file__).parent / "fixtures"
MIGRATIONS = Path(__file__).parents[1] / "crates/ledger/src/sqlite/migrations"
GROUPS = ("day", "model", "target", "route", "project", "conversation", "key", "team", "end-user", "deployment")


def rows_of(url, sql):
    return query(url, sql) if sql.startswith("SELECT") else run_sql(url, sql)


class OnPostgres(Metered):
    """Its commands read the ledger that its config names."""

    def __init__(self, url, more="", read_at=None):
        super().__init__(os.environ["GATEWAY"], f"[ledger]\nurl_env = 'LEDGER_URL'\n{more}", {"LEDGER_URL": url})
        self.ledger, script = read_at or url, self.gateway.folder / "switchyard"
        flags = f"--config '{self.gateway.config_path}'"
        script.write_text(f"#!/bin/sh\nLEDGER_URL='{self.ledger}' exec '{self.program}' \"$@\" {flags}\n")
        script.chmod(0o700)
        self.program = script

    def query(self, sql):
        return rows_of(self.ledger, sql + " ORDER BY id" if sql == "SELECT * FROM calls" else sql)


@pytest.fixture
def start():
    started = []
    yield lambda *arguments, **options: started.append(made := OnPostgres(*arguments, **options)) or made
    for running in started:
        running.close()


@pytest.mark.parametrize(
    "test",
    [
        test_ledger.test_usage_groups_calls,
        test_reports.test_a_header_names_the_project,
        test_costs.test_a_draft_that_is_served_has_its_reason,
        test_costs.test_an_unknown_price_is_never_zero,
        test_costs.test_a_side_request_hides_no_miss,
        test_status.test_it_names_the_last_model_and_why_with_the_conversations_cost,
        test_status.test_sub_agents_and_titles_are_paid_for_but_do_not_answer,
        test_status.test_a_failure_shows_until_a_call_succeeds,
    ],
)
def test_reports(start, database, test):
    test(start(database))


@pytest.mark.parametrize(
    "test",
    [
        test_quality.test_an_error_has_an_id_that_can_be_scored,
        test_quality.test_a_later_score_replaces_an_earlier_one,
        test_quality.test_the_command_scores_the_latest_conversation_in_its_folder,
        test_quality.test_old_scores_leave_the_sums_with_their_calls,
        test_quality.test_the_stop_lasts_until_a_reset,
        test_quality.test_signs_are_counted_once_and_are_no_scores,
    ],
)
def test_scores(team, database, monkeypatch, test):
    def start(team, config=None):
        gateway = team.start(f"{config or test_quality.route()}{test_quality.KEYS}[ledger]\nurl = '{database}'\n")
        gateway.ledger = database
        [trial] = eventually(lambda: query(database, "SELECT stopped_ms FROM trials"))
        eventually(lambda: not trial["stopped_ms"] or "routing is stopped" in gateway.log)
        return gateway

    monkeypatch.setattr(test_quality, "start", start)
    monkeypatch.setattr(test_quality, "rows", lambda _, sql: [tuple(it.values()) for it in rows_of(database, sql)])
    test(team)


def test_replicas_that_start_at_once_make_the_tables_once(start, database):
    def serve(_):
        replica = start(database)
        for _ in range(10):
            replica.ask("big", used(1000), session="same")
        return replica

    replicas = at_once(4, serve)
    replicas[0].rows(40)
    for by in ("model", "conversation"):
        assert replicas[0].usage("--by", by, "--json")["total"]["cost_usd"] == approx(40 * 0.0045)
    assert not any("already exists" in it.gateway.log or "duplicate" in it.gateway.log for it in replicas)


def test_calls_wait_while_it_is_down_and_across_a_stop(start, postgres, tmp_path):
    postgres.kill()
    stopped, running = start(postgres.url(), f"path = '{tmp_path}/ledger'"), start(postgres.url())
    for replica in (stopped, running):
        assert replica.ask("big", used(1000)).status_code == 200
    eventually(lambda: "calls wait in memory" in running.gateway.log)
    stopped.gateway.process.terminate()
    stopped.gateway.process.wait()
    [waiting] = tmp_path.glob("ledger-postgres-postgres.waiting-*")
    postgres.start()
    running.rows(1)
    start(postgres.url(), f"path = '{tmp_path}/ledger'")
    eventually(lambda: not waiting.exists())
    running.rows(2)
    assert "of-the-ledger" not in running.gateway.log + stopped.gateway.log


def test_a_batch_whose_answer_was_lost_is_not_written_twice(start, common_postgres, database):
    commits = []

    def relay(client):
        """Passes on the first commit of calls, and hangs up before its answer."""
        server, has_calls = socket.create_connection(("127.0.0.1", common_postgres.port)), False

        def answers():
            with client, server, suppress(OSError):
                while data := server.recv(65536):
                    client.sendall(data)

        threading.Thread(target=answers, daemon=True).start()
        with suppress(OSError):
            while data := client.recv(65536):
                has_calls |= b"INSERT INTO calls" in data
                if has_calls and b"COMMIT" in data:
                    commits.append(data)
                    has_calls = False
                    if len(commits) == 1:
                        client.shutdown(socket.SHUT_RDWR)
                server.sendall(data)

    def accept(listener):
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=listener.accept()[:1], daemon=True).start()

    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        relayed = common_postgres.url(database.rpartition("/")[2], listener.getsockname()[1])
        metered = start(relayed, read_at=database)
        metered.ask("big", used(1000))
        eventually(lambda: len(commits) == 2 and "being written again" in metered.gateway.log)
    metered.rows(1)
    assert metered.usage("--json")["total"]["calls"] == 1


@pytest.mark.parametrize("version", [1, 3, 4])
def test_a_file_imports_with_the_same_sums_however_often(database, tmp_path, start_metered, version):
    path = Path(shutil.copy(FIXTURES / f"ledger-v{1 if version == 3 else version}.sqlite", tmp_path))
    if version == 3:
        # As a gateway of that version upgraded it.
        steps = "".join(step.read_text() for step in sorted(MIGRATIONS.glob("[23]-*.sql")))
        with closing(sqlite3.connect(path)) as file:
            file.executescript(f"{steps}PRAGMA user_version = 3")
    stored = path.read_bytes()

    def reports(ledger):
        by = [switchyard("usage", ledger, "--by", by, "--json") for by in (*GROUPS, "project,model")]
        rounded = {"parse_float": lambda number: round(float(number), 9)}
        return [json.loads(done.stdout, **rounded) for done in (*by, switchyard("quality", ledger, "--json"))]

    def run_import():
        done = switchyard("usage", "import", path, "--into", database)
        assert done.returncode == 0 and "of-the-ledger" not in done.stdout, done.stderr
        return done.stdout

    before = reports(path)
    calls = before[0]["total"]["calls"]
    assert calls >= 4 and f"calls added: {calls}, there already: 0" in run_import()
    assert path.read_bytes() == stored
    # A gateway upgrades the file, and its calls are still known.
    test_ledger.start_at(start_metered, path, "retention_days = 100000")
    assert f"calls added: 0, there already: {calls}" in run_import()
    assert reports(database) == reports(path) == before


def restart_with_tls(postgres, certificate, key):
    postgres.kill()
    files = postgres.write("cert", certificate), postgres.write("key", key)
    postgres.configure("ssl = on\nssl_cert_file = '{}'\nssl_key_file = '{}'".format(*files))
    (postgres.data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
    postgres.start()


def test_tls_follows_the_sslmode(postgres, tmp_path):
    def complaint(query, host="127.0.0.1"):
        url = postgres.url().replace("127.0.0.1", host)
        return switchyard("usage", "import", source, "--into", f"{url}?hostaddr=127.0.0.1&{query}").stderr

    source, made = shutil.copy(FIXTURES / "ledger-v1.sqlite", tmp_path), Certificates()
    assert complaint("") == "" and "does not support TLS" in complaint("sslmode=require")
    restart_with_tls(postgres, made.certificate, made.key)
    (tmp_path / "right").write_text(made.authority)
    (tmp_path / "wrong").write_text(Certificates().authority)
    right, wrong = (f"sslrootcert={tmp_path}%2F{name}" for name in ("right", "wrong"))
    for accepted in ("", "sslmode=require", f"sslmode=verify-full&{right}"):
        assert complaint(accepted) == "", accepted
    assert complaint(f"sslmode=verify-ca&{right}", "other.invalid") == ""
    assert "not valid for name" in complaint(f"sslmode=verify-full&{right}", "other.invalid")
    assert "no encryption" in complaint("sslmode=disable")
    for refused in ("sslmode=verify-full", f"sslmode=verify-full&{wrong}", f"sslmode=require&{wrong}"):
        assert "certificate" in complaint(refused), refused


@pytest.mark.parametrize("age_in_days", [0, 3])
def test_a_self_signed_certificate_is_trusted_until_it_expires(postgres, tmp_path, age_in_days):
    source, (certificate, key) = shutil.copy(FIXTURES / "ledger-v1.sqlite", tmp_path), self_signed(age_in_days)
    restart_with_tls(postgres, certificate, key)
    # As it is when copied out of YAML.
    (tmp_path / "root").write_text(textwrap.indent(certificate, "  "))
    for mode in ("verify-ca", "verify-full"):
        url = f"{postgres.url()}?sslmode={mode}&sslrootcert={tmp_path}%2Froot"
        complaint = switchyard("usage", "import", source, "--into", url).stderr
        assert "expired" in complaint if age_in_days else complaint == "", complaint


def test_a_certificate_of_version_1_is_refused_with_advice(postgres):
    restart_with_tls(postgres, *of_version_1())
    assert "issue a new one that has a `subjectAltName`" in switchyard("usage", postgres.url()).stderr


def test_a_database_that_cannot_be_used_is_named_without_its_password(common_postgres, database, tmp_path):
    def complaint(url):
        done = switchyard("usage", url)
        assert done.returncode == 1 and "of-the-ledger" not in done.stderr
        return done.stderr

    name = database.rpartition("@")[2]
    assert f"postgres://{name}: it has no ledger yet" in complaint(database)
    assert "password authentication failed" in complaint(database.replace("s3cr", "wrong"))
    assert "`%40`" in complaint(database.replace("%40", "@"))
    assert "'UTF8'" in complaint(common_postgres.create("ENCODING 'LATIN1' TEMPLATE template0"))
    switchyard("usage", "import", shutil.copy(FIXTURES / "ledger-v1.sqlite", tmp_path), "--into", database)
    run_sql(database, "UPDATE ledger_version SET version = version + 1")
    assert "upgrade it" in complaint(database)


def test_a_login_in_the_query_and_a_space_before_the_url_are_read(database, tmp_path):
    source, place = shutil.copy(FIXTURES / "ledger-v1.sqlite", tmp_path), database.rpartition("@")[2]
    for url in (f"postgres://{place}?user=switchyard&password={PASSWORD}", f" {database}"):
        done = switchyard("usage", "import", source, "--into", url)
        assert f"-> postgres://{place}\n" in done.stdout, done.stderr


@pytest.mark.parametrize("scheme", ["postgresql+psycopg", "jdbc:postgresql", "mysql"])
def test_another_kind_of_url_is_not_taken_for_a_file(tmp_path, monkeypatch, scheme):
    source = Path(shutil.copy(FIXTURES / "ledger-v1.sqlite", tmp_path))
    monkeypatch.chdir(tmp_path)
    for command in (["usage"], ["quality"], ["usage", "import", source, "--into"]):
        done = switchyard(*command, f"{scheme}://ann:hidden@127.0.0.1/bills")
        assert "not the URL of a Postgres database" in done.stderr and "hidden" not in done.stderr
    assert not list(tmp_path.glob(f"{scheme}*"))


def test_scores_that_wait_for_it_take_few_threads(team, postgres):
    gateway = team.start(f"[ledger]\nurl = '{postgres.url()}'\n")
    eventually(lambda: query(postgres.url(), "SELECT 1 FROM ledger_version"))
    process, port = psutil.Process(gateway.process.pid), gateway.http.base_url.port
    before, body = process.num_threads(), '{"conversation": "one", "score": 1}'
    head = f"POST /v1/feedback HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-length: {len(body)}\r\n"
    with ExitStack() as stack:
        # The gateway's queries wait until this session ends.
        command = [programs() / "psql", "--no-psqlrc", postgres.url()]
        session = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, text=True))
        print("BEGIN; LOCK calls;", file=session.stdin, flush=True)
        eventually(lambda: query(postgres.url(), "SELECT 1 FROM pg_locks WHERE mode = 'AccessExclusiveLock'"))
        for _ in range(200):
            caller = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            caller.sendall(f"{head}content-type: application/json\r\n\r\n{body}".encode())
        eventually(lambda: query(postgres.url(), "SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert gateway.ask("anyone").status_code == 200
        assert process.num_threads() < before + 150


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("url = 'mysql://a:{}@host/db'", "not the URL of a Postgres database"),
        ("url = 'postgres://a:{}@host/db?sslmode=always'", "`verify-full`"),
        ("url = 'postgres://a:{}@host/db?pool=3'", "unknown option `pool`"),
        ("url = 'postgres://a:{}@host/db'\nurl_env = 'URL'", "either `url` or `url_env`"),
        ("url = 'postgres://a:b@c?{}@host/db'", "`%40`"),
        ("url_env = 'URL'", "`URL` is not set"),
        ("path = 'postgres://a:{}@host/db'", "name a database in `url`"),
    ],
)
def test_a_mistake_in_the_config_is_named(team, table, words):
    complaint = team.complaint(f"[ledger]\n{table.format(PASSWORD.replace('@', ''))}\n")
    assert words in complaint and "of-the-ledger" not in complaint

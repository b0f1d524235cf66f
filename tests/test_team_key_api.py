"""Keys that admins make by API and with `switchyard keys`, and what each key can learn of its usage."""

import json
import subprocess

import pytest

from command import program_path
from harness import CHAT, MESSAGES, Script, ask, eventually
from team import at_once, budget, key, secret

ROOT = key("root", "admin = true")
MONTHLY = {"budget_usd": 0.45, "budget_period": "month"}
SEARCH = "[teams.search]\n" + budget(1)


def ledger(team):
    return f'[ledger]\npath = "{team.folder}/ledger.sqlite"\n'


def call(gateway, method, path, body=None, token=None):
    headers = {"authorization": f"Bearer {token or secret('root')}"}
    return gateway.http.request(method, path, json=body, headers=headers)


def create(gateway, name, **fields):
    reply = call(gateway, "POST", "/v1/keys", {"name": name} | fields)
    assert (reply.status_code, reply.json()["name"], reply.headers["cache-control"]) == (200, name, "no-store")
    return reply.json()["key"]


def send(gateway, token, model="strong", fmt=CHAT, **fields):
    return gateway.post(fmt, ask(fmt, fmt, model=model, max_tokens=100, **fields), {"x-api-key": token}).status_code


def listed(gateway, kind="keys"):
    return {entry["name"]: entry for entry in call(gateway, "GET", "/v1/keys").json()[kind]}


@pytest.fixture(params=["sqlite", "postgres"])
def any_ledger(request, team):
    return ledger(team) if request.param == "sqlite" else f'[ledger]\nurl = "{request.getfixturevalue("database")}"\n'


def test_a_key_is_made_changed_rotated_and_revoked_for_every_replica(team, any_ledger):
    first, second = (team.start(ROOT + any_ledger) for _ in range(2))
    # A slow start may serve before the ledger has been read.
    eventually(lambda: send(first, "sk-unknown") == 401)
    old = create(first, "ci/nightly", routes=["weak"])
    path = "/v1/keys/ci%2Fnightly"

    def holds(token, model, status):
        assert send(first, token, model) == status
        eventually(lambda: send(second, token, model) == status)

    holds(old, "weak", 200)
    holds(old, "strong", 403)
    assert call(first, "PATCH", path, {"routes": None, "admin": True}).json()["routes"] is None
    holds(old, "strong", 200)
    new = call(first, "POST", f"{path}/rotate", token=old).json()["key"]
    holds(old, "weak", 401)
    holds(new, "weak", 200)
    assert call(first, "DELETE", path).status_code == 200
    holds(new, "weak", 401)
    assert (set(listed(second)), call(second, "DELETE", path).status_code) == ({"root"}, 404)

    changes = call(second, "GET", path).json()["changes"]
    assert [(it["action"], it["by"]) for it in changes[::-1]] == [
        ("create", "root"),
        ("update", "root"),
        ("rotate", "ci/nightly"),
        ("revoke", "root"),
    ]
    assert changes[-1]["fields"] == {"routes": ["weak"]}
    first.stop()
    kept = b"".join(file.read_bytes() for file in team.folder.glob("ledger*")) + first.log.encode()
    assert not any(token.encode() in kept for token in (old, new))


def test_a_key_and_its_spending_outlast_a_restart_and_a_rotation(team):
    before = team.start(ROOT + ledger(team))
    assert send(before, create(before, "ann", **MONTHLY)) == 200
    token = call(before, "POST", "/v1/keys/ann/rotate").json()["key"]
    before.stop()
    after = team.start(ROOT + ledger(team))
    assert eventually(lambda: {send(after, token)} - {503}) == {200}
    assert send(after, token) == 429


def test_the_list_says_what_is_spent_and_left_and_who_is_locked_out(team, start):
    gateway = start(ROOT + SEARCH + key("bob", 'team = "search"') + key("old", "expires_at = 2020-01-01"))
    ann = create(gateway, "ann", team="search", expires_at="2999-01-31", **MONTHLY)

    def standing(name, kind="keys"):
        return [listed(gateway, kind)[name][field] for field in ("spent_usd", "left_usd", "locked_out")]

    assert standing("ann") == [0, 0.45, None]
    assert [send(gateway, ann) for _ in range(3)] == [200, 200, 429]
    eventually(lambda: standing("ann") == [0.4, 0.05, "budget"])
    assert call(gateway, "PATCH", "/v1/keys/ann", {"budget_usd": 5}).json()["left_usd"] == 4.6
    assert standing("ann") == [0.4, 4.6, None]
    assert [gateway.ask("bob").status_code for _ in range(4)] == [200, 200, 200, 429]
    eventually(lambda: standing("bob") == [0.6, None, "team_budget"])
    assert (standing("search", "teams"), standing("old")[2]) == ([1, 0, "budget"], "expired")
    keys = listed(gateway)
    assert [keys["ann"][field] for field in ("source", "team", "expires_at")] == [
        "api",
        "search",
        "2999-01-31T00:00:00Z",
    ]
    assert (keys["bob"]["source"], keys["ann"]["renews_at"][7:]) == ("config", "-01T00:00:00Z")
    assert ann not in json.dumps(keys)


def test_wrong_calls_change_nothing_and_say_why(team):
    gateway = team.start(ROOT + SEARCH + key("bob"))
    ann = create(gateway, "ann")
    for method, path, body, status, words in [
        ("POST", "", {"name": "ann"}, 409, "already"),
        ("POST", "", {"name": "bob"}, 409, "config file"),
        ("PATCH", "/bob", {"admin": True}, 409, "config file"),
        ("DELETE", "/bob", None, 409, "config file"),
        ("POST", "/bob/rotate", None, 409, "config file"),
        ("PATCH", "/eve", {"admin": True}, 404, "no key `eve`"),
        ("POST", "/eve/rotate", None, 404, "no key `eve`"),
        ("GET", "/eve", None, 404, "no key `eve`"),
        ("POST", "", {}, 400, "needs a `name`"),
        ("POST", "", [], 400, "JSON object"),
        ("POST", "", {"name": "a" * 129}, 400, "128 bytes"),
        ("POST", "", {"name": "jwt:ann"}, 400, "signed in"),
        ("POST", "", {"name": "x", "key_env": "HOME"}, 400, "leave out `key_env`"),
        ("POST", "", {"name": "x", "budget": 5}, 400, "unknown field `budget`"),
        ("POST", "", {"name": "x", "team": "serch"}, 400, "`search`"),
        ("POST", "", {"name": "x", "routes": ["wek"]}, 400, "no route with the id `wek`"),
        ("POST", "", {"name": "x", "routes": ["r" * 70_000]}, 413, "at most"),
        ("PATCH", "/ann", {"budget_usd": 5}, 400, "needs both"),
        ("PATCH", "/ann", MONTHLY | {"budget_usd": -1}, 400, "must be from 0"),
        ("PATCH", "/ann", {"requests_per_minute": 0}, 400, "`requests_per_minute`"),
        ("PATCH", "/ann", {"expires_at": "soon"}, 400, "a day such as"),
        ("PATCH", "/ann", {"expires": None}, 400, "unknown field"),
        ("PATCH", "/ann", {"name": "anne"}, 400, "renamed"),
        ("PUT", "/ann", {}, 405, "GET, PATCH, DELETE"),
    ]:
        reply = call(gateway, method, f"/v1/keys{path}", body)
        assert (reply.status_code, words in reply.text) == (status, True), (method, path, reply.text)
    for method, path in [("GET", ""), ("POST", ""), ("PATCH", "/ann"), ("DELETE", "/ann"), ("POST", "/ann/rotate")]:
        assert call(gateway, method, f"/v1/keys{path}", {"name": "ann", "admin": True}, ann).status_code == 403
    assert set(listed(gateway)) == {"ann", "bob", "root"}
    assert len(call(gateway, "GET", "/v1/keys/ann").json()["changes"]) == 1


def test_of_admins_who_take_one_name_at_once_one_gets_it(team, any_ledger):
    pair = [team.start(ROOT + any_ledger) for _ in range(2)]
    replies = at_once(6, lambda n: call(pair[n % 2], "POST", "/v1/keys", {"name": "ann"}))
    [token] = [reply.json()["key"] for reply in replies if reply.status_code == 200]
    eventually(lambda: [send(replica, token) for replica in pair] == [200, 200])


def test_a_reload_holds_for_the_keys_of_the_ledger(team):
    gateway = team.start(ROOT + SEARCH)
    ann, bob, cy = create(gateway, "ann", team="search"), create(gateway, "bob"), create(gateway, "cy", **MONTHLY)
    unpriced = team.config(ROOT + key("bob")).replace(", price = { input = 1000, output = 1000 }", "")
    gateway.reload(unpriced)
    assert [send(gateway, token, "weak") for token in (ann, bob, cy, secret("bob"))] == [403, 403, 200, 200]
    assert send(gateway, cy, "strong") == 403
    assert "no team `search`" in listed(gateway)["ann"]["problem"]
    assert call(gateway, "DELETE", "/v1/keys/bob").status_code == 200
    gateway.reload(team.config(ROOT + SEARCH))
    assert [send(gateway, token) for token in (ann, bob, cy)] == [200, 401, 200]


def test_a_gateway_without_keys_does_not_know_these_paths(team):
    closed, relaying = team.start(""), team.start("", top='fallback_client = "chat"')
    team.upstream.responder = lambda seen: Script.json({"relayed": seen.path})
    for method, path in [
        ("GET", "/v1/keys"),
        ("POST", "/v1/keys"),
        ("POST", "/v1/keys/a/rotate"),
        ("POST", "/v1/usage"),
    ]:
        assert call(closed, method, path).json()["error"]["code"] == "endpoint_not_found"
        assert call(relaying, method, path).json() == {"relayed": path}


def test_without_a_ledger_budgets_are_still_shown(team):
    gateway = team.start(ROOT + key("ann", budget(1)) + "[ledger]\nenabled = false\n")
    gateway.ask("ann")
    eventually(lambda: gateway.get("ann", "/v1/usage").json()["key"]["left_usd"] == 0.8)
    assert listed(gateway)["root"]["spent_usd"] is None
    assert "keeps no ledger" in call(gateway, "POST", "/v1/keys", {"name": "bob"}).text


def test_a_key_sees_its_own_usage_and_an_admin_everyones(team):
    gateway = team.start(ROOT + SEARCH + key("ann", 'team = "search"\n' + budget(0.25)) + key("bob"))
    gateway.ask("ann", user="customer-1")
    gateway.ask("ann")
    gateway.ask("bob", "weak", safety_identifier="customer-1")
    for session in "ab":
        agent = json.dumps({"device_id": "d1", "session_id": session})
        gateway.ask("bob", "weak", MESSAGES, metadata={"user_id": agent})

    def costs(who, query):
        report = gateway.get(who, f"/v1/usage?{query}").json()
        return {line[report["by"]]: round(line["cost_usd"], 6) for line in report["lines"]}

    eventually(lambda: costs("root", "by=key") == {"ann": 0.2, "bob": 0.06})
    own = gateway.get("ann", "/v1/usage").json()
    assert [own["key"]["left_usd"], own["team"]["left_usd"], own["total"]["calls"]] == [0.05, 0.8, 1]
    assert [(it["key"], it["cause"], it["count"]) for it in own["refusals"]] == [("ann", "key_budget", 1)]
    assert gateway.get("bob", "/v1/usage").json()["refusals"] == []
    assert costs("ann", "by=key&since=7d") == {"ann": 0.2}
    assert costs("root", "by=team") == {"search": 0.2, None: 0.06}
    assert costs("root", "by=end-user") == {"customer-1": 0.22, "d1": 0.04}
    assert costs("root", "by=model&key=bob") == {"weak": 0.06}
    assert costs("root", "since=2020-01-01&until=2020-12-31") == {}
    assert gateway.get("ann", "/v1/usage?key=bob").status_code == 403
    for query in ("by=colour", "since=yesterday", "group=key", "since=1d&until=2d"):
        assert gateway.get("ann", f"/v1/usage?{query}").json()["error"]["code"] == "invalid_query"


def test_keys_work_while_postgres_is_down_and_budgets_resume_from_it(team, postgres):
    config = ROOT + f'[ledger]\nurl = "{postgres.url()}"\n'
    first = team.start(config)
    ann, bob = create(first, "ann", **MONTHLY), create(first, "bob", **MONTHLY)
    assert [send(first, ann) for _ in range(2)] == [200, 200]
    eventually(lambda: call(first, "GET", "/v1/usage").json()["total"]["calls"] == 2)
    postgres.kill()
    assert [send(first, bob), send(first, "sk-unknown")] == [200, 401]
    assert [call(first, "DELETE", "/v1/keys/bob").status_code, listed(first)["bob"]["left_usd"]] == [503, 0.25]

    second = team.start(config)
    assert [send(second, ann), second.ask("root").status_code] == [503, 200]
    postgres.start()
    dear = ask(CHAT, CHAT, "word " * 100_000, model="strong")
    eventually(lambda: "has $0.0500 left" in second.post(CHAT, dear, {"x-api-key": ann}).text)


def test_a_teams_budget_resumes_from_the_ledger(team):
    config = key("ann", 'team = "search"') + ledger(team)
    before = team.start(config + "[teams.search]\n")
    before.ask("ann")
    before.stop()
    after = team.start(config + "[teams.search]\n" + budget(0.25))
    assert "has $0.0500 left" in after.ask("ann").text


@pytest.fixture
def keys(team):
    gateway = team.start(ROOT + SEARCH)

    def run(*words, token=None, url=None):
        command = [program_path(), "keys", *words, "--url", url or f"{gateway.url}/v1/"]
        env = {"SWITCHYARD_API_KEY": secret("root") if token is None else token}
        return subprocess.run(command, capture_output=True, text=True, env=env)

    run.gateway = gateway
    return run


def test_the_command_has_the_same_verbs(keys):
    name = "Ann & co/1"
    limits = ["--team", "search", "--routes", "weak, strong", "--budget-usd", "$0.45", "--budget-period", "day"]
    token = keys("create", name, *limits, "--expires-at", "2999-01-31").stdout.strip()
    assert send(keys.gateway, token) == 200
    row = "search api 2999-01-31T00:00:00Z - $0.45 a day $0.2000 $0.2500"
    eventually(lambda: row in " ".join(keys("list").stdout.split()))
    assert "search - $1.00 a month $0.2000 $0.8000" in " ".join(keys("usage", token=token).stdout.split())
    changed = json.loads(keys("update", name, "--admin", "--unset", "expires-at,team", "--json").stdout)
    assert [changed[field] for field in ("admin", "expires_at", "team", "budget_usd")] == [True, None, None, 0.45]
    rotated = keys("rotate", name).stdout.strip()
    assert [send(keys.gateway, it, "weak") for it in (token, rotated)] == [401, 200]
    assert keys("revoke", name).stdout == f"The key {name} is revoked.\n"
    assert send(keys.gateway, rotated) == 401
    changes = keys("show", name).stdout.splitlines()[3:]
    assert [line.split()[1:3] for line in changes] == [["root", it] for it in ("revoke", "rotate", "update", "create")]


@pytest.mark.parametrize(("typed", "shown"), [("1,000", "$1000.00"), ("0.005", "$0.005")])
def test_the_command_shows_a_budget_as_it_was_meant(keys, typed, shown):
    keys("create", "ann", "--budget-usd", typed, "--budget-period", "day")
    assert f"{shown} a day" in keys("show", "ann").stdout


def test_the_command_says_what_is_wrong(team, keys):
    for outcome, words in [
        (keys("list", token=""), "set `SWITCHYARD_API_KEY`"),
        (keys("list", token="sk-wrong"), "does not know this key"),
        (keys("list", url="localhost:4000"), "must start with"),
        (keys("list", url=team.start("").url), "has no keys"),
        (keys("create", "ann", "--team", "serch"), "no team `serch`"),
        (keys("update", "root"), "name a field"),
        (keys("revoke", "root"), "config file"),
    ]:
        assert (outcome.returncode, outcome.stdout, words in outcome.stderr) == (1, "", True), outcome.stderr

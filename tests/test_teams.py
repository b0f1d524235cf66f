"""Teams, keys that expire, the count of refusals, and the warning before a budget is spent."""

import time
from datetime import UTC, datetime

import pytest

from harness import Script, Upstream, eventually
from team import SELECTED, budget, key, left, switchyard

CAUSE = "x-switchyard-refusal"
ROOT = key("root", "admin = true")


def members(more="", names=("ann", "bob")):
    return "".join(key(name, f'team = "search"\n{more}') for name in names)


def search(limits):
    return f"[teams.search]\n{limits}\n"


def causes(replies):
    return [reply.headers.get(CAUSE, reply.status_code) for reply in replies]


@pytest.mark.parametrize(
    ("own", "common", "limit"),
    [
        ("requests_per_minute = 2", "requests_per_minute = 3", "requests"),
        ("tokens_per_minute = 300", "tokens_per_minute = 500", "tokens"),
        (budget(0.45), budget(0.65), "budget"),
    ],
    ids=["requests", "tokens", "budget"],
)
def test_a_request_has_to_fit_its_key_and_its_team(team, start, own, common, limit):
    gateway = start(members(own) + search(common) + key("search", own))
    replies = [gateway.ask(who) for who in ("ann", "ann", "ann", "bob", "bob", "search")]
    assert causes(replies) == [200, 200, f"key_{limit}", 200, f"team_{limit}", 200]
    assert (replies[2].status_code, replies[4].status_code) == (429, 429)
    assert "the key `ann`" in replies[2].text
    assert "the team `search`" in replies[4].text
    assert len(team.upstream.seen) == 4


@pytest.mark.parametrize("limit", ["requests_per_minute = 2", "tokens_per_minute = 300", budget(0.45)])
def test_what_a_team_refuses_does_not_count_against_the_key(team, limit):
    gateway = team.start(members(limit) + search(limit))
    assert [gateway.ask(who).status_code for who in ["ann"] * 2 + ["bob"] * 3] == [200, 200, 429, 429, 429]
    gateway.reload(team.config(members(limit) + search("")))
    assert [gateway.ask("bob").status_code for _ in range(3)] == [200, 200, 429]


@pytest.mark.parametrize(
    ("own", "common"),
    [
        (budget(0.35), budget(0.55)),
        ("tokens_per_minute = 300", "tokens_per_minute = 500"),
        ("requests_per_minute = 3", "requests_per_minute = 5"),
    ],
    ids=["budget", "tokens", "requests"],
)
def test_requests_at_once_at_two_replicas_fill_a_team_exactly(team, own, common):
    config = members(own) + search(common) + team.redis().table("timeout_ms = 30000")
    pair = [team.start(config) for _ in range(2)]
    replies = team.all_open(20, lambda n: pair[n % 2].ask("ann" if n < 10 else "bob"))
    served = [[reply.status_code for reply in part].count(200) for part in (replies[:10], replies[10:])]
    assert sorted(served) == [2, 3]


def test_an_output_limit_is_lowered_to_what_the_team_has_left(team):
    gateway = team.start(members(budget(100)) + search(budget(1)))
    assert gateway.ask("ann", "weak", max_tokens=64_000).status_code == 200
    assert 9900 < team.upstream.seen[0].body["max_tokens"] <= 10_000


def test_a_route_moves_to_its_efficient_target_as_the_teams_budget_runs_low(team):
    route = '[routes.thrifty]\nid = "thrifty"\ntype = "stage_router"\npicker = "capable_first"\n'
    route += 'confidence_threshold = 0.5\ncapable_target = "strong"\nefficient_target = "weak"\n'
    gateway = team.start(route + "low_budget = { below = 0.5 }\n" + members(budget(100)) + search(budget(0.5)))
    replies = [gateway.ask(who, "thrifty") for who in ("ann", "ann", "bob")]
    assert [reply.headers[SELECTED] for reply in replies] == ["strong", "strong", "weak"]
    assert "the team's budget" in replies[2].headers["x-switchyard-reason"]


def test_a_teams_spending_outlasts_a_restart(team):
    config = members() + search(budget(1)) + f'[ledger]\npath = "{team.folder}/ledger.sqlite"\n'
    before = team.start(config)
    before.ask("ann")
    before.stop()
    assert left(team.start(config), "bob") == 0.8


def test_a_key_may_use_the_routes_that_both_lists_have(team):
    gateway = team.start(members('routes = ["strong", "weak"]') + search('routes = ["weak", "storing"]'))
    replies = [gateway.ask("ann", route) for route in ("weak", "strong", "storing")]
    assert causes(replies) == [200, "team_route", "key_route"]
    assert (replies[1].status_code, "the team `search` may not" in replies[1].text) == (403, True)
    assert [model["id"] for model in gateway.get("ann", "/v1/models").json()["data"]] == ["weak"]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (key("ann", 'team = "serch"') + search(""), "there is no team `serch`"),
        (search('routes = ["wek"]'), "there is no route with the id `wek`"),
        (search("budget_usd = 5"), "needs both `budget_usd` and `budget_period`"),
        (search("admin = true"), "there is no key `admin`"),
        (search(budget(5)) + '[budget]\nusd = 1\nperiod = "day"', "this team has a budget of its own"),
        (key("ann", 'expires_at = "soon"'), "`expires_at` must be a day such as"),
        ("[budget_warning]\nat = 80", "`at` must be from 0 to 1"),
        ('[budget_warning]\nwebhook_url = "hooks.example/s3cret"', "must start with `https://`"),
    ],
)
def test_mistakes_are_named(team, more, words):
    (path := team.folder / "routes.toml").write_text(team.config(more))
    checked = switchyard("check", "--config", path)
    assert (checked.returncode, words in checked.stderr, "s3cret" in checked.stderr) == (1, True, False), checked.stderr


def test_an_expiry_is_read_however_it_is_written(team):
    ways = ["{}-01-31", '"{}-01-31"', "{}-01-31T18:00:00Z", '"{}-01-31 18:00"', "{}-01-31T18:00:00+02:00"]
    names = {f"key{year}-{n}": way.format(year) for year in (2020, 2999) for n, way in enumerate(ways)}
    gateway = team.start("".join(key(name, f"expires_at = {end}") for name, end in names.items()))
    replies = [gateway.ask(name) for name in names]
    assert causes(replies) == ["expired_key"] * 5 + [200] * 5
    assert (replies[4].status_code, "expired at 2020-01-31T16:00:00Z" in replies[4].text) == (401, True)


def test_a_key_expires_while_the_gateway_runs(team):
    gateway = team.start(key("ann", f"expires_at = {datetime.fromtimestamp(time.time() + 2, UTC).isoformat()}"))
    eventually(lambda: gateway.get("ann", "/v1/models").status_code == 401)


def test_refusals_are_counted_by_key_and_cause(team):
    gateway = team.start(key("ann", 'routes = ["strong"]\n' + budget(0.25)) + ROOT)
    team.upstream.play(Script.json({"error": {"message": "slow down"}}, 429))
    for who, model in [("ann", "strong")] * 4 + [("ann", "weak"), ("ann", "nothing"), ("eve", "weak")]:
        gateway.ask(who, model)
    gateway.get("ann", "/metrics")
    lines = {line for line in gateway.get("root", "/metrics").text.splitlines() if "refusals_total" in line}
    counts = [("ann", "key_budget", 2), ("ann", "key_route", 1), ("ann", "unknown_model", 1), ("ann", "admin_only", 1)]
    counts.append(("", "unknown_key", 1))
    assert lines == {f'switchyard_refusals_total{{key="{who}",cause="{cause}"}} {n}' for who, cause, n in counts}


def test_one_of_two_replicas_warns_once_that_a_budget_runs_out(team):
    hook = team.closing(Upstream())
    hook.responder = lambda _: Script.json({})
    hook.play(Script.json({}, 503))
    warning = '[budget_warning]\nat = 0.5\nwebhook_url_env = "HOOK"\n'
    config = members(budget(1)) + search(budget(2)) + ROOT + warning + team.redis().table("timeout_ms = 30000")
    pair = [team.start(config, env={"HOOK": f"{hook.url}/s3cret?to=ops"}) for _ in range(2)]
    for n, who in enumerate(["ann"] * 4 + ["bob"] * 2):
        assert pair[n % 2].ask(who).status_code == 200
    eventually(lambda: len(hook.seen) == 3)
    told = {(seen.body["kind"], seen.body["name"], seen.body["budget_usd"]): seen.body for seen in hook.seen}
    assert set(told) == {("key", "ann", 1), ("team", "search", 2)}
    assert told["key", "ann", 1]["spent_usd"] >= 0.6
    metrics = "".join(replica.get("root", "/metrics").text for replica in pair)
    assert sorted(line for line in metrics.splitlines() if "budget_warnings_total" in line) == [
        'switchyard_budget_warnings_total{kind="key",name="ann"} 1',
        'switchyard_budget_warnings_total{kind="team",name="search"} 1',
    ]
    for replica in pair:
        replica.stop()
    log = pair[0].log + pair[1].log
    assert (log.count("of its budget of"), "s3cret" in log) == (2, False)

"""The dashboard of a team's gateway, and every screen as a whole, in headless Chromium."""

import re
import subprocess

import pytest

from browser import DESKTOP, PHONE
from command import program_path
from harness import eventually
from team import budget, key, secret

ROOT = key("root", "admin = true")
SCREENS = [
    "overview",
    "conversations",
    "conversations&show=projects",
    "requests",
    "requests&show=refused",
    "requests&show=captured",
    "models",
    "budgets",
    "quality",
]


def spend(gateway, who, calls, session=None):
    """Each call costs $0.20."""
    for _ in range(calls):
        assert gateway.ask(who, headers={"x-switchyard-session-id": session or f"work-of-{who}"}).status_code == 200


def sign_in(page, gateway, who, view="overview"):
    page.open(f"{gateway.url}/ui#period=7d&view={view}")
    page.sign_in(secret(who))
    page.shows("header", who)


def row(page, table, name):
    return next((" ".join(text.split()) for text in page.texts(f"{table} tbody tr") if name in text), "")


def check_screen(page):
    for width, scheme in [(PHONE, "dark"), (DESKTOP, "light")]:
        page.resize(width)
        page.use_scheme(scheme)
        assert (page.cut_off(), page.serious_faults()) == ([], []), (page.driver.current_url, scheme)


def test_an_admin_sees_who_spends_and_who_is_locked_out(page, team):
    keys = key("ann", budget(10) + 'team = "web"') + key("bob", budget(0.25) + 'routes = ["strong"]')
    gateway = team.start(ROOT + keys + key("old", 'expires_at = "2020-01-01"') + f"[teams.web]\n{budget(50)}")
    spend(gateway, "ann", 15)
    spend(gateway, "bob", 1)
    assert [gateway.ask("bob", model).status_code for model in ("strong", "weak", "none")] == [429, 403, 404]
    sign_in(page, gateway, "root")
    page.shows("#warnings", "2 keys locked out", "bob (budget spent)", "old (expired)")
    page.shows("#figures", "0 errors, 3 refused")
    page.shows("#refusals", "bob", "budget is spent", "may not use the route", "No route has")
    page.follow("2 keys locked out")
    page.shows("#keys", "ann")
    assert re.fullmatch(r"ann web active \$10\.00 a month .* \$3\.00 \$7\.00", row(page, "#keys", "ann"))
    assert re.fullmatch(r"bob Locked out: budget spent .* \$0\.20 \$0\.05", row(page, "#keys", "bob"))
    assert row(page, "#teams", "web").endswith("$3.00 $47.00")
    page.follow("bob", "#keys")
    page.shows("#conversations", "work-of-bob")
    assert "ann" not in page.text("main")


def test_an_admin_sees_the_shared_budget(page, team):
    gateway = team.start(ROOT + key("ann") + '[budget]\nusd = 5\nperiod = "month"')
    spend(gateway, "ann", 2)
    sign_in(page, gateway, "root", "budgets")
    page.shows("#shared-budget", "$5.00 a month", "$0.40", "$4.60")


def test_a_user_sees_their_own_calls_and_budget_only(page, team):
    gateway = team.start(ROOT + key("ann", budget(10)) + key("bob", budget(7)) + "[capture]\nkeep = 'all'")
    spend(gateway, "bob", 2, "same")
    spend(gateway, "bob", 1)
    gateway.ask("bob", "none")
    spend(gateway, "ann", 1, "same")
    eventually(lambda: gateway.get("root", "/ui/data/refusals?since=0").json())
    captured = eventually(lambda: gateway.get("root", "/ui/data/context").json()["captured"])
    sign_in(page, gateway, "ann")
    page.shows("#figures", "Last 7 days\n$0.20")
    page.shows("#own-budget", "$10.00 a month", "$9.80")
    assert page.texts("#tabs a") == ["Overview", "Conversations", "Requests", "Models"]

    page.open(f"{gateway.url}/ui#period=7d&view=conversations&key=bob")
    page.shows("#conversations", "same", "$0.20")
    assert "bob" not in page.text("main")

    own = ["context", "budgets", "running", "exchanges", "refusals", "calls", "conversations", "steps", "conversation"]
    for name in [*own, "sums"]:
        for asked in ("", "&key=bob", "&key="):
            query = f"since=0&edges=0&limit=9&id=same&group=key{asked}"
            reply = gateway.get("ann", f"/ui/data/{name}?{query}")
            assert reply.status_code == 200 and not re.search(r'bob|"cost_usd":0\.[468]', reply.text), reply.text
    assert gateway.get("ann", "/ui/data/quality?since=0").status_code == 403
    statuses = [gateway.get(who, f"/ui/data/exchange?id={captured[0]}").status_code for who in ("ann", "root")]
    assert statuses == [404, 200]


def test_a_new_gateway_suggests_no_wildcard_as_a_model(page, team):
    wildcard = """
        [targets.any]
        id = "*"
        llm_client = "chat"
        [routes.a]
        id = "a/*"
        type = "passthrough"
        target = "any"
    """
    page.open(f"{team.start(wildcard).url}/ui")
    page.shows("#welcome", "a/*", '"model":"backed"')


def test_a_wrong_key_is_told_by_the_form_and_a_right_one_can_sign_out(page, team):
    gateway = team.start(ROOT)
    page.open(f"{gateway.url}/ui")
    page.shows("#sign-in", "asks for a key")
    for typed, words in [("   ", "Type or paste"), ("wrong", "does not accept"), ("ключ", "Latin letters")]:
        page.sign_in(typed)
        page.shows("#sign-in #key-problem", words)
    check_screen(page)
    page.sign_in(f" {secret('root')} ")
    page.shows("#welcome", "Bearer $KEY")
    check_screen(page)
    page.follow("Sign out")
    page.shows("#sign-in", "asks for a key")
    page.driver.refresh()
    page.shows("#sign-in", "asks for a key")


def test_each_replica_shows_the_calls_of_both(page, team, database):
    config = ROOT + key("ann", budget(10)) + team.redis().table() + f'[ledger]\nurl = "{database}"\n'
    replicas = [team.start(config) for _ in range(2)]
    for calls, replica in enumerate(replicas, 1):
        spend(replica, "ann", calls)
    for replica in replicas:
        sign_in(page, replica, "root")
        page.shows("#figures", "Last 7 days\n$0.60")
        page.follow("work-of-ann")
        page.shows("#turns", "3 turns", "Turn 3")
        page.follow("Keys and teams")
        page.shows("#keys", "$0.60", "$9.40")


def test_a_new_model_leaves_the_others_their_colours(team):
    gateway = team.start(ROOT)

    def places_after(model):
        gateway.ask("root", model)
        return eventually(
            lambda: model in (now := dict(gateway.get("root", "/ui/data/context").json()["models"])) and now
        )

    assert places_after("weak").items() < places_after("strong").items()


def test_fifteen_models_have_their_own_colours_whatever_the_screen(page, team):
    price = "price = { input = 100, output = 100 }"
    tables = "".join(
        f'[targets.m{n}]\nid = "model-{n}"\nllm_client = "chat"\n{price}\n'
        f'[routes.m{n}]\nid = "m{n}"\ntype = "passthrough"\ntarget = "m{n}"\n'
        for n in range(15)
    )
    gateway = team.start(tables + ROOT + "".join(key(f"key-{n:03}", budget(1 + n)) for n in range(200)))
    for n in range(15):
        gateway.ask(f"key-{n:03}", f"m{n}", headers={"x-switchyard-session-id": f"task-{n}"})
    colours = (
        "return [...document.querySelectorAll('.dot')].map((it) => [it.parentNode.innerText, it.style.background])"
    )
    sign_in(page, gateway, "root", "models")
    eventually(lambda: len(page.run(colours)) == 15)
    all_models = dict(page.run(colours))
    assert len(set(all_models.values())) == 15
    page.open(f"{gateway.url}/ui#view=conversation&id=task-9")
    page.shows("#turns", "model-9")
    assert dict(page.run(colours)) == {"model-9": all_models["model-9"]}

    places = dict(gateway.get("root", "/ui/data/context").json()["models"])
    assert gateway.get("key-009", "/ui/data/context").json()["models"] == [["model-9", places["model-9"]]]

    page.follow("Keys and teams")
    page.shows("main", "201 keys", "Page 1 of 9")
    page.find("#search").send_keys("KEY-19")
    page.shows("main", "10 keys", "key-199")


@pytest.fixture
def demo(tmp_path):
    """The address of its dashboard. It must leave no file behind."""
    command = [program_path(), "demo", "--port", "0"]
    environment = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as running:
        try:
            yield next(found[0] for line in running.stdout if (found := re.search(r"http://\S+/ui", line)))
        finally:
            running.terminate()
    assert (running.returncode, list(tmp_path.iterdir())) == (0, [])


def test_the_demo_fills_every_screen_and_each_is_accessible(page, demo):
    expected = [
        ["demo-large", "demo-small", "nightly (budget spent)", "the scripted model is overloaded"],
        ["fix-parser"],
        ["shop"],
        ["demo-"],
        ["budget is spent"],
        ["429"],
        ["The model changed", "The tools changed", "By deployment"],
        ["platform", "Locked out"],
        ["Routed"],
    ]
    for screen, words in zip(SCREENS, expected, strict=True):
        page.open(f"{demo}#period=7d&view={screen}")
        page.shows("main", *words)
        check_screen(page)
    page.open(f"{demo}#view=conversation&id=fix-parser-1")
    page.shows("#turns", "Turn 7", "passed")
    check_screen(page)
    page.open(f"{demo}#view=requests&show=captured")
    page.find("#exchanges a").send_keys("\n")
    page.shows("#exchange", "What the caller sent")
    check_screen(page)

"""The dashboard of one developer's gateway, in headless Chromium."""

import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

import httpx2
from selenium.webdriver import ActionChains, Keys

from browser import PHONE
from harness import CHAT, Script, answer, eventually
from metered import MARKUP, chat, used

CONVERSATION = '"><script>alert(2)</script>#&id=%'
ERROR = "<b>out</b> of <iframe src=//x>order"
# At any time, it is near noon in one of these.
HALF_HOUR_ZONES = ["Asia/Kolkata", "Australia/Darwin", "Pacific/Marquesas", "America/St_Johns", "Asia/Tehran"]


def spend(metered, dollars, session=None, **more):
    """One call of `small` that costs this much."""
    return metered.ask("small", used(round(dollars * 1_000_000), reply=0), session=session, **more)


def show(page, metered, address=""):
    """Opens the dashboard on what the ledger has, by a clock that is far from midnight."""
    if metered.upstream.seen:
        metered.rows()
    zone = min(HALF_HOUR_ZONES, key=lambda zone: abs(datetime.now(ZoneInfo(zone)).hour - 12))
    page.use_time_zone(zone)
    page.open(f"{metered.gateway.url}/ui#{address}")
    return ZoneInfo(zone)


def bars(page, chart):
    return page.run(f"return [...document.querySelectorAll('{chart} .bar')].map((bar) => bar.ariaLabel)")


@contextmanager
def running_request(metered, session):
    release = threading.Event()
    metered.upstream.responder = lambda _: release.wait(600) and answer(CHAT, used(1000))
    metered.gateway.http.timeout = 600
    with ThreadPoolExecutor() as pool:
        body, headers = {"model": "small", "messages": chat("Hi")}, {"x-switchyard-session-id": session}
        pool.submit(metered.gateway.post, CHAT, body, headers)
        try:
            yield
        finally:
            release.set()


def test_a_conversation_opens_as_a_timeline(page, metered):
    metered.ask("auto", used(10_000), session="a")
    reason = metered.ask("big", used(11_000), session="a", messages=chat("Hi", "Hello", "More"))
    show(page, metered)
    page.shows("#figures", "$0.0447", "−$0.0057", "estimate")
    assert page.texts("#spend .ticks span") == ["$0.06", "$0.03", "$0.00"]
    page.follow("Models", "#tabs")
    page.shows("#misses", "The model changed", "$0.0270")
    page.follow("Conversations", "#tabs")
    page.follow("a", "#conversations")
    page.shows("#turns", "Turn 2", "small", "$0.0102", reason.headers["x-switchyard-reason"], "The model changed")
    loaded = page.run("return performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert loaded and all(address.startswith(metered.gateway.url) for address in loaded)
    assert page.errors() == []


def test_a_new_gateway_says_how_to_use_it(page, start_metered):
    metered = start_metered("quiet = { id = 'quiet', type = 'noop' }")
    assert metered.ask("quiet").status_code == 200
    show(page, metered)
    page.shows("#welcome", f"{metered.gateway.url}/v1", "advised", "quiet answers by itself")
    metered.upstream.play(answer(CHAT, used(1000)))
    metered.upstream.responder = lambda _: answer(CHAT, used(1000, text="APPROVE"))
    subprocess.run(page.text("#welcome pre") + " --fail --noproxy '*'", shell=True, check=True, timeout=60)
    page.shows("#figures", "Today")


def test_days_and_hours_are_the_readers_own(page, metered):
    spend(metered, 4)
    metered.make_older(hours=20)
    spend(metered, 3)
    zone = show(page, metered)
    page.shows("#figures", "Today\n$3.00", "Yesterday\n$4.00")
    assert page.texts("#days td:last-child")[:3] == ["$3.00", "$4.00", "$0.00"]
    called = datetime.fromtimestamp(max(row["time_ms"] for row in metered.rows()) / 1000, zone)
    filled = [bar.split()[:3] for bar in bars(page, "#spend") if "$0.00" not in bar]
    assert filled == [[f"{called:%-I}:00", f"{called:%p}:", "$3.00"]]
    page.follow("7 days")
    page.shows("#figures", "Today\n$3.00", "Last 7 days\n$7.00")
    assert [re.search(r": (\S+)", bar)[1] for bar in bars(page, "#spend")] == ["$0.00"] * 5 + ["$4.00", "$3.00"]


def test_a_conversation_has_the_cost_of_the_period(page, metered):
    spend(metered, 100, "long")
    metered.make_older(hours=21 * 24)
    spend(metered, 1, "long")
    show(page, metered, "view=conversations&period=24h")
    page.shows("#conversations", "long", "$1.00")
    page.follow("30 days")
    page.shows("#conversations", "$101.00")


def test_24_hours_are_whole_at_any_minute(page, metered):
    spend(metered, 100)
    metered.make_older(hours=1)
    spend(metered, 4)
    metered.make_older(hours=23)
    # The page's clock stands a minute short of 24 hours after the later call.
    now = max(row["time_ms"] for row in metered.rows()) + (24 * 60 - 1) * 60_000
    page.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": f"Date.now = () => {now}"})
    show(page, metered, "period=24h")
    page.shows("#figures", "Last 24 hours\n$4.00")


def test_a_dear_conversation_is_found_among_cheap_ones(page, metered):
    spend(metered, 10, "The-Dear-One")
    metered.make_older(hours=2)
    for number in range(30):
        spend(metered, 0.004, f"cheap-{number}")
    show(page, metered)
    page.shows("#conversations tbody tr:first-child", "The-Dear-One", "$10.0000")
    page.follow("All conversations")
    page.follow("Latest")
    page.shows("#conversations tbody tr:first-child", "cheap-")
    page.follow("Next")
    page.shows("main", "31 conversations", "Page 2 of 2", "The-Dear-One")
    page.find("#search").send_keys("dear-o")
    page.shows("main", "1 conversation\n", "The-Dear-One")
    assert page.driver.switch_to.active_element.get_attribute("value") == "dear-o"


def test_focus_selection_and_rows_stay_while_calls_arrive(page, metered):
    for number in range(3):
        spend(metered, 1 + number, f"old-{number}")
    show(page, metered, "view=conversations")
    page.find("#conversations a").send_keys(Keys.TAB)
    page.run("window.read = document.activeElement; getSelection().selectAllChildren(read)")
    spend(metered, 9, "new")
    spend(metered, 5, "old-0")
    page.shows("main", "4 conversations", "$6.00", "New rows wait")
    assert page.run("return [document.activeElement === read, String(getSelection())]") == [True, "old-1"]
    assert page.texts("#conversations a") == ["old-2", "old-1", "old-0"]
    page.run("read.blur(); getSelection().empty()")
    eventually(lambda: page.texts("#conversations a") == ["new", "old-0", "old-2", "old-1"])


def test_a_table_under_the_pointer_takes_the_rows_of_a_new_address(page, metered):
    spend(metered, 2, "dear")
    metered.make_older(hours=1)
    spend(metered, 1, "late")
    show(page, metered, "view=conversations")
    ActionChains(page.driver).move_to_element(page.find("#conversations td")).perform()
    page.run("location.hash += '&show=latest'")
    page.shows("#orders [aria-current]", "Latest")
    assert page.texts("#conversations a") == ["late", "dear"]


def test_the_screen_may_change_while_answers_are_on_their_way(page, metered):
    spend(metered, 1)
    show(page, metered)
    page.shows("#figures", "$1.00")
    # The event of a followed link comes some time after the address has changed. Here it never does.
    page.run("""
        const ask = fetch;
        window.fetch = (...given) => {
            window.fetch = ask;
            history.pushState(null, "", "#view=models");
            return ask(...given);
        }""")
    page.shows("main", "By route")
    assert page.errors() == []


def test_back_and_a_reload_keep_the_place_and_the_period(page, metered):
    for number in range(25):
        spend(metered, 1 + number, f"task-{number:02}")
    show(page, metered, "view=conversations&period=30d")
    page.shows("#conversations", "task-00")
    page.run("scrollTo(0, 200)")
    page.follow("task-12")
    page.shows("#turns", "Turn 1")
    assert (page.driver.title, page.run("return scrollY")) == ("Conversation task-12 · Switchyard", 0)
    for step in (page.driver.back, page.driver.refresh):
        step()
        page.shows("#conversations", "task-00")
        eventually(lambda: page.run("return scrollY") == 200)
        assert (page.driver.title, page.text("#periods [aria-current]")) == ("Conversations · Switchyard", "30 days")


def test_figures_are_marked_as_old_when_the_gateway_stops(page, metered):
    spend(metered, 3, "a")
    show(page, metered)
    page.shows("#figures", "$3.00")
    page.run("scrollTo(0, 10000)")
    metered.gateway.process.kill()
    page.shows("#notice", "does not answer", "These figures are from")
    assert page.run("return scrollY > 100 && document.querySelector('#notice').getBoundingClientRect().top >= 0")
    assert "$3.00" in page.text("main.stale")
    page.run("scrollTo(0, 0)")
    page.follow("90 days")
    page.shows("main", "Nothing could be loaded")
    assert "$" not in page.text("main")


def test_a_running_request_says_so(page, metered):
    show(page, metered)
    page.shows("#welcome", "No model has been called")
    with running_request(metered, "slow"):
        page.shows("#running", "running")
        page.follow("slow", "#running")
        page.shows("#turns", "still running", "small")
    page.shows("#turns", "Turn 1", "$0.0012")


def test_turns_have_their_true_numbers(page, metered):
    for _ in range(53):
        spend(metered, 0.001, "long")
    show(page, metered, "view=conversation&id=long")
    page.shows("#turns", "53 turns", "Turn 51 ", "Turn 53 ")
    assert "Turn 1 " not in page.text("#turns")
    page.follow("Earlier turns")
    page.shows("#turns", "Turn 1 ", "Turn 50 ")


def test_turns_that_are_never_cached_are_misses(page, metered):
    for turn in range(4):
        messages = chat(*[f"Step {number}" for number in range(2 * turn + 1)])
        metered.ask("big", used(50_000 + turn), session="cold", messages=messages)
    show(page, metered, "view=conversation&id=cold")
    page.shows("#turns", "Turn 4")
    assert ["Cache miss" in turn for turn in page.texts("#turns li")] == [False, False, True, True]


def test_a_failure_leads_to_what_was_sent(page, start_metered):
    metered = start_metered("[capture]\nkeep = 'failed'")
    for _ in range(5):
        metered.ask("big", Script.json({"error": {"message": ERROR}}, 500), messages=chat("<i>Why?</i>"))
    show(page, metered)
    page.shows("#warnings", "1 target taken out", "big")
    page.shows(".withheld", "record_prompts = true")
    page.follow("What was sent", "#failures")
    page.shows("main", "Attempt 1", ERROR, "switchyard inspect")
    page.run("for (const part of document.querySelectorAll('details')) part.open = true")
    page.shows("main pre", "<i>Why?</i>")
    assert metered.gateway.UPSTREAM_KEY not in page.text("main")
    assert page.texts("main :is(b, i, iframe)") == []


def test_markup_stays_text(page, start_metered):
    metered = start_metered("[ledger]\nrecord_prompts = true")
    metered.ask("unpriced", used(1000), session=CONVERSATION, messages=chat("<i>Hi</i>"))
    metered.ask("unpriced", Script.json({"error": {"message": ERROR}}, 500), session=CONVERSATION)
    planted = "main :is(img, script, b, i, iframe)"
    show(page, metered)
    page.shows("#failures", MARKUP, CONVERSATION, ERROR)
    page.shows("#models", MARKUP, "unknown")
    page.shows("#price-hint", MARKUP, "price = {")
    assert page.texts(planted) == []
    page.follow("script", "#conversations")
    page.shows("main", "Turn 2", MARKUP, CONVERSATION, ERROR, "<i>Hi</i>")
    assert (page.texts(planted), page.errors()) == ([], [])


def test_amounts_are_whole_on_a_phone(page, metered):
    spend(metered, 12.35, "3f2b8c1e-9d4a-4b7e-8f60-1a2b3c4d5e6f")
    metered.ask("unpriced", used(1000), session="x" * 200)
    page.resize(PHONE)
    for view, table in [("overview", "#conversations"), ("conversations", "#conversations"), ("requests", "#calls")]:
        show(page, metered, f"view={view}")
        page.shows(table, "$12.35", "xxx")
        assert page.cut_off() == []


def test_a_chart_is_read_with_the_keyboard_or_as_a_table(page, metered):
    spend(metered, 2)
    show(page, metered, "period=7d")
    page.find("#spend .bar:last-child").send_keys(Keys.LEFT, Keys.RIGHT)
    page.shows("#spend output", "$2.00")
    page.driver.switch_to.active_element.send_keys(Keys.HOME)
    page.shows("#spend output", "$0.00")
    page.find("#spend summary").send_keys(Keys.ENTER)
    page.shows("#spend table", "$2.00")


def test_ui_shows_a_ledger_with_no_gateway_and_changes_nothing(page, metered):
    metered.ask("big", used(1000), session="first", headers={"x-switchyard-project": "/home/me/shop"})
    metered.ask("big", used(1000), session="b", headers={"x-switchyard-project": MARKUP})
    metered.rows()
    metered.gateway.process.terminate()
    metered.gateway.process.wait()
    # A gateway would delete a call as old as this.
    metered.query("UPDATE calls SET time_ms = 86400000 * 10 WHERE id = 1")
    metered.query("UPDATE conversation_totals SET hour = 240, first_ms = 86400000 * 10 WHERE conversation = 'a'")
    before, home = metered.ledger.read_bytes(), {"HOME": str(metered.gateway.folder)}
    with subprocess.Popen([metered.program, "ui"], env=home, stdout=subprocess.PIPE, text=True) as ui:
        try:
            url = ui.stdout.readline().strip()
            page.open(url.removesuffix("/ui"))
            page.follow("7 days")
            page.shows("#projects", "/home/me/shop", MARKUP, "$0.0045")
            for tab, words in [("Models", "By route"), ("Quality", "Nothing is compared"), ("Requests", "Calls to")]:
                page.follow(tab, "#tabs")
                page.shows("main", words)
            page.open(f"{url}#view=conversation&id=first")
            page.shows("main", "1970", "/home/me/shop", "Turn 1")
            assert page.errors() == []
            assert httpx2.get(url, headers={"host": "rebound.example"}, trust_env=False, timeout=60).status_code == 403
        finally:
            ui.terminate()
    assert (ui.returncode, metered.ledger.read_bytes()) == (0, before)


def test_it_says_when_there_is_no_ledger(page, start_metered):
    page.open(start_metered("[ledger]\nenabled = false").gateway.url + "/ui/")
    page.shows("#notice", "keeps no ledger")

"""Each flow in Chromium, against a live cluster."""

import json
import re
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from ottla import TopicPartition
from ottla.testing import Cluster
from tests.console.browsing import chromium, launched, watched_page
from tests.console.serving import Served
from tests.console.staging import dead_letters, fill
from tests.support.scenes import member, open_transaction

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not chromium(), reason="needs Chromium on the PATH")]

MARKUP = "\"'><img src=x onerror=alert(1) class=planted></textarea></title>"


@pytest.fixture(scope="module")
def browser():
    with launched() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page


def press(page, name):
    """In the dialog, if one is open."""
    scope = page.locator("dialog[open]") if page.locator("dialog[open]").count() else page.locator("main")
    control = scope.locator("a, button").filter(has_text=re.compile(rf"^\s*{name}\s*$"), visible=True).first
    control.wait_for()
    page.wait_for_load_state()  # A button does nothing until the scripts are there.
    control.click()
    page.wait_for_load_state()


def enter(page, **fields):
    for name, value in fields.items():
        scope = "dialog[open]" if page.locator("dialog[open]").count() else "main"
        page.fill(f"{scope} [name={name}]", value)


def told(page, words):
    expect(page.locator("#toasts")).to_contain_text(words)


def test_a_topic_from_its_creation_to_its_deletion(page, console, admin, cluster):
    page.expected = {400}
    page.goto(f"{console.root}/topics")
    press(page, "New topic")
    enter(page, name="life", partitions="2", replication_factor="9")
    press(page, "Create")
    expect(page.locator("dialog[open] .problem")).to_contain_text("INVALID_REPLICATION_FACTOR")
    enter(page, replication_factor="3")
    press(page, "Create")
    told(page, "Created topic life")
    press(page, "Add partitions")
    press(page, "Add")
    told(page, "now has 3 partitions")  # The page may show them while the dialog is still open.
    expect(page.locator("#partitions .leader")).to_have_count(3)
    press(page, "Settings")
    page.get_by_label("Change retention.ms", exact=True).click()
    enter(page, value="7200000")
    press(page, "Save")
    told(page, "Set retention.ms")
    expect(page.locator("tbody tr").first).to_contain_text("7200000 (2h)")
    press(page, "Records")
    page.wait_for_url("**/records")
    press(page, "Send a record")
    enter(page, value="hello")
    press(page, "Send")
    expect(page.locator("#rows")).to_contain_text("hello")
    page.goto(f"{console.root}/topics/life/truncation")
    press(page, "Delete these records")
    press(page, "Delete these records")
    told(page, "Truncated 1 partition")
    assert not cluster.records("life")
    press(page, "Delete")
    enter(page, confirm="life")
    press(page, "Delete the topic")
    told(page, "Deleted topic life")
    assert "life" not in admin.list_topics()


def test_records_are_browsed_searched_downloaded_and_followed(page, console, cluster, producer):
    fill(cluster, producer, "browsed", 60)
    page.goto(f"{console.root}/topics/browsed/records")
    press(page, "Show older records")
    expect(page.locator(".record")).to_have_count(60)
    enter(page, field="n=7")
    press(page, "Find")
    expect(page.locator("#found")).to_have_text("1 record found, searched everything")
    press(page, "Download")
    with page.expect_download() as download:
        press(page, "Download")
    assert json.loads(Path(download.value.path()).read_text())["key"]["data"] == "k7"
    press(page, "Hex")
    expect(page.locator("summary .key")).to_have_text("6b 37")
    page.goto(f"{console.root}/topics/browsed/records")
    press(page, "Live tail")
    expect(page.locator("#found")).to_have_text("Following the end")
    producer.send("browsed", b"fresh").result()
    expect(page.locator(".record").first).to_contain_text("fresh")
    press(page, "Stop the tail")
    expect(page).not_to_have_url(re.compile("tail"))


def test_a_search_shows_its_progress_and_is_cancelled_and_taken_up_again(page, console, cluster, producer, monkeypatch):
    monkeypatch.setattr("ottla.console.views.records._SEARCH_S", 0)
    fill(cluster, producer, "searched", 150, 1)
    held = []
    page.route(re.compile("rest="), lambda route: held.append(route), times=1)
    page.goto(f"{console.root}/topics/searched/records?key=k0")
    expect(page.locator("#progress")).to_be_visible()
    press(page, "Cancel")
    expect(page.locator("#found")).to_have_text("Cancelled: 0 records found, searched 52 of 150 offsets")
    press(page, "Search on")
    expect(page.locator("#found")).to_have_text("1 record found, searched everything")
    held[0].continue_()


def test_a_group_is_found_by_keyboard_reset_and_deleted(page, console, cluster, producer, admin):
    fill(cluster, producer, "read", 10, 1)
    admin.alter_group_offsets("readers", {TopicPartition("read", 0): 8})
    page.goto(console.root)
    page.keyboard.type("gg")
    page.wait_for_url("**/groups")
    page.keyboard.type("/readers")
    page.wait_for_url("**/groups?q=readers")
    expect(page.locator("tbody th a")).to_have_text(["readers"])
    page.locator("h1").click()
    page.keyboard.type("j\n")
    press(page, "Reset offsets")
    page.select_option("[name=to]", "shift")
    enter(page, value="-5")
    expect(page.get_by_role("button", name="Apply")).to_be_disabled()
    press(page, "Preview")
    expect(page.locator("#preview")).to_contain_text("Reads 5 again")
    press(page, "Apply")
    press(page, "Apply")
    expect(page.locator(".tile").first).to_contain_text("7records to read")
    press(page, "Delete")
    press(page, "Delete")
    told(page, "Deleted group readers")


def test_markup_stays_text_wherever_users_can_put_it(page, console, cluster, producer):
    def shows(path, times=1, **query):
        page.goto(f"{console.root}{path}?{urlencode(query)}")
        typed = page.locator("main input").evaluate_all("all => all.map(one => one.value).join()")
        assert (page.locator("main").text_content() + typed).count(MARKUP) >= times
        assert not page.locator(".planted").count()

    page.expected, raw, servers = {400, 404}, MARKUP.encode(), cluster.bootstrap_servers
    dead_letters(cluster, producer, "marked", [MARKUP], MARKUP)
    producer.send("marked", raw, key=raw, headers=[(MARKUP, raw)]).result()
    producer.send("marked", raw, key=raw, delay=3600, delay_id=MARKUP).result()
    with member(servers, MARKUP, "marked", "consumer", **{"client.id": MARKUP}):
        console.until("/group", lambda one: one["partitions"]["items"], id=MARKUP)
        console.until("/groups", lambda one: one["total"], q="marked")
        shows("/group", 3, id=MARKUP)
        shows("/groups")
        shows("/topics/marked")
        shows("/group/reset", 3, id=MARKUP, to="time", value=MARKUP)
    shows("/topics/marked/records", 7, text=MARKUP)
    shows("/topics/marked/records/0/0", 4)
    shows("/topics", q=MARKUP)
    shows("/topics/marked/settings", q=MARKUP)
    shows("/topics/marked/truncation", time=MARKUP)
    expect(page.locator("main")).to_contain_text(f"{MARKUP!r} is no time")
    shows("/brokers/1", q=MARKUP)
    shows("/dead-letters/marked-dlt", 2, error=MARKUP, group=MARKUP)
    shows("/moves/plan", 2, topics=MARKUP, brokers=MARKUP)
    shows("/dead-letters/marked-dlt", 3)
    page.click("summary")
    press(page, "Redrive this letter")
    expect(page.get_by_text("No letter is waiting")).to_be_visible()
    shows("/delayed", 3, topic="marked")
    page.click("summary")
    press(page, "Cancel this record")
    expect(page.locator("#confirm-title")).to_contain_text(MARKUP)
    press(page, "Cancel this record")
    expect(page.get_by_text("No record is waiting")).to_be_visible()
    _producer = open_transaction(servers, "marked", MARKUP)
    shows("/transactions")
    press(page, "Abort")
    press(page, "Abort")
    told(page, MARKUP)
    assert not page.locator(".planted").count()


def test_an_open_row_stays_open_while_others_come_and_go(page, console, cluster, producer):
    def send(delay_id, hours):
        producer.send("rows", b"v", delay=3600 * hours, delay_id=delay_id).result()

    def refresh():
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    cluster.create_topic("rows", 1)
    send("second", 2)
    send("third", 3)
    page.goto(f"{console.root}/delayed?topic=rows")
    page.locator("summary").last.click()
    send("first", 1)
    refresh()
    expect(page.locator("summary")).to_contain_text(["first", "second", "third"])
    expect(page.locator("details[open] summary")).to_contain_text("third")
    console.post("/delayed/cancel", topic="rows", id="second")
    refresh()
    expect(page.locator("summary")).to_have_count(2)
    expect(page.locator("details[open] summary")).to_be_focused()


def test_a_narrow_screen_shows_every_section_and_a_settings_value(browser, console, cluster):
    cluster.create_topic("slim", 1)
    with watched_page(browser, viewport={"width": 360, "height": 700}) as page:
        page.goto(f"{console.root}/topics/slim/settings")
        for part in (page.get_by_role("link", name="Metadata"), page.locator("td.wrap").first):
            expect(part).to_be_in_viewport(ratio=1)
        assert page.locator(".scroll").evaluate("table => table.scrollWidth <= table.clientWidth")


def test_replicas_move_by_a_plan(page, console, cluster, producer):
    fill(cluster, producer, "moved", 4, replicas=[1])
    page.goto(f"{console.root}/moves")
    enter(page, topics="moved", brokers="2")
    press(page, "Make a plan")
    expect(page.locator("#planned .joining")).to_have_text(["2", "2"])
    press(page, "Start moving")
    enter(page, throttle="50MB")
    press(page, "Start")
    expect(page.locator("#job")).to_contain_text("Moved 2 partitions")
    assert cluster.isr("moved") == [2]


def test_an_open_page_follows_a_brokers_death_and_return(page):
    with Cluster(3, {"auto.leader.rebalance.enable": False}) as cluster, Served(cluster.address(1)) as console:
        cluster.create_topic("t", 1, [1, 2, 3])
        page.goto(console.root)
        expect(page.locator("#health")).to_contain_text("Everything is in order")
        cluster.kill(1)
        expect(page.locator("#health")).to_contain_text("Broker 1 is down")
        page.locator("#ailing a").click()
        expect(page.locator("#partitions .behind.preferred")).to_have_count(1)
        cluster.restart(1)
        expect(page.locator("#partitions .synced.preferred")).to_have_count(1)
        page.goto(f"{console.root}/elections")
        press(page, "Elect preferred leaders")
        told(page, "Elected 1 preferred leader")
        assert cluster.leader("t") == 1
        page.close()  # Before the console, which it would report as missing.


def test_an_open_page_keeps_the_last_sample_while_the_cluster_is_away(page, kafka_broker, monkeypatch):
    monkeypatch.setattr("ottla.console.watch._SAMPLER_TIMEOUT_MS", 2000)
    kafka_broker.create_topic("kept")
    with Served(kafka_broker.bootstrap_servers) as console:
        console.until("/topics", lambda one: one["total"])
        page.goto(f"{console.root}/topics")
        kafka_broker.kill()
        expect(page.locator("main")).to_contain_text(re.compile("The cluster does not answer.*kept", re.S))
        assert "This page keeps trying" in console.page("/topics/kept/settings", 503)
        kafka_broker.restart()
        expect(page.locator(".notice")).to_have_count(0)
        page.close()


def test_signing_in_on_a_narrow_screen_and_choosing_a_theme(browser, cluster):
    narrow = {"viewport": {"width": 360, "height": 700}}
    with Served(cluster.bootstrap_servers, password="sesame") as console, watched_page(browser, **narrow) as page:
        page.goto(console.root)
        page.keyboard.type("sesame\n")
        page.wait_for_url(console.root)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.click("#theme")
        page.reload()
        expect(page.locator("html")).to_have_css("color-scheme", "dark")
        page.get_by_label("Sign out").click()
        expect(page.get_by_label("Password")).to_be_visible()

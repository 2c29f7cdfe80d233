"""Who gets in, what they can change, and what stays hidden."""

import base64
import re
import socket
from pathlib import Path

import pytest
from starlette.requests import Request

import ottla
import ottla.console
from ottla.console.config import ClusterConfig, ConsoleConfig, ConsoleError, PortTaken
from ottla.console.failures import Refusal
from ottla.console.guard import Doorkeeper
from ottla.console.routes import ACTIONS, PAGES
from ottla.console.server import listen
from tests.console.serving import Served
from tests.support.processes import BrokerProcess, free_ports
from tests.support.security import Keys, grant, password_of, secured
from tests.support.wire import Wire

CHANGE = {"X-Ottla-Console": "1"}
CREATE = ("POST", "/api/clusters/main/topics", b'{"name": "forged"}')


def test_every_answer_has_a_strict_policy(console):
    for path in ("/clusters/main", "/api/clusters", "/static/logo.svg", "/nothing"):
        headers = console.request("GET", path).headers
        assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self'; style-src 'self';")
        assert headers["X-Content-Type-Options"] == "nosniff"


def test_no_template_has_inline_code_or_unescaped_text():
    templates = list((Path(ottla.console.__file__).parent / "templates").glob("*.html"))
    assert len(templates) > len(PAGES)
    for file in templates:
        assert not re.search(r"\| ?safe|autoescape|<style| style=| on[a-z]+=|<script(?![^>]* src=)", file.read_text())


@pytest.mark.parametrize(
    "headers",
    [
        {},
        CHANGE | {"Origin": "http://elsewhere.example"},
        CHANGE | {"Origin": "http://127.0.0.1:1"},
        CHANGE | {"Origin": "null"},
        CHANGE | {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_another_sites_page_changes_nothing(console, admin, headers):
    assert console.request(*CREATE, headers).json["error"]["code"] == "cross-site"
    assert "forged" not in admin.list_topics()


def test_only_post_makes_changes_and_no_preflight_is_granted(console):
    assert console.request("GET", "/api/clusters/main/group/delete?id=g").status == 405
    assert "Access-Control-Allow-Origin" not in console.request("OPTIONS", CREATE[1]).headers


def test_the_host_is_checked(cluster):
    with Served(cluster.bootstrap_servers, allowed_hosts=("console.example",)) as console:
        for host, status in {
            "localhost:1": 200,
            "[::1]:2": 200,
            "Console.Example": 200,
            "localhost.example": 421,
        }.items():
            reply = console.request("GET", "/clusters/main", headers={"Host": host})
            assert (reply.status, "/clusters/main" in reply.text) == (status, status == 200)


def test_read_only_refuses_every_action_and_offers_none(cluster):
    cluster.create_topic("kept", 1)
    with Served(cluster.bootstrap_servers, read_only=True) as console:
        for path in ACTIONS:
            assert console.post(path.format(topic="kept"), 403)["error"]["code"] == "read-only"
        for path in ("/topics", "/topics/kept", "/topics/kept/records", "/topics/kept/settings"):
            assert not re.search('data-post|method="post" action', console.page(path))


def test_a_password_guards_pages_and_api(cluster):
    with Served(cluster.bootstrap_servers, password="sésame") as console:
        assert console.request("GET", "/api/clusters").status == console.request(*CREATE, CHANGE).status == 401
        login = console.request("GET", "/clusters/main/topics?q=a").headers["Location"]
        assert console.request("POST", login, "password=wrong").status == 401
        signed_in = console.request("POST", login, "password=s%C3%A9same")
        assert signed_in.headers["Location"] == "/clusters/main/topics?q=a"
        assert "HttpOnly" in signed_in.headers["Set-Cookie"]
        assert (
            console.request("POST", "/login?next=//elsewhere.example", "password=s%C3%A9same").headers["Location"]
            == "/"
        )
        cookie = {"Cookie": signed_in.headers["Set-Cookie"].partition(";")[0]}
        basic = {"Authorization": "Basic " + base64.b64encode(":sésame".encode()).decode()}
        assert [console.request("GET", "/api/clusters", headers=one).status for one in (cookie, basic)] == [200, 200]
        console.request("POST", "/api/logout", headers=cookie | CHANGE)
        assert console.request("GET", "/api/clusters", headers=cookie).status == 401


def test_wrong_passwords_shut_the_door_for_a_minute():
    def admits(password):
        headers = [(b"authorization", b"Bearer " + password)]
        return door.admits(Request({"type": "http", "headers": headers, "server": ("", 1), "client": ("a", 1)}))

    now_s = 0
    door = Doorkeeper("right", lambda: now_s)
    assert not any(admits(b"wrong") for _ in range(10))
    with pytest.raises(Refusal, match="too many"):
        admits(b"right")
    now_s = 61
    assert admits(b"right")


def test_it_needs_a_password_off_loopback_and_a_free_port():
    clusters = (ClusterConfig("c", {}),)
    for host in ("0.0.0.0", "::", "", "console.example"):
        with pytest.raises(ConsoleError, match="without a password"):
            ConsoleConfig(clusters, host).check()
    with socket.create_server(("127.0.0.1", 0)) as holder, pytest.raises(PortTaken):
        listen(ConsoleConfig(clusters, port=holder.getsockname()[1]))


def test_acls_hold_and_no_secret_shows(tmp_path):
    ports = free_ports(4)
    with BrokerProcess(tmp_path / "broker", secured(Keys(tmp_path), ports=ports), ports[0]) as broker:
        with ottla.Admin(broker.address) as admin, ottla.Producer(broker.address) as producer:
            for name in ("seen", "unseen"):
                admin.create_topic(name)
                producer.send(name, b"private")
        with Wire(ports[0]) as wire:
            grant(wire, "alice", "Describe topic seen")
        login = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "PLAIN", "sasl_username": "alice"}
        with Served(f"127.0.0.1:{ports[2]}", login | {"sasl_password": password_of("alice")}) as console:
            assert [one["name"] for one in console.get("/topics")["items"]] == ["seen"]
            assert any("ACLs hide" in gap for gap in console.get("")["gaps"])
            for path in ("/topics/seen/records", "/topics/seen/download", "/topics/seen/settings", "/topics/unseen"):
                assert console.get(path, 403)["error"]["code"] == "denied"
            assert "ACLs do not allow" in console.page("/topics/seen/records", 403)
            assert console.post("/topics/seen/delete", 403, confirm="seen")["error"]["code"] == "denied"
            assert console.post("/topics/seen/records", 403, value="x")["error"]["code"] == "denied"
            assert password_of("alice") not in console.page("") + repr(console.config)
        with Served(broker.address) as console:
            settings = console.page(f"/brokers/{console.get('')['controller_id']}")
            assert "Secret" in settings
            assert password_of("alice") not in settings

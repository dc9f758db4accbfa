"""Receivers that refuse, dawdle or keep incidents."""

import email
import socket
import threading
import time
from contextlib import suppress

import pytest
from aiosmtpd.controller import Controller
from apprise.plugins import opsgenie, pagerduty

from faultwatch.app.alarms import outbox
from faultwatch.app.notifications import channels, delivery
from faultwatch.app.notifications.courier import Courier
from tests.harness import Server, eventually, free_port
from tests.plant import Pump


def add(api, kind, url):
    return api.post("/destinations", {"name": kind, "kind": kind, "url": url}, status=201)


class Mailbox:
    def __init__(self):
        self.refused, self.got = {"b@example.com"}, {}

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refused:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        subject = email.message_from_bytes(envelope.content)["subject"]
        for address in envelope.rcpt_tos:
            self.got.setdefault(address[0], []).append(subject.split(":")[0])
        return "250 OK"


@pytest.mark.parametrize("recovers", [True, False])
@pytest.mark.parametrize(
    "to", ["to=a@example.com,b@example.com", "to=a@example.com&cc=b@example.com"]
)
def test_a_refused_recipient_neither_repeats_nor_blocks_the_others_mail(
    api, limited, deliver, to, recovers
):
    smtp = Controller(mailbox := Mailbox(), hostname="127.0.0.1", port=free_port())
    smtp.start()
    try:
        add(api, "apprise", f"mailto://127.0.0.1:{smtp.port}?from=us@example.com&{to}")
        api.send(limited.readings(3, flow=30) + limited.readings(40))
        for _ in range(3):
            deliver(60)
        assert mailbox.got == {"a": ["Alarm", "Cleared"]}
        assert "Recipient 2" in api.get("/destinations")["items"][0]["error"]
        mailbox.refused = set() if recovers else mailbox.refused
        for _ in range(22):
            deliver(60)
    finally:
        smtp.stop()
    assert mailbox.got == dict.fromkeys("ab" if recovers else "a", ["Alarm", "Cleared"])  # noqa: RUF024
    assert api.get("/destinations")["items"][0]["queued"] == 0


def test_a_slow_recipient_gets_one_copy_and_is_waited_for_once(api, db, clock, monkeypatch):
    release, got = threading.Event(), []

    def send(service, message):
        if slow := "b@" in str(service.targets):
            release.wait(60)
        got.append((slow, message.alarms[0]["asset"]))

    def deliver():
        clock.seconds += 60
        return [courier.serve(destination) for destination in courier.due()]

    monkeypatch.setattr(delivery, "WAIT_SECONDS", 0.5)
    monkeypatch.setattr(channels, "_apprise", send)
    courier = Courier(db, "")
    add(api, "apprise", "mailto://127.0.0.1?from=us@example.com&to=b@example.com,c@example.com")
    cross_limits(api, 3)
    for _ in range(3):
        deliver()
    assert got == [(False, f"p{n}") for n in range(3)]
    release.set()
    eventually(lambda: not deliver())
    assert sorted(got[3:]) == [(True, f"p{n}") for n in range(3)]


def cross_limits(api, count):
    for n in range(count):
        api.post(f"/assets/p{n}/features", {"name": "flow", "high": 20})
        api.send(Pump(f"p{n}").readings(1, flow=30))


@pytest.mark.parametrize("status", [422, 500])
def test_messages_that_are_refused_hold_up_no_later_one(api, limited, receiver, deliver, status):
    add(api, "webhook", receiver.url)
    receiver.status = status
    cross_limits(api, 3)
    for _ in range(4):
        deliver(60)
    api.send(limited.readings(1, flow=30))
    tried = len(receiver.attempts)
    deliver(60)
    assert b'"asset":"pump"' in receiver.attempts[tried][1]
    for _ in range(20):
        deliver(60)
    assert api.get("/destinations")["items"][0]["queued"] == (0 if status == 422 else 4)


def test_the_queue_stays_bounded_while_every_recipient_is_away(api, limited, deliver, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_QUEUED", 2)
    to = "to=a@example.com,b@example.com"
    add(api, "apprise", f"mailto://127.0.0.1:{free_port()}?from=us@example.com&{to}")
    for _ in range(5):
        api.send(limited.readings(3, flow=30))
        deliver()
        api.send(limited.readings(400))
    deliver(60)
    assert api.get("/destinations")["items"][0]["queued"] <= 2


def silence(api, clock, wait, deliver, count):
    api.send(
        [x for n in range(count) for x in Pump(f"p{n}", start=clock.seconds - 20).readings(20)]
    )
    for _ in range(4):
        wait(20)
        deliver()


def test_a_fleets_silence_comes_in_small_bodies(api, receiver, deliver, clock, wait):
    add(api, "webhook", receiver.url)
    silence(api, clock, wait, deliver, 100)
    assets = [
        alarm["asset"] for message in receiver.messages for alarm in message["data"]["alarms"]
    ]
    assert sorted(assets) == sorted(f"p{n}" for n in range(100))
    assert max(len(body) for _, body in receiver.attempts) < 20_000
    assert (
        len({headers["webhook-id"] for headers, _ in receiver.attempts})
        == len(receiver.attempts)
        < 10
    )


@pytest.mark.parametrize("url", ["pagerduty://key@secret", "opsgenie://secret"])
def test_each_alarm_is_an_incident_that_gets_closed(
    api, receiver, deliver, clock, wait, monkeypatch, url
):
    for addresses in (pagerduty.PAGERDUTY_API_LOOKUP, opsgenie.OPSGENIE_API_LOOKUP):
        monkeypatch.setitem(addresses, "us", receiver.url)
    add(api, "apprise", url)
    silence(api, clock, wait, deliver, 2)
    api.send(Pump("p1", start=clock.seconds).readings(1))
    deliver(11)
    *opened, closed = receiver.messages
    keys = {m.get("dedup_key") or m["alias"]: "p1" in str(m) for m in opened}
    assert sorted(keys.values()) == [False, True]
    key = max(keys, key=keys.get)
    if url.startswith("pagerduty"):
        assert (closed["event_action"], closed["dedup_key"]) == ("resolve", key)
    else:
        assert receiver.paths[-1] == f"/hook/{key}/close?identifierType=alias"


@pytest.fixture
def trickler():
    """The address of a receiver whose answer never ends, and whether it has been called."""
    called = threading.Event()

    def trickle():
        with suppress(OSError), listener.accept()[0] as connection:
            called.set()
            connection.sendall(b"HTTP/1.1 200 OK\r\nx: ")
            while listener.fileno() >= 0:
                connection.sendall(b"x")
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", called


def test_a_delivery_has_a_deadline(api, trickler, monkeypatch):
    monkeypatch.setattr(delivery, "WAIT_SECONDS", 1)
    add(api, "apprise", trickler[0].replace("http", "json"))
    assert "in time" in api.post("/destinations/apprise/test", status=409)["detail"]


def test_a_trickling_receiver_holds_up_no_shutdown_and_loses_no_message(tmp_path, trickler):
    with Server(tmp_path) as server:
        add(server.api, "webhook", trickler[0])
        server.api.post("/assets/pump/features", {"name": "flow", "high": 20})
        server.api.send(Pump().readings(1, flow=30))
        eventually(trickler[1].is_set)
        server.stop()
        assert server.start().api.get("/destinations")["items"][0]["queued"] == 1

import time

import httpx
from standardwebhooks import Webhook

from tests.harness import Program, eventually, free_port, require
from tests.plant import Pump


def add(api, kind, url):
    return api.post("/destinations", {"name": kind, "kind": kind, "url": url}, status=201)


def events(receiver):
    return [message["type"] for message in receiver.messages]


def test_webhooks_are_signed_and_outlast_an_outage_in_order(api, limited, receiver, deliver, clock):
    clock.seconds = time.time() - 60
    secret = add(api, "webhook", receiver.url)["secret"]
    receiver.status = 500
    api.send(limited.readings(3, flow=30) + limited.readings(40))
    for _ in range(8):
        deliver()
    assert len(receiver.attempts) == 4  # after 1, 2 and 4 seconds
    assert "500" in api.get("/destinations")["items"][0]["error"]
    receiver.status = 200
    deliver(60)
    assert events(receiver) == ["alarm.raised", "alarm.cleared"]
    assert len({headers["webhook-id"] for headers, _ in receiver.attempts}) == 2
    headers, body = receiver.attempts[-1]
    data = Webhook(secret).verify(body, headers)["data"]
    assert "pump" in data["title"] and "flow" in data["title"]
    assert data["alarms"][0]["url"] == f"https://plant.example/ui/alarms/{api.alarms()[0]['id']}"
    assert (
        secret not in api.http.get("/destinations").text
        and "/hook" not in api.http.get("/destinations").text
    )


def test_410_ends_delivery(api, limited, receiver, deliver):
    add(api, "webhook", receiver.url)
    receiver.status = 410
    api.send(limited.readings(3, flow=30) + limited.readings(40))
    deliver()
    deliver(100)
    assert len(receiver.attempts) == 1 and not api.get("/destinations")["items"][0]["enabled"]


def test_history_stays_quiet_and_receivers_hear_a_shelved_alarm_end(
    api, limited, receiver, deliver, clock, wait
):
    add(api, "webhook", receiver.url)
    api.send(
        limited.readings(3, flow=30) + limited.readings(40) + limited.readings(3, flow=30),
        history=True,
    )
    deliver()
    assert events(receiver) == []
    api.send(limited.readings(1, flow=30))  # the fault goes on, live
    api.post(f"/alarms/{api.alarms()[0]['id']}/shelve", {"until": clock.seconds + 60})
    api.send(limited.readings(40))
    wait(100)
    deliver()
    assert events(receiver) == ["alarm.raised", "alarm.cleared"]


def test_assets_that_fall_silent_together_make_one_message(api, receiver, deliver, clock, wait):
    add(api, "webhook", receiver.url)
    for i in range(6):
        api.send(Pump(f"pump-{i}", start=clock.seconds - 20).readings(20))
        wait(1)
    for _ in range(60):
        wait(0)
        deliver()
    [message] = receiver.messages
    assert message["data"]["title"] == "Alarm: 6 assets have fallen silent"


def test_apprise_and_the_test_message(api, limited, receiver, deliver):
    api.post("/destinations", {"name": "x", "kind": "apprise", "url": "nonsense"}, status=422)
    add(api, "apprise", receiver.url.replace("http", "json"))
    api.post("/destinations/apprise/test")
    api.send(limited.readings(1, flow=30))
    deliver()
    assert [message["title"].split(":")[0] for message in receiver.messages] == ["Test", "Alarm"]
    assert (
        "flow reads" in receiver.messages[1]["message"]
        and "/ui/alarms/" in receiver.messages[1]["message"]
    )
    receiver.status = 500
    assert "not delivered" in api.post("/destinations/apprise/test", status=409)["detail"]


def test_alertmanager_shows_a_long_fault_firing_throughout(api, limited, deliver, clock, tmp_path):
    port, config = free_port(), tmp_path / "alertmanager.yml"
    config.write_text("route: {receiver: none}\nreceivers: [{name: none}]\n")
    run = [
        require("prometheus-alertmanager", "alertmanager"),
        f"--config.file={config}",
        f"--storage.path={tmp_path}",
    ]
    run += [f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]
    with Program(run, port, tmp_path / "log") as alertmanager:
        eventually(lambda: httpx.get(f"{alertmanager.url}/-/ready").is_success)

        def firing():
            return [
                alert["labels"]["asset"]
                for alert in httpx.get(f"{alertmanager.url}/api/v2/alerts").json()
            ]

        add(api, "alertmanager", alertmanager.url)
        clock.seconds = (
            time.time() - 905
        )  # it began a quarter of an hour ago, by Alertmanager's clock
        api.send(limited.readings(1, flow=30))
        deliver()
        assert firing() == []  # what was said then has run out
        for _ in range(15):
            deliver(60)
        assert firing() == ["pump"]
        api.send(limited.readings(40))
        clock.seconds = time.time() + 20  # our clock is ahead of Alertmanager's
        deliver()
        assert firing() == []

        api.send(limited.readings(1, flow=30))
        deliver(0.5)
        assert firing() == ["pump"]
        api.post(f"/alarms/{api.alarms()[0]['id']}/shelve", {"until": clock.seconds + 600})
        deliver(0.5)
        eventually(lambda: firing() == [])

import pytest

from faultwatch.app.notifications.courier import Courier
from tests.plant import Pump
from tests.receiver import Receiver


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture
def deliver(db, clock):
    def deliver(after=1):
        clock.seconds += after
        courier = Courier(db, "https://plant.example")  # a new one each time, as after a restart
        for destination in courier.due():
            courier.serve(destination)

    return deliver


@pytest.fixture
def limited(api):
    api.post("/assets/pump/features", {"name": "flow", "high": 20})
    return Pump()

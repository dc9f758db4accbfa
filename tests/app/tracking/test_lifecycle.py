from hypothesis import given, settings
from hypothesis import strategies as st

from faultwatch.app.tracking import lifecycle
from faultwatch.app.tracking.lifecycle import Status, step

EVENTS = st.sampled_from(
    [
        *(
            kind(quiet)
            for kind in (lifecycle.Raised, lifecycle.Worsened)
            for quiet in (False, True)
        ),
        lifecycle.WentLive(),
        lifecycle.Ended(),
        lifecycle.Acknowledged("operator"),
        lifecycle.Recalled(None),
        lifecycle.Shelved(1),
        lifecycle.ShelfExpired(),
    ]
)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.lists(EVENTS, max_size=12))
def test_a_receivers_incident_follows_the_alarm(events):
    status, incident = Status(), False
    for event in events:
        status, message = step(status, event)
        incident = {"raised": True, "worsened": True, "cleared": False}.get(message, incident)
        assert status.active or not incident
        assert incident or not status.active or status.quiet or status.shelved_until
        if event == lifecycle.Worsened(quiet=False) and status.active:
            assert message and not (status.acknowledged_by or status.shelved_until)

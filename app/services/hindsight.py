"""How long an alarm's state went on after learning had taken it for healthy."""

from typing import Any

from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Tx
from faultwatch.app.services import versions
from faultwatch.app.services.asset import Asset
from faultwatch.app.services.episodes import GROSS, Delays, Episode, Event, Tracker
from faultwatch.app.services.gauges import Rules
from faultwatch.app.services.stream import Stream
from faultwatch.app.times import LATEST

PAGE_CELLS = 50_000
MOST_PAGES = 20


def true_end(tx: Tx, asset: Asset, alarm: Any) -> int:
    """When the model that raised a cleared alarm would have seen it end."""
    end, model = alarm.end_time, versions.load(tx, asset, alarm.model)
    if model is None:
        return end
    stream = Stream.open(tx, asset, Rules(asset, model.habits), model, end + 1)
    episode = Episode(alarm.start_time, last=end, calm_since=end, raised=True)
    tracker = Tracker(episode)
    # A young model finds much of what follows a little strange. Only what is still as strange as
    # a good part of the alarm belongs to it.
    level = max(alarm.peak_score / GROSS, 1)
    pages = stored.pages(tx, asset.id, asset.width, end + 1, LATEST, PAGE_CELLS // asset.width)
    for _, rows in zip(range(MOST_PAGES), pages, strict=False):
        if scored := stream.score(rows)[1]:
            events = tracker.follow(scored.times, scored.scores / level, Delays())
            if any(event is Event.CLEAR for event, _, _ in events):
                break
    return episode.last

"""How long an alarm's state went on after learning had taken it for healthy."""

from itertools import islice
from typing import Any

import numpy as np

from faultwatch.app.alarms import attribution
from faultwatch.app.alarms import records as alarms
from faultwatch.app.arrays import Floats
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import alarms as table
from faultwatch.app.scoring import registry
from faultwatch.app.scoring.conditioning import SensorRules
from faultwatch.app.scoring.stream import Scored, Stream
from faultwatch.app.times import LATEST
from faultwatch.app.tracking.limits import OFF_READINGS, Delays, Episode, Event, LimitTracker

PAGE_CELLS = 50_000
MOST_PAGES = 20


def true_end(tx: Tx, asset: Asset, alarm: Any) -> int:
    """When the model that raised a cleared alarm would have seen it end."""
    end, model = alarm.end_time, registry.load(tx, asset, alarm.model)
    if model is None:
        return end
    tail = stored.read(tx, asset.id, asset.width, alarm.start_time, end, OFF_READINGS, newest=True)
    if not len(tail):
        return end
    stream = Stream.open(tx, asset, SensorRules(asset, model.profile), model, int(tail.times[0]))
    # A young model finds much of what follows a little strange. Only what is nearly as strange as
    # the alarm's last readings belongs to it, and nothing that another sensor's alarm has claimed.
    columns = np.isin(model.names, list(attribution.blamed(alarm.sensors)))

    def severities(scored: Scored) -> Floats:
        return np.nan_to_num(scored.assessment.severity[:, columns]).max(axis=1, initial=0)

    last = stream.score(tail)[1]
    level = max(float(np.median(severities(last))) / 3, 1) if last else 1
    later = alarms.find(tx, asset, table.c.kind == "anomaly", table.c.start_time > end)
    others = (row for row in later if _leader(row) != _leader(alarm))
    limit = next((row.start_time - 1 for row in others), LATEST)
    episode = Episode(alarm.start_time, end, raised=True)
    tracker = LimitTracker(episode)
    pages = stored.pages(tx, asset.id, asset.width, end + 1, limit, PAGE_CELLS // asset.width)
    for rows in islice(pages, MOST_PAGES):
        if scored := stream.score(rows)[1]:
            events = tracker.follow(scored.times, severities(scored) > level, Delays())
            if any(event is Event.CLEAR for event, _, _ in events):
                break
    return episode.last


def _leader(alarm: Any) -> list[str]:
    return [sensor["name"] for sensor in alarm.sensors[:1]]

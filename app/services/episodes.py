"""Turning scores into episodes, with an on-delay, an off-delay and a deadband."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from faultwatch.app.db.rows import Floats
from faultwatch.app.times import SECOND, Times

# A leap from normal to a score this high raises an alarm at once, whatever the on-delay.
GROSS = 4.0
# With no on-delay set, outliers raise an alarm when their squared scores add up to a gross one's.
# A marginal excursion must then last for about 15 readings, and one at twice the threshold for 4.
EVIDENCE = GROSS**2
# A score above this keeps an episode going, though it is no outlier.
DEADBAND = 0.9
# Calm readings in a row that end an episode: before it is an alarm, and after.
FORGET_READINGS = 5
OFF_READINGS = 30
# A fault that hovers about the threshold is one alarm. So one that never got beyond MARGINAL waits
# for longer while scores stay above HOVERING, and UNSETTLED above those of its baseline.
HOVERING = 0.6
UNSETTLED = 0.08
MARGINAL = 2.5
LINGER_READINGS = 2000
# After this long with no reading (or 100 usual intervals), whatever comes is another episode.
STALE = 30 * 86400 * SECOND
# An alarm's sensors are ranked over this many readings at a time.
REVIEW_READINGS = 8


class Event(Enum):
    RAISE = 1
    REVIEW = 2  # time to look at the sensors again, and at whether it got worse
    CLEAR = 3


@dataclass(frozen=True)
class Delays:
    """In microseconds. `usual` is the score of healthy readings, where alarms may linger."""

    on: int | None = None
    off: int | None = None
    interval: float = math.inf  # between readings, where an episode can go stale
    usual: float | None = None


@dataclass
class Episode:
    """A run of outliers. It is an alarm once `raised`."""

    start: int
    last: int = 0  # the time of the latest outlier
    readings: int = 0
    outliers: int = 0
    evidence: float = 0.0
    calm: int = 0
    calm_since: int = 0
    score: float = 0.0
    peak: float = 0.0
    level: float = 0.0  # the recent outliers' scores, smoothed
    calm_level: float = DEADBAND  # the other readings' scores, smoothed
    raised: bool = False
    next_review: int = 0

    # What the alarm has made of the episode.
    alarm: int | None = None
    noticed_level: float = 0.0
    noticed_at: int = 0  # in `readings`
    noticed_sensors: list[str] = field(default_factory=list)
    weights: dict[str, float] = field(default_factory=dict)
    # Where each sensor lay furthest out: observed, expected, and how many spreads that is.
    sightings: dict[str, list[float]] = field(default_factory=dict)
    verdicts: dict[str, int] = field(default_factory=dict)
    learnt_at: int = 0


@dataclass
class Tracker:
    """Follows one stream of scores. `latest` is the time of the last one that it saw."""

    episode: Episode | None = None
    latest: int | None = None

    def follow(
        self, times: Times, scores: Floats, delays: Delays
    ) -> Iterator[tuple[Event, int, Episode]]:
        """Yield each event with its row. The result does not depend on how rows are batched."""
        for row in self._rows(scores):
            episode, time, score = self.episode, times.item(row), scores.item(row)
            if episode and time - episode.calm_since > max(STALE, 100 * delays.interval):
                if episode.raised:
                    yield Event.CLEAR, row, episode
                episode = self.episode = None
            if episode is None:
                if score <= 1:
                    continue
                episode = self.episode = Episode(time, level=score)
            episode.readings += 1
            leap, episode.score = score - max(episode.score, 1), score
            if score > 1:
                if event := _count_outlier(episode, time, leap, delays.on):
                    yield event, row, episode
            elif score > DEADBAND and episode.raised:
                episode.calm, episode.calm_since = 0, time
            elif _is_over(episode, time, delays):
                self.episode = None
                if episode.raised:
                    yield Event.CLEAR, row, episode

    def _rows(self, scores: Floats) -> Iterator[int]:
        """Every outlier, and the other rows only while an episode is open."""
        row = 0
        for outlier in [*np.flatnonzero(scores > 1).tolist(), len(scores)]:
            while self.episode and row < outlier:
                yield row
                row += 1
            if outlier < len(scores):
                yield outlier
            row = outlier + 1


def _count_outlier(episode: Episode, time: int, leap: float, on_delay: int | None) -> Event | None:
    score = episode.score
    episode.last = episode.calm_since = time
    episode.calm = 0
    episode.outliers += 1
    episode.peak = max(episode.peak, score)
    episode.level += (score - episode.level) / REVIEW_READINGS
    if episode.raised:
        if episode.outliers < episode.next_review:
            return None
        event = Event.REVIEW
    else:
        episode.evidence += min(score, GROSS) ** 2
        lasted = (
            episode.evidence >= EVIDENCE if on_delay is None else time - episode.start >= on_delay
        )
        if not (lasted or leap >= GROSS - 1):
            return None
        episode.raised, event = True, Event.RAISE
    episode.next_review = episode.outliers + min(max(REVIEW_READINGS, episode.outliers // 4), 48)
    return event


def _is_over(episode: Episode, time: int, delays: Delays) -> bool:
    episode.calm += 1
    if not episode.raised:
        return episode.calm >= FORGET_READINGS
    if delays.off is not None:
        return time - episode.calm_since >= delays.off
    usual = delays.usual
    if usual is None or episode.peak >= MARGINAL:
        return episode.calm >= OFF_READINGS
    episode.calm_level += (episode.score - episode.calm_level) / OFF_READINGS
    unsettled = episode.calm_level > max(HOVERING, usual + UNSETTLED)
    return episode.calm >= (LINGER_READINGS if unsettled else OFF_READINGS)

"""How long an asset may say nothing, by the server's clock, before that is an alarm."""

from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.scoring.conditioning import SILENT_FLOOR
from faultwatch.app.scoring.profiles import HOLD_INTERVALS
from faultwatch.app.times import SECOND

# Fewer scans than this show no rhythm, and may be somebody's try with curl.
RHYTHM_READINGS = 10
RECENT = 600 * SECOND


def note_arrival(
    asset: Asset, now: int, previous: int | None, first: int, learnt: float, max_age: float | None
) -> None:
    """New readings arrived, from `first` up to the asset's newest; `previous` was the newest before.

    `learnt` is the interval in its baseline, or 0. Live readings may well come less often.
    """
    state = asset.state
    newest = asset.last_time or 0
    interval = schedule.recent_interval(asset)
    if len(state.gaps) < 2:  # one gap alone may be the months since an import
        interval = min(interval, schedule.LONGEST_STEP)
    interval = max(interval, learnt)
    lag, advanced = now - newest, 0 if previous is None else newest - previous
    # Live data is recent, or keeps pace with our clock on a clock that is wrong.
    keeps_pace = (
        state.lag is not None and advanced >= SECOND / 2 and abs(lag - state.lag) < advanced / 4
    )
    live = keeps_pace or lag < max(RECENT, HOLD_INTERVALS * interval)
    state.lag = lag

    if asset.seen is not None and previous is not None:
        waited = now - asset.seen
        # A logger that uploads hourly leaves no hole in its data; one that was down does.
        buffered = first - previous < waited / 2
        state.upload_gap = max(waited * buffered, state.upload_gap - waited // 20, 0)
    asset.seen = now

    chosen = asset.settings.silent_after if asset.settings.silent_after is not None else max_age
    rhythm = max(state.samples, default=0) >= RHYTHM_READINGS
    if not live or chosen == 0 or (chosen is None and not rhythm):
        state.patience = None
    elif chosen is not None:
        state.patience = int(chosen * SECOND)
    else:
        state.patience = int(max(SILENT_FLOOR, HOLD_INTERVALS * interval, 3 * state.upload_gap))
    asset.patience = state.patience

"""How long an asset may say nothing, by the server's clock, before that is an alarm."""

from faultwatch.app.assets.records import Asset
from faultwatch.app.scoring.conditioning import SILENT_FLOOR
from faultwatch.app.scoring.profiles import HOLD_INTERVALS
from faultwatch.app.times import SECOND

# Fewer readings than this show no rhythm, and may be somebody's try with curl.
RHYTHM_READINGS = 10
RECENT = 600 * SECOND


def note_arrival(
    asset: Asset,
    now: int,
    previous: int | None,
    first: int,
    interval: float | None,
    max_age: float | None,
) -> None:
    """New readings arrived, from `first` up to the asset's newest; `previous` was the newest before."""
    state = asset.state
    newest = asset.last_time or 0
    if interval is None:
        interval = (newest - (asset.first_time or 0)) / max(asset.readings - 1, 1)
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
    if not live or chosen == 0 or (chosen is None and asset.readings < RHYTHM_READINGS):
        asset.patience = None
    elif chosen is not None:
        asset.patience = int(chosen * SECOND)
    else:
        asset.patience = int(max(SILENT_FLOOR, HOLD_INTERVALS * interval, 3 * state.upload_gap))

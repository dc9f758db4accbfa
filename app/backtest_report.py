"""A backtest's result as sentences, a CSV file and a plot."""

from html import escape
from pathlib import Path

import numpy as np

from faultwatch.app.backtest import Result
from faultwatch.app.inputs.files import Table
from faultwatch.app.replay import runs
from faultwatch.app.times import format_time, format_times

ALARMS_LISTED = 20
PLOT_SENSORS = 12
PLOT_POINTS = 4000


def summary(result: Result) -> list[str]:
    scored = ~np.isnan(result.scores)
    lines = [f"{scored.sum():,} readings scored. Models fitted: {result.models}."]
    if scored.any():
        lines.append(
            f"Outliers: {result.outlier[scored].mean():.2%}. In alarm: {result.alarm[scored].mean():.2%}."
        )
    if result.truth is not None:
        faulty = np.not_equal(result.truth, np.array(None))[scored]
        flagged, alarmed = result.outlier[scored], result.alarm[scored]
        if faulty.any():
            f1 = 2 * (flagged & faulty).sum() / (flagged.sum() + faulty.sum())
            lines.append(
                f"Fault readings: {flagged[faulty].mean():.2%} flagged, "
                f"{alarmed[faulty].mean():.2%} in alarm. F1 {f1:.3f}."
            )
        if not faulty.all():
            lines.append(
                f"Healthy readings: {flagged[~faulty].mean():.2%} flagged, {alarmed[~faulty].mean():.2%} in alarm."
            )
    lines.append(
        f"Alarms: {len(result.alarms)}."
        + f" Labels by the operator: {result.labels}." * bool(result.labels)
    )
    for alarm in result.alarms[:ALARMS_LISTED]:
        end = "the end" if alarm["end"] is None else f"{format_time(alarm['end'])[:19]}Z"
        sensors = ", ".join(f"{s['name']} {s['share']:.0%}" for s in alarm["sensors"][:3])
        marks = " (provisional)" * alarm["provisional"]
        lines.append(
            f"  {format_time(alarm['start'])[:19]}Z to {end}: {alarm['kind']}{marks}: {sensors}"
        )
    more = len(result.alarms) - ALARMS_LISTED
    lines += [f"  and {more} more"] * (more > 0)
    lines.append("Sensitivity, as the smallest lasting step that alarms:")
    for sensor in result.sensors:
        why = sensor["unwatched"]
        seen = f"unwatched. {why}" if why else f"{sensor['sensitivity']:.2g} {sensor['unit'] or ''}"
        lines.append(f"  {sensor['name']}: {seen}".rstrip())
    return lines


def write_csv(result: Result, target: Path) -> None:
    with target.open("w", newline="") as file:
        file.write("time,score,outlier,alarm\n")
        for start in range(0, len(result.times), 50_000):
            part = slice(start, start + 50_000)
            columns = (
                format_times(result.times[part]),
                result.scores[part].tolist(),
                result.alarm[part].tolist(),
            )
            file.writelines(
                f"{time},{score!r},{int(score > 1)},{int(alarm)}\n"
                if score == score
                else f"{time},,0,{int(alarm)}\n"
                for time, score, alarm in zip(*columns, strict=True)
            )


def write_plot(result: Result, table: Table, target: Path) -> None:
    """One self-contained page: the score, then the sensors, those behind alarms first."""
    from plotly.subplots import make_subplots

    blamed = [sensor["name"] for alarm in result.alarms for sensor in alarm["sensors"][:3]]
    names = sorted(table.sensors, key=lambda name: -blamed.count(name))[:PLOT_SENSORS]
    columns = [table.sensors.index(name) for name in names]
    values = np.vstack([chunk.values[:, columns] for chunk in table.chunks(20_000)])
    # Each point is the lowest and the highest of its readings, so that no spike disappears.
    everything = np.column_stack([result.scores, values])
    starts = np.arange(0, len(values), max(len(values) // PLOT_POINTS, 1))
    lows, highs = np.fmin.reduceat(everything, starts), np.fmax.reduceat(everything, starts)
    times = format_times(np.repeat(result.times[starts], 2))

    titles = ["Score: above 1 is an outlier", *map(escape, names)]
    figure = make_subplots(
        len(titles), shared_xaxes=True, subplot_titles=titles, vertical_spacing=0.3 / len(titles)
    )
    for row in range(len(titles)):
        y = np.column_stack([lows[:, row], highs[:, row]]).ravel()
        line = {"width": 1, "color": "#44505c"}
        figure.add_scatter(
            x=times, y=y, row=row + 1, col=1, line=line, name="", connectgaps=row > 0
        )
    figure.add_hline(1, row=1, col=1, line={"dash": "dash", "color": "#c2410c", "width": 1})

    def band(start: int, end: int, colour: str, bottom: float) -> dict[str, object]:
        place = {
            "x0": format_time(start),
            "x1": format_time(end),
            "y0": bottom,
            "y1": 1,
            "yref": "paper",
        }
        return {
            "type": "rect",
            **place,
            "fillcolor": colour,
            "line": {"width": 0},
            "layer": "below",
        }

    bands = [
        band(a["start"], a["end"] or table.last, "rgba(234,88,12,.2)", 0) for a in result.alarms
    ]
    if result.truth is not None:
        found = runs(result.times, result.truth)
        bands += [
            band(start, end, "#1f2933", 0.992) for start, end, name in found if name is not None
        ]
    title = "Backtest. Orange: alarms." + " Dark bars on top: faults in the label column." * (
        result.truth is not None
    )
    figure.update_layout(
        shapes=[*figure.layout.shapes, *bands],
        title=title,
        height=150 * len(titles) + 160,
        showlegend=False,
        template="simple_white",
    )
    figure.write_html(target, include_plotlyjs=True)

"""A report's charts. Bokeh draws their axes and curves; titles, legends and the cursor are HTML, which can wrap.

No text of the user's enters them.
"""

import base64
import json
from html import escape
from typing import Any

import numpy as np
from bokeh import embed, models, plotting
from bokeh.resources import Resources

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.intake.guard import MAX_STEP_S
from attennkf_ros.offline.replay.recording import Recording
from attennkf_ros.offline.report.panels import BOUND, Panel, panels_of
from attennkf_ros.offline.trajectory import COLOURS, Trajectory
from attennkf_ros.status import REASONS, reasons_of, status_of

SLOW_POINTS = 12_000  # one every 0.3 s for an hour
NO_ESTIMATE = -1  # in the place of the flags
LEFT_PX, RIGHT_PX, HEIGHT_PX, ROUTE_PX = 60, 10, 130, 300  # report.css leaves room, and lays the cursor, by the same
_COLOURS = COLOURS | {BOUND: "#c9dcf2", "error": COLOURS["/odom"]}
_AXIS_COLOURS = "#c0392b", "#1e8449", "#1a73c9", "#7d3c98"


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


class _TimeBase:
    """The instants at which curves are kept, with a NaN at each end of a gap."""

    def __init__(self, name: str, t: Array, every: int, gaps: Array) -> None:
        ends = (gaps + (1e-6, -1e-6)).ravel()
        self.name, self._every, self._ends = name, every, np.searchsorted(t[::every], ends)
        self.t = _packed(np.insert(t[::every], self._ends, ends), "<f8")

    def packed(self, values: Array) -> str:
        return _packed(np.insert(values[:: self._every], self._ends, np.nan), "<f4")


def _figure(name: str, **options: Any) -> Any:
    return plotting.figure(name=name, sizing_mode="stretch_width", tools="", toolbar_location=None, **options)


def _key(name: str, colour: str) -> str:
    return f'<button class="key" data-name="{name}"><i style="background:{colour}"></i>{name} <b></b></button>'


def _chart(panel: Panel, base: _TimeBase) -> tuple[dict[str, Any], str]:
    """What report.js needs of it, and its legend. The figure is empty: the page fills it with what is in view."""
    borders = {"min_border_left": LEFT_PX, "min_border_right": RIGHT_PX, "min_border_top": 4}
    y_range = (0, len(panel.curves) if panel.has_lanes else 1)
    figure = _figure(panel.key, x_range=(0, 1), y_range=y_range, height=HEIGHT_PX, **borders)
    figure.axis.minor_tick_line_color, figure.axis.formatter = None, models.BasicTickFormatter(use_scientific=False)
    figure.yaxis.ticker.desired_num_ticks = 4
    view, curves, legend = models.ColumnDataSource({name: [] for name in ("t", *panel.curves)}), [], ""
    for k, (name, values) in enumerate(panel.curves.items()):
        colour, floor = _COLOURS.get(name, _AXIS_COLOURS[k]), len(panel.curves) - 1 - k if panel.has_lanes else 0
        if is_area := panel.has_lanes or name == BOUND:
            figure.varea("t", floor, name, source=view, color=colour)
        else:
            figure.line("t", name, source=view, color=colour, line_width=1.3)
        curves.append({"name": name, "values": base.packed(values), "floor": floor if is_area else None})
        legend += _key(name, colour)
    if panel.has_lanes:
        figure.yaxis.ticker = [k + 0.4 for k in range(len(curves))]
        figure.yaxis.major_label_overrides = {k + 0.4: name for k, name in enumerate(reversed(panel.curves))}
        figure.ygrid.visible = False
    chart = {"key": panel.key, "unit": panel.unit, "lanes": panel.has_lanes, "base": base.name, "curves": curves}
    return chart | {"item": embed.json_item(figure)}, legend


def _route(routes: dict[str, Array], base: _TimeBase) -> dict[str, Any]:
    figure = _figure("route", height=ROUTE_PX, match_aspect=True, x_axis_label="x, m", y_axis_label="y, m")
    columns = {f"{name} {axis}": base.packed(xy[:, k]) for name, xy in routes.items() for k, axis in enumerate("xy")}
    view, marks = (models.ColumnDataSource({name: [0.0] * size for name in columns}) for size in (1, 0))
    for name in routes:
        figure.line(f"{name} x", f"{name} y", source=view, color=COLOURS[name], line_width=2)
    for name in routes:
        figure.scatter(f"{name} x", f"{name} y", source=marks, size=11, color=COLOURS[name], line_color="white")
    curves = [{"name": name} for name in routes]
    return {"item": embed.json_item(figure), "key": "route", "base": base.name, "columns": columns, "curves": curves}


def _status(run: Recording) -> tuple[dict[str, Any], str]:
    """Each change of the status, and a labelled lane for each reason."""
    t, after_gap = run.stamps_s - run.start_s, np.r_[True, np.diff(run.stamps_s) > MAX_STEP_S]
    changed = after_gap | np.r_[True, np.diff(run.flags) != 0]
    gap_starts = np.r_[0.0, t[:-1][after_gap[1:]] + 1e-6]
    starts, found = np.r_[gap_starts, t[changed]], np.r_[np.full(len(gap_starts), NO_ESTIMATE), run.flags[changed]]
    kinds, indices = np.unique(found[np.argsort(starts, kind="stable")], return_inverse=True)

    def lane(level: str, text: str, members: Array) -> str:
        attributes = f'class="lane {level.lower()}" data-kinds="{np.flatnonzero(members).tolist()}"'
        return f'<div {attributes}><p>{escape(text)}</p><div class="plot"><canvas></canvas></div></div>'

    lanes = [lane("OK", "OK", kinds == 0), lane("none", "No estimate: start-up, or a gap", kinds == NO_ESTIMATE)]
    for bit, reason in REASONS.items():
        if (members := (kinds > 0) & (kinds & bit > 0)).any():
            lanes.append(lane(status_of(bit).name, f"{status_of(bit).name}: {reason}", members))
    texts = [
        "no estimate" if kind < 0 else ": ".join([status_of(kind).name, *reasons_of(kind)[:1]])
        for kind in kinds.tolist()
    ]
    return {"t": _packed(np.sort(starts), "<f8"), "kinds": _packed(indices, "<f4"), "texts": texts}, "".join(lanes)


def charts(run: Recording, reference: Trajectory | None, first: list[str]) -> dict[str, str]:
    """HTML for the slots of charts.html. The panels with the keys in `first` come first."""
    t, routes, panels = panels_of(run, reference)
    panels.sort(key=lambda panel: first.index(panel.key) if panel.key in first else len(first))
    gaps = run.gaps - run.start_s
    gaps = gaps[np.sort(np.argsort(gaps[:, 0] - gaps[:, 1])[: SLOW_POINTS // 4])]  # the longest, if there are too many
    fast, slow = _TimeBase("fast", t, 1, gaps), _TimeBase("slow", t, len(t) // SLOW_POINTS + 1, gaps)
    drawn, legends = zip(*(_chart(panel, slow if panel.is_slow else fast) for panel in panels), strict=True)
    status, lanes = _status(run)
    data = {
        "duration": run.stamps_s[-1] - run.start_s,
        "times": {base.name: base.t for base in (fast, slow)},
        "charts": drawn,
    }
    data |= {"route": _route(routes, slow), "status": status}

    explained: set[str] = set()
    history = []
    for panel, legend in zip(panels, legends, strict=True):
        title = ", ".join(filter(None, (panel.title, panel.unit)))
        note = f"<p>{escape(panel.explanation)}</p>" if panel.explanation not in explained else ""
        explained.add(panel.explanation)
        history.append(
            f'<figure id="{panel.key}"><figcaption><h3>{title}</h3>{legend}</figcaption>{note}'
            f'<div class="plot"><div id="{panel.key}-figure" class="drawing"></div></div></figure>'
        )
    return {
        "library": Resources(mode="inline", components=["bokeh"], log_level="error").render_js(),
        "data": json.dumps(data).replace("<", "\\u003c"),
        "route": "".join(_key(name, COLOURS[name]) for name in routes),
        "lanes": lanes,
        "history": "\n".join(history),
    }

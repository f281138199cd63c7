"""A report's charts, drawn by Bokeh. No text of the user's enters them."""

from pathlib import Path
from typing import Any

import numpy as np
from bokeh import embed, models, plotting
from bokeh.document import Document
from bokeh.models.annotations import Label, Legend
from bokeh.resources import Resources

from attennkf_ros.core.compensator.features import RATE_HZ
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.status import REASONS, Status, status_of
from attennkf_ros.tools.replay.recording import Recording
from attennkf_ros.tools.report.panels import BOUND, CONTACT, Panel, panels_of
from attennkf_ros.tools.trajectory import COLOURS, Trajectory

SLOW_POINTS, MAX_SPANS = 12_000, 2000
AXIS_COLOURS = "#c0392b", "#1e8449", "#1a73c9", "#7d3c98"
STATUS_COLOURS = {Status.OK: "#8fd19e", Status.DEGRADED: "#ffd166", Status.INVALID: "#f1948a"}


def _figure(title: str, time: Any, height: int = 110, **options: Any) -> Any:
    chart: Any = plotting.figure(
        name=title,
        title=title,
        x_range=time,
        frame_height=height,
        sizing_mode="stretch_width",
        min_border_left=70,
        min_border_right=110,
        tools="xbox_zoom",
        active_drag="xbox_zoom",
        toolbar_location=None,
        **options,
    )
    return chart


def _spans(t: Array, raised: Array) -> Array:
    """Start and stop of each stretch. If there are too many to draw, the briefest pauses between them are closed."""
    edges = np.flatnonzero(np.diff(np.r_[False, raised, False])).clip(max=len(t) - 1)
    starts, stops = t[edges[::2]], t[edges[1::2]]
    pauses = np.sort(np.argsort(starts[1:] - stops[:-1])[-MAX_SPANS:])
    return np.c_[starts[np.r_[0, pauses + 1]], stops[np.r_[pauses, -1]]]


def _timeline(run: Recording, time: Any) -> Any:
    lanes = {("OK", STATUS_COLOURS[Status.OK]): run.flags == 0}
    for bit, reason in REASONS.items():
        if (raised := run.flags & bit > 0).any():
            lanes[f"{status_of(bit).name}: {reason}", STATUS_COLOURS[status_of(bit)]] = raised
    chart = _figure("Status", time, 26 * len(lanes), y_range=(len(lanes), 0))
    chart.yaxis.visible = chart.ygrid.visible = False
    for lane, ((text, colour), raised) in enumerate(lanes.items()):
        if raised.any():
            starts, stops = _spans(run.stamps_s - run.stamps_s[0], raised).T
            chart.quad(left=starts, right=stops, top=lane + 0.1, bottom=lane + 0.9, color=colour, name=text)
        style: Any = {"text_font_size": "12px", "text_baseline": "middle", "text_color": COLOURS["reference"]}
        chart.add_layout(Label(x=6, x_units="screen", y=lane + 0.5, text=text, **style))
    chart.add_tools(models.HoverTool(tooltips="@left{0.000} to @right{0.000} s", visible=False))
    return chart


class _Curves:
    """Curves on one time base. The page holds them whole, and draws a view that suits the zoom."""

    def __init__(self, t: Array, every: int) -> None:
        self._every = every
        self.whole = models.ColumnDataSource({"t": t[::every].astype("f4")})
        self.view = models.ColumnDataSource({"t": [0.0]})

    def draw(self, panel: Panel, time: Any) -> Any:
        is_contact, items = panel.title == CONTACT, []
        chart = _figure(panel.title, time, y_range=panel.limits or models.DataRange1d())
        for k, (name, values) in enumerate(panel.curves.items()):
            key = f"{panel.title}: {name}"
            self.whole.data[key], self.view.data[key] = values[:: self._every].astype("f4"), [0.0]
            if name == BOUND:
                glyph = chart.varea("t", 0, key, source=self.view, color="#dbe7f5")
            else:
                colour = COLOURS.get(name, AXIS_COLOURS[k])
                glyph = chart.line("t", key, source=self.view, color=colour, line_width=2 if is_contact else 1)
            items.append((name, [glyph]))
        if is_contact:
            chart.yaxis.ticker = list(range(len(panel.curves)))
            chart.yaxis.major_label_overrides = dict(enumerate(reversed(panel.curves)))
        else:
            chart.yaxis.formatter.use_scientific = False
            chart.add_layout(_legend(items), "right")
        return chart


def _legend(items: list[Any]) -> Any:
    style: Any = {"padding": 2, "margin": 2, "label_text_font_size": "11px", "border_line_color": None}
    return Legend(items=items, location="top_left", click_policy="hide", **style)


def _attention(run: Recording, time: Any) -> Any:
    """Resampled evenly, since an image's columns are."""
    t, weights = run.attention[:, 0] - run.stamps_s[0], run.attention[:, :0:-1]
    weights, span_s = weights[np.searchsorted(t, np.linspace(t[0], t[-1], len(t)))], weights.shape[1] / RATE_HZ
    chart = _figure("Attention, s ago (yellow is most)", time, y_range=(0, span_s))
    image = np.ascontiguousarray(255 * weights.T / max(weights.max(), 1e-9), "u1")
    chart.image([image], x=t[0], y=0, dw=np.ptp(t), dh=span_s, palette="Viridis256")
    return chart


def _plan(routes: dict[str, Array]) -> Any:
    labels: Any = {"x_axis_label": "x, m", "y_axis_label": "y, m", "tools": "pan,wheel_zoom,reset"}
    chart: Any = plotting.figure(name="plan", height=360, sizing_mode="stretch_width", match_aspect=True, **labels)
    chart.toolbar.logo = None
    every = len(routes["/odom"]) // SLOW_POINTS + 1
    lines = {
        name: chart.line(*xy[::every].T.astype("f4"), color=COLOURS[name], line_width=2) for name, xy in routes.items()
    }
    chart.add_layout(_legend([(name, [line]) for name, line in lines.items()]), "right")
    return chart


def charts(run: Recording, reference: Trajectory | None) -> dict[str, str]:
    """HTML for the slots `scripts`, `plan` and `history`."""
    t, routes, panels = panels_of(run, reference)
    time = models.Range1d(start=0, end=float(np.ptp(run.stamps_s)), bounds="auto", min_interval=0.01, name="time")
    fast, slow = _Curves(t, 1), _Curves(t, len(t) // SLOW_POINTS + 1)
    figures = [_timeline(run, time), *((slow if panel.is_slow else fast).draw(panel, time) for panel in panels)]
    if len(run.attention) > 1:
        figures.append(_attention(run, time))
    sources = [[each.whole, each.view] for each in (fast, slow)]
    code = Path(__file__).with_name("report.js").read_text(encoding="utf-8")
    document, plan = Document(), _plan(routes)
    for chart in (plan, *figures):
        document.add_root(chart)
    document.js_on_event("document_ready", models.CustomJS(args={"time": time, "sources": sources}, code=code))
    script, (plan_slot, *slots) = embed.components([plan, *figures])
    library = Resources(mode="inline", components=["bokeh"], log_level="warn").render_js()
    return {"scripts": library + script, "plan": plan_slot, "history": "\n".join(slots)}

"""The page's charts, as SVG without scripts. They hold no text from a log."""

from collections import Counter
from datetime import UTC, datetime
from math import ceil
from typing import Any, NamedTuple

import pygal  # type: ignore[import-untyped]
from pygal.style import Style  # type: ignore[import-untyped]

from lastword.audit.chance import quantile
from lastword.audit.groups import Group
from lastword.audit.summary import Summary
from lastword.ending import Finish

COLOURS = {
    Finish.STOP: "#8fb3c9",
    Finish.TOOL_USE: "#8fb3c9",
    Finish.LENGTH: "#e08214",
    Finish.INTERRUPTED: "#7b52ab",
    Finish.CONTENT_FILTER: "#1b8a78",
    Finish.REFUSAL: "#cc79a7",
    Finish.ERROR: "#c0392b",
    Finish.PAUSE: "#3572b0",
    Finish.UNKNOWN: "#6b7280",
}
_INK = "#1f2933"
_STEPS = ((1, "hour"), (6, "6 hours"), (24, "day"), (168, "week"), (720, "30 days"))
_MOST_BARS = 62
_BINS = 56
_PHONE_WIDTH = 330


class Chart(NamedTuple):
    """One chart, drawn at two widths, since text that shrinks with a drawing cannot be read."""

    svg: str
    phone_svg: str
    legend: dict[str, str]
    """Names and their colours."""
    step: str = ""


def endings_over_time(summary: Summary) -> Chart | None:
    """The share of first responses that were not whole."""
    if not summary.hours:
        return None
    first, last = min(h for h, _ in summary.hours), max(h for h, _ in summary.hours)
    fitting = (step for step in _STEPS if last - first < _MOST_BARS * step[0])
    hours, step = next(fitting, (24 * ceil((last - first + 1) / 24 / _MOST_BARS), "period"))
    totals: Counter[int] = Counter()
    faults: dict[Finish, Counter[int]] = {}
    for (hour, verdict), count in summary.hours.items():
        totals[hour // hours] += count
        if verdict.went_wrong:
            faults.setdefault(verdict.first_finish, Counter())[hour // hours] += count
    if not faults:
        return None
    bars = range(first // hours, last // hours + 1)
    legend = {str(finish): colour for finish, colour in COLOURS.items() if finish in faults}
    starts = (datetime.fromtimestamp(bar * hours * 3600, UTC) for bar in bars)
    pattern = "%H:%M" if hours == 1 else "%b %d" if hours <= 24 else "%Y-%m-%d"
    labels = [f"{start:{pattern if start.hour else '%b %d'}}" for start in starts]

    def drawn(width: int, most_ticks: int) -> str:
        chart = pygal.StackedBar(**_settings(legend, width, 230), value_formatter="{:g}%".format)
        # Ticks fall on midnights where the bars allow it.
        every = ceil(len(bars) / most_ticks)
        unit = 4 if hours == 6 else 6 if hours == 1 and every > 1 else 1
        every = unit * ceil(every / unit)
        every = 24 if hours == 1 and every > 12 else every
        chart.x_labels = [
            label if bar % every == 0 else "" for bar, label in zip(bars, labels, strict=True)
        ]
        for name in legend:
            counts = faults[Finish(name)]
            chart.add(name, [round(100 * counts[bar] / (totals[bar] or 1), 3) for bar in bars])
        return str(chart.render(is_unicode=True))

    return Chart(drawn(1040, 10), drawn(_PHONE_WIDTH, 4), legend, step)


def lengths_against_cap(group: Group, cap: int | None) -> Chart | None:
    if not (group.lengths or group.cut_at):
        return None
    longest = max(quantile(group.lengths + group.cut_at, 0.998), cap or 0)
    # Lengths are rounded in steps that are powers of two, which any other width would beat against.
    width = 1 << ((longest - 1) // _BINS).bit_length()
    last = (longest - 1) // width + 1
    whole, cut = Counter[int](), Counter[int]()
    for bins, lengths in ((whole, group.lengths), (cut, group.cut_at)):
        for length, count in lengths.items():
            bins[min((length - 1) // width, last)] += count
    legend = {"whole": COLOURS[Finish.STOP], "cut": COLOURS[Finish.LENGTH]}
    legend |= {"cap": _INK} if cap else {}

    def drawn(pixels: int) -> str:
        chart = pygal.Histogram(
            **_settings(legend, pixels, 190),
            value_formatter="{:,.0f}".format,
            x_value_formatter="{:,.0f}".format,
            xrange=(0, (last + 1) * width),
        )
        # The later series is drawn over the earlier one, so the earlier has the sum.
        both = whole + cut
        for name, bins in (("whole", both), ("cut", cut)):
            chart.add(name, [(n, at * width, (at + 1) * width) for at, n in sorted(bins.items())])
        if cap:
            chart.add("cap", [(1.1 * max(both.values()), cap, cap + longest / 500)])
        return str(chart.render(is_unicode=True))

    return Chart(drawn(500), drawn(_PHONE_WIDTH), legend)


def _settings(legend: dict[str, str], width: int, height: int) -> dict[str, Any]:
    style = Style(
        colors=tuple(legend.values()),
        background="transparent",
        plot_background="transparent",
        foreground="#616e7c",
        foreground_strong="#616e7c",
        foreground_subtle="#d9dee3",
        guide_stroke_color="#e4e7eb",
        major_guide_stroke_color="#e4e7eb",
        guide_stroke_dasharray="none",
        major_guide_stroke_dasharray="none",
        font_family="system-ui, sans-serif",
        label_font_size=12,
        major_label_font_size=12,
        opacity=1,
        stroke_opacity=0,
    )
    return {
        "style": style,
        "width": width,
        "height": height,
        "js": [],
        "disable_xml_declaration": True,
        "show_legend": False,
        "margin": 6,
        "max_scale": 4 if width == _PHONE_WIDTH else 6,
        "min_scale": 2,
        "truncate_label": -1,
    }

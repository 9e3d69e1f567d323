"""The report as one page, which loads nothing and runs no script."""

import re

import jinja2

from lastword.audit import charts, overview
from lastword.audit.figures import Figures
from lastword.audit.findings.finding import percent

_GROUPS_CHARTED = 8
# pygal adds its settings for a script of tooltips, which the page does without.
_SCRIPT = re.compile(r"<script.*?</script>", re.DOTALL)


def render(report: Figures) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lastword.audit", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    environment.filters["without_scripts"] = lambda svg: _SCRIPT.sub("", svg)
    groups = report.summary.groups()
    lengths = [
        (group, chart)
        for group in report.groups[:_GROUPS_CHARTED]
        if (chart := charts.lengths_against_cap(groups[group.model, group.label], group.cap))
    ]
    return environment.get_template("page.html").render(
        report=report,
        overview=overview,
        percent=percent,
        colours=charts.COLOURS,
        timeline=charts.endings_over_time(report.summary),
        lengths=lengths,
    )

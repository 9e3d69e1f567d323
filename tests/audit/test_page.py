import pytest

import lastword
from tests.audit import logs, weeks
from tests.audit.logs import chat, command


@pytest.fixture
def visit(browser, tmp_path):
    page = browser.new_page(viewport={"width": 1120, "height": 900})
    trouble = []
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happening: trouble.append(happening))

    def open_report(log):
        assert command(log, "--html", tmp_path / "report.html").returncode == 0
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator("script, img, link, iframe").count() == 0
        return page

    yield open_report
    page.close()
    assert trouble == []


def test_a_week_with_faults(visit, tmp_path):
    records = weeks.week(1, weeks.small_cap, weeks.idle_timeout, guarded=True)
    page = visit(weeks.write(tmp_path / "journal", records))
    assert page.inner_text("#total") == "3,000"
    spent = lastword.audit.run(tmp_path / "journal").tokens.repair
    assert spent and page.inner_text("#repair-cost") == f"{spent:,}"
    assert "The cap cuts answers" in page.locator(".finding h3").all_inner_texts()
    assert "Dec 30" in page.locator("#timeline svg:visible").text_content()
    assert page.locator(".lengths").count() == 3
    for chart in ("#timeline svg", ".lengths svg"):
        bars = page.locator(chart).first.locator("rect.reactive")
        drawn = bars.evaluate_all(
            "bars => bars.filter(bar => bar.getBoundingClientRect().height > 1)"
            ".map(bar => getComputedStyle(bar).fill)"
        )
        assert len(drawn) > 25 and "rgb(224, 130, 20)" in drawn
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    ticks = page.locator("#timeline svg:visible text:visible").evaluate_all(
        "ticks => ticks.map(tick => tick.getBoundingClientRect().height)"
    )
    assert len(ticks) >= 5 and min(ticks) >= 11


def test_a_logs_text_stays_text(visit, tmp_path):
    name = "</svg><img src=x onerror=alert(1)>{{ 7*7 }}\"'&"
    records = [chat(name, model=name), chat("length", model=name), {}]
    (log := tmp_path / "<script>").write_bytes(logs.lines(records))
    page = visit(log)
    for place in (".finding .scope", ".lengths h3", "#groups td"):
        assert page.locator(place).first.inner_text() == name
    assert "<script>:3" in page.inner_text("#notes") and "zebra" not in page.content()


def test_a_log_without_times_or_tokens(visit, tmp_path):
    (log := tmp_path / "log").write_bytes(logs.lines([chat(created=None, usage=None)]))
    assert "No findings" in visit(log).inner_text("main")

"""The report in headless Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

from driftwarden import CDMPDetector
from driftwarden.report.page import write_report
from driftwarden.report.recorder import Recorder
from driftwarden.schemas.outputs import Reject, TagChange
from driftwarden.schemas.truth import Truth
from tests.browser import chromium, opened
from tests.outputs import alert, at, diagnosis, status
from tests.report.support import noise

MARKUP = "</script><img src=x onerror=alert(1)><a href='x'>%{y}</a>&amp;"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def report(browser, tmp_path):
    def show(records, detectors=None, truth=(), height=3000):
        recorder = Recorder()
        recorder.add(records)
        write_report(tmp_path / "report.html", recorder, (detectors or {}).get, truth)
        return opened(browser, (tmp_path / "report.html").as_uri(), height)

    return show


def drawn(page, label, within="#asset"):
    """The traces and the layout of a chart."""
    chart = page.locator(within).get_by_role("figure", name=label, exact=True).first
    chart.scroll_into_view_if_needed()
    expect(chart.locator("svg").first).to_be_visible()
    return chart.evaluate("chart => [chart.data, chart.layout]")


def test_every_part_on_a_million_rows(report, tmp_path):
    rows = noise(1_000_000)
    rows.values[500_000:500_100, 0] += 9
    rows.values[123_457, 1] = -77
    rows.values[:250_000:2, 0] = np.nan
    detector = CDMPDetector().fit(rows.values[300_000:300_500], tags=rows.tags)
    records = [
        rows,
        alert("a", second=500_010),
        alert(
            "b", state="cleared", second=500_110, onset=at(500_000), episode="episode-a", reason="returned"
        ),
        *(diagnosis(0), diagnosis(500_005, ("leak", "wear")), diagnosis(500_120)),
        status(dropped={"late": 7}),
        *(noise(9, "fan"), status("fan", "learning"), status("mill", "fault", severity=600, fault="wear")),
        Reject("the time is unreadable", "plant.csv", None, 12),
    ]
    with report(records, {"pump": detector}, [Truth("pump", at(500_000), at(500_100), label="leak")]) as page:
        assert (tmp_path / "report.html").stat().st_size < 5_500_000
        assert page.locator("#fleet td.name").all_inner_texts() == ["mill", "pump", "fan"]
        expect(page.locator("#rejects")).to_contain_text("plant.csv, line 12")
        page.get_by_role("link", name="pump").click()
        expect(page.locator("summary")).to_contain_text("Abrupt drift")
        expect(page.locator("summary")).to_contain_text("began 2030-01-06 18:53:20 · detected 10 s later")

        (bars,), _ = drawn(page, "Timeline of episodes")
        assert bars["hovertext"][0].startswith("leak") and len(bars["base"]) == 3
        (curve, _), layout = drawn(page, "flow", "details")
        marks = {note["text"]: note["x"] for note in layout["annotations"]}
        assert marks == {"onset": "2030-01-06 18:53:20.000", "detected": "2030-01-06 18:53:30.000"}
        shown = dict(zip(curve["x"], curve["y"], strict=True))
        assert shown[marks["onset"]] == pytest.approx(rows.values[500_000, 0], abs=1e-5)
        band = next(shape for shape in layout["shapes"] if shape.get("xref") == "paper")
        assert (band["y0"], band["y1"]) == tuple(edge[0] for edge in detector.baseline_band())
        (curve, _), _ = drawn(page, "speed")
        assert min(filter(None, curve["y"])) == pytest.approx(-77)
        _, layout = drawn(page, "Fault set over time")
        assert [name.strip() for name in layout["yaxis"]["ticktext"]] == ["normal", "leak", "wear"]
        traces, _ = drawn(page, "Map of regions")
        left = [traces[-1]["x"][0], traces[-1]["y"][0]]
        assert left == pytest.approx(detector.project(rows.values[500_010:500_011])[0])
        traces, _ = drawn(page, "Map of two tags")
        assert [traces[-1]["x"][0], traces[-1]["y"][0]] == rows.values[500_010].tolist()
        expect(page.locator("#asset")).to_contain_text("7updates dropped: late")
        expect(page.locator("#asset tr", has_text="flow")).to_contain_text("12.5%")

        page.get_by_role("link", name="fan").click()
        for words in ("still learning its baseline", "They need a fault model", "no baseline yet"):
            expect(page.locator("#asset")).to_contain_text(words)


def test_names_stay_text(report):
    found = diagnosis(100, (MARKUP,), MARKUP)
    records = [
        noise(200, MARKUP, (MARKUP, "__proto__")),
        alert("a", MARKUP, message=MARKUP, tags=[TagChange(MARKUP, 1, 2, "up")]),
        status(MARKUP, "fault", message=MARKUP, fault=MARKUP, notes=[MARKUP], dropped={MARKUP: 1}),
        found,
        Reject(MARKUP, MARKUP, excerpt=MARKUP),
    ]
    with report(records, truth=[Truth(MARKUP, at(90), at(150), label=MARKUP)]) as page:
        page.get_by_role("link").click()
        expect(page.locator("#asset h2")).to_have_text(MARKUP)
        drawn(page, "Fault set over time")
        expect(page.locator("#asset .ytick", has_text=MARKUP[:19])).to_be_visible()
        page.get_by_role("figure", name="Timeline of episodes").locator(".point").first.hover(force=True)
        expect(page.locator(".hovertext")).to_contain_text(MARKUP)
        assert page.locator("img, #asset a").count() == 0


def test_a_large_fleet_is_small_and_draws_only_what_is_in_view(report, tmp_path):
    records = [noise(2000, "wide", tuple(f"tag-{n}" for n in range(1000))), status("wide")]
    for number in range(1000):
        records += [noise(600, f"pump-{number}"), status(f"pump-{number}")]
    records += [alert(str(n), "pump-77", second=20 + n) for n in range(400)]
    with report(records, height=900) as page:
        assert (tmp_path / "report.html").stat().st_size < 12_000_000
        expect(page.locator("#asset h2")).to_have_text("pump-77")
        assert page.locator("#fleet tbody tr").count() < 50 and page.locator(".js-plotly-plot").count() < 5
        page.get_by_role("searchbox").fill("wide")
        page.get_by_role("link", name="wide").click()
        expect(page.locator("#asset")).to_contain_text("of 1,000 tags")
        drawn(page, "tag-0")


def test_nothing_to_show(report):
    with report([]) as page:
        expect(page.locator("#fleet")).to_contain_text("No usable rows")

"""The HTML of the report and of the dashboard: the same scripts, which draw in the browser with plotly.js."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from driftwarden.errors import UserError
from driftwarden.report import fleet
from driftwarden.report.detail import asset_detail
from driftwarden.report.recorder import Recorder
from driftwarden.schemas.records import FLEET
from driftwarden.schemas.truth import Truth

if TYPE_CHECKING:
    from driftwarden.models.cdmp.detector import CDMPDetector

PAGE_BUCKETS = 300_000
"""About how many buckets all the curves of a report hold together, at 11 bytes each."""

_STATIC = Path(__file__).with_name("static")
_SCRIPTS = ("text.js", "curves.js", "charts.js", "maps.js", "episodes.js", "asset.js", "fleet.js", "start.js")


def write_report(
    path: Path,
    recorder: Recorder,
    detector_for: Callable[[str], "CDMPDetector | None"],
    truth: Sequence[Truth] = (),
) -> None:
    """Writes one page that needs no network. `detector_for` gives None for an asset still learning."""
    known = defaultdict(list)
    for entry in truth:
        known[entry.asset].append(entry)
    stories = {asset: story for asset, story in recorder.stories.items() if asset != FLEET}
    rows = fleet.worst_first(fleet.asset_row(asset, story, known[asset]) for asset, story in stories.items())
    # Half of the page is shared equally, and the other half goes to the assets with episodes.
    eventful = sum(bool(story.episodes) for story in stories.values())
    for row in rows:
        story = stories[row["asset"]]
        extra = PAGE_BUCKETS // (2 * eventful) if story.episodes else 0
        allowance = PAGE_BUCKETS // (2 * len(rows)) + extra
        row["detail"] = asset_detail(story, detector_for(row["asset"]), allowance)
    outages = fleet.outages(recorder.stories.get(FLEET))
    view = {"live": False, "assets": rows, "outages": outages, "rejects": fleet.rejects(recorder)}
    Path(path).write_bytes(html(view))


def html(view: fleet.View) -> bytes:
    """Users' text is only ever in the JSON, where no "<" can end the script element."""
    style = b"<style>%b</style>" % (_STATIC / "page.css").read_bytes()
    scripts = b'<script id="data" type="application/json">%b</script>\n<script>%b</script>\n' % (
        msgspec.json.encode(view).replace(b"<", b"\\u003c"),
        _plotly_bundle().read_bytes(),
    )
    scripts += b'<script>"use strict";\n%b</script>' % b"".join((_STATIC / n).read_bytes() for n in _SCRIPTS)
    page = (_STATIC / "page.html").read_bytes()
    return page.replace(b"<!--style-->", style).replace(b"<!--scripts-->", scripts)


def _plotly_bundle() -> Path:
    """Found without importing plotly, whose Python is slow to load and not needed."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise UserError("the page needs the package plotly: pip install plotly")
    return Path(package.origin).with_name("package_data") / "plotly.min.js"

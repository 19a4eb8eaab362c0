// Draws the page from its data. The dashboard asks for that again every few seconds.

const POLL_MILLISECONDS = 2000;
const byId = (id) => document.getElementById(id);
const paging = { fleet: { shown: 15 }, recent: { shown: 6 }, rejects: { shown: 8 } };
const search = element("input", { type: "search", placeholder: "Find an asset or a state", ariaLabel: "Find an asset or a state", oninput: drawFleet });
const fleetBody = element("div");
const fleetKey = element("span.hint");
const drawnFrom = new Map();
const readings = new Map();
let view = JSON.parse(byId("data").textContent);

const chosenRow = () => view.assets.find((row) => `#${keyOf(row)}` === location.hash) ?? view.assets[0];

/** Redraws a part only if its data has changed, so that a selection or a zoom is not lost for nothing. */
function update(node, data, draw) {
  const signature = view.live ? JSON.stringify(data) : undefined;
  if (signature && drawnFrom.get(node) === signature) return;
  drawnFrom.set(node, signature);
  const position = scrollY;
  fill(node, draw());
  node.hidden = !node.hasChildNodes();
  node.querySelectorAll(".chart").forEach((chart) => view.live && !node.hidden && chart.draw?.());
  scrollTo(scrollX, position);
}

function drawFleet() {
  const wanted = search.value.toLowerCase();
  const rows = view.assets.filter((row) => `${row.asset} ${stateName(row.state)} ${row.fault ?? ""}`.toLowerCase().includes(wanted));
  const nothing = view.assets.length ? "No asset matches." : view.live ? "No asset has reported yet. Is a worker running?" : "No usable rows were read.";
  search.hidden = view.assets.length < 8;
  update(fleetBody, [rows, location.hash], () => (rows.length ? paged(rows, (some) => fleetTable(view, some, chosenRow()), paging.fleet) : hint(nothing)));
}

async function fetchJson(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(5 * POLL_MILLISECONDS) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function drawAsset() {
  const chosen = chosenRow();
  if (!chosen) return;
  const key = keyOf(chosen);
  const row = view.live ? await fetchJson(`asset.json?${key}`) : chosen;
  if (key !== keyOf(chosenRow())) return;
  if (!readings.has(key)) readings.set(key, newReading(row, row.detail));
  update(byId("asset"), row, () => assetSection(row, row.detail, readings.get(key), view.live));
}

function subtitle() {
  if (view.live) return `${view.source} · ${view.lost ? "last " : ""}updated ${clock(view.now)} UTC`;
  const times = view.assets.flatMap((row) => row.span ?? []).sort((a, b) => a - b);
  const rows = view.assets.reduce((sum, row) => sum + row.detail.rows, 0);
  return times.length ? `${counted(rows, "row")} from ${clock(times[0])} to ${clock(times.at(-1))} UTC` : "";
}

function drawOverview() {
  fill(byId("subtitle"), subtitle());
  update(byId("banners"), [view.lost, view.outages, view.assets.filter((row) => row.replay).length], () => banners(view));
  fill(byId("tiles"), tiles(view));
  fill(fleetKey, stripKey(view));
  drawFleet();
  update(byId("recent"), [view.recent, view.outages], () => recentSection(view, paging.recent));
  update(byId("rejects"), view.rejects, () => rejectsSection(view.rejects, paging.rejects));
}

async function poll() {
  try {
    view = await fetchJson("fleet.json");
    drawOverview();
    await drawAsset();
  } catch (error) {
    console.warn(error);
    view.lost = "The dashboard's server does not answer. Nothing on this page is current.";
    view.assets = view.assets.map((row) => ({ ...row, state: "stale", message: "" }));
    drawOverview();
    update(byId("asset"), null, () => []);
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

fill(byId("title"), view.live ? "live view" : "condition report");
document.title = `driftwarden ${byId("title").textContent}`;
fill(byId("fleet"), element("div.heading", element("h2", "Fleet, worst first"), fleetKey, search), fleetBody);
addEventListener("hashchange", () => {
  drawFleet();
  drawAsset();
});
drawOverview();
if (view.live) poll();
else drawAsset();

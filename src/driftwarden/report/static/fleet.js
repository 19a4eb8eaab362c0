// The parts about the whole fleet: banners, counts, the table, recent episodes and rejected input.

/** The address of an asset in this page. A replay and a live asset may have the same name. */
const keyOf = (row) => new URLSearchParams({ asset: row.asset, ...(row.replay ? { replay: 1 } : {}) }).toString();
const assetLink = (row) => element("a", { href: `#${keyOf(row)}`, onclick: () => setTimeout(() => document.getElementById("asset").scrollIntoView({ block: "start" }), 50) }, row.asset);

function banners(view) {
  const replays = view.assets.filter((row) => row.replay).length;
  const outages = view.outages.filter((outage) => outage.open);
  return [
    view.lost && element("div.banner.lost", view.lost),
    replays > 0 && element("div.banner.replay", `${counted(replays, "asset")} marked Replay: recorded or simulated data, not the live plant.`),
    outages.map((outage) => element("div.banner", `${outage.replay ? "Replay. " : ""}Outage since ${clock(outage.onset)}: ${outage.message}`)),
  ];
}

function tiles(view) {
  const live = view.assets.filter((row) => !row.replay);
  const rows = live.length ? live : view.assets;
  const count = (...states) => rows.filter((row) => states.includes(row.state)).length;
  const tile = (number, label, tint) => tinted(element("div.tile", element("b", whole(number)), label), colour(number && tint ? tint : "ink"));
  const when = view.live ? "" : " at the end";
  return [
    tile(rows.length, (live.length || !rows.length ? "" : "replayed ") + (rows.length === 1 ? "asset" : "assets")),
    tile(count("fault"), `with a fault${when}`, "fault"),
    tile(count("drift", "model_drift"), `drifting${when}`, "drift"),
    tile(count("sensor", "silent", "stale", "unknown"), `with bad data${when}`, "sensor"),
    count("learning") > 0 && tile(count("learning"), "still learning"),
    count("off") > 0 && tile(count("off"), "switched off"),
    tile(count("healthy"), `healthy${when}`, "healthy"),
    tile(rows.reduce((sum, row) => sum + row.episodes.length + row.unlisted, 0), view.live ? "recent episodes" : "episodes in all"),
  ];
}

function strip(row) {
  if (!row.span) return null;
  const [start, end] = row.span;
  const place = (time) => Math.min(Math.max((100 * (time - start)) / (end - start || 1), 0), 100);
  const bar = (kind, from, to, tint) => tinted(element(`i.${kind}`, { style: `left: ${place(from)}%; width: ${place(to) - place(from)}%` }), tint);
  return element(
    "div.strip",
    { title: `${clock(start)} to ${clock(end)}` },
    row.episodes.map((episode) => bar(episode.kind, episode.onset, endOf(episode, row), stateColour(episode.kind))),
    row.truth.map((known) => bar("truth", known.start, known.end, colour("truth"))),
  );
}

/** What the colours in the strips mean. */
function stripKey(view) {
  const key = (words, tint) => tinted(element("span.key", words), tint);
  const kinds = new Set(view.assets.flatMap((row) => row.episodes.map((episode) => episode.kind)));
  const hasTruth = view.assets.some((row) => row.truth.length);
  return [[...kinds].sort().map((kind) => key(stateName(kind), stateColour(kind))), hasTruth && key("Ground truth", colour("truth"))];
}

function fleetTable(view, rows, chosen) {
  const columns = ["Asset|.name", `${view.live ? "State" : "Final state"}|.tight`, "Severity|.number", "What is known", "Likely fault", "Episodes|.number", "Over time|.tight"];
  const node = table(
    columns,
    rows.map((row) => [
      assetLink(row),
      [pill(row.state), replayPill(row), row.shelved && element("span.pill", "Shelved")],
      CALM.includes(row.state) || !row.severity ? "" : String(row.severity),
      row.message,
      row.fault ?? "",
      whole(row.episodes.length + row.unlisted),
      strip(row),
    ]),
  );
  node.querySelectorAll("tbody tr")[rows.indexOf(chosen)]?.classList.add("chosen");
  return node;
}

function recentSection(view, paging) {
  const outages = view.outages.map((outage) => ({ ...outage, asset: null }));
  const episodes = [...(view.recent ?? []), ...outages].sort((a, b) => a.replay - b.replay || b.open - a.open || b.detected - a.detected);
  const line = (episode) => [
    clock(episode.detected),
    episode.asset === null ? element("span", { title: episode.assets.join(", ") }, counted(episode.assets.length, "asset")) : assetLink(episode),
    [pill(episode.kind), replayPill(episode)],
    episode.message,
    episode.open ? element("b", "open") : `cleared after ${duration(episode.latest - episode.onset)}`,
  ];
  const columns = ["Detected|.tight", "Asset|.name", "Kind|.tight", "Message", "|.tight"];
  if (!episodes.length) return [];
  return [element("h2", view.live ? "Open and recent episodes" : "Outages"), paged(episodes, (some) => table(columns, some.map(line)), paging)];
}

function rejectsSection({ count, reasons }, paging) {
  if (!count) return [];
  const line = ({ count, first, place }) => [whole(count), first.reason, place, element("code", first.excerpt ?? "")];
  const unlisted = count - reasons.reduce((sum, reason) => sum + reason.count, 0);
  return [
    element("h2", "Data quality: rejected input"),
    hint(`${counted(count, "input")} could not be used.`, unlisted > 0 && ` ${whole(unlisted)} of them had other reasons than those listed.`),
    paged(reasons, (some) => table(["Count|.number.tight", "Reason", "First seen", "Begins with"], some.map(line)), paging),
  ];
}

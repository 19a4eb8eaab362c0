// The section about one asset. `reading` holds what the reader has opened, and outlives a redraw.

function newReading(row, detail) {
  const first = mostTelling(row, detail);
  const place = row.episodes.indexOf(first);
  return { opened: new Set(first && place < 10 ? [first.id] : []), episodes: { shown: 10 }, curves: { shown: 8 }, audit: { shown: 8 } };
}

const facts = (pairs) => element("div.facts", pairs.filter(Boolean).map(([value, label]) => element("div.hint", element("b", value), label)));

function assetSection(row, detail, reading, live) {
  const status = detail.status;
  const list = element("div");
  const episodes = live ? [...row.episodes].reverse() : row.episodes;
  const drawList = () => fill(list, paged(episodes, (some) => some.map((episode) => episodePanel(episode, row, detail, reading.opened, live)), reading.episodes));
  function choose(id) {
    if (!id) return;
    reading.opened.add(id);
    reading.episodes.shown = Math.max(reading.episodes.shown, episodes.findIndex((episode) => episode.id === id) + 1);
    drawList();
    document.getElementById(`episode-${id}`).scrollIntoView({ block: "center" });
  }
  drawList();
  const hasTimeline = row.span && row.episodes.length + row.truth.length > 0;
  const healthy = (live ? [] : (status?.healthy_ranges ?? [])).map(({ start, end }) => ({ start: Date.parse(start), end: Date.parse(end) }));
  return [
    element("div.heading", element("h2", row.asset), element("span", pill(row.state), replayPill(row))),
    element("p", row.message),
    status?.shelved_until && element("p", `Alerts are shelved until ${clock(status.shelved_until)}.`),
    (status?.notes ?? []).map((note) => hint(note)),
    element("h3", "Episodes"),
    hint(episodesHint(row, status, live)),
    hasTimeline && timelineChart(row, healthy, choose),
    list,
    diagnosisPart(row, detail),
    !live && mapPart(row, detail, choose),
    !live && tagsPart(row, detail, healthy, reading),
    qualityPart(detail, reading),
  ].map((part) => part || null);
}

function episodesHint(row, status, live) {
  if (!row.episodes.length) {
    if (row.state === "unwatched") return "None. This asset has no baseline, so it has not been checked for drift.";
    if (row.state === "learning") {
      const advice = [" For a short recording, give fewer rows with ", element("code", "--baseline"), "."];
      return ["None. This asset is still learning its baseline, so it has not been checked for drift.", ...(live ? [] : advice)];
    }
    return !live && status?.watched_since ? `None since checking began at ${clock(status.watched_since)}.` : "None.";
  }
  return [
    "A bar is pale from onset to detection. Click one to open it.",
    !live && " In the charts, the green band is the tag's usual range in the baseline.",
    row.unlisted > 0 && ` ${counted(row.unlisted, "earlier episode")} did not fit on this page.`,
  ];
}

function diagnosisPart(row, { diagnoses, status }) {
  const heading = element("h3", "Fault diagnosis");
  if (!diagnoses) return [heading, hint("No diagnoses. They need a fault model: train one with ", element("code", "driftwarden train"), ", or send labels for this asset.")];
  const last = diagnoses.last;
  const verdict = {
    single: last.label,
    ambiguous: shortened(last.classes.join(" or "), 80),
    unfamiliar: "like no known class",
    uncalibrated: `${last.label} (uncalibrated)`,
  }[last.status];
  return [
    heading,
    facts([
      [verdict, `last diagnosis, ${clock(last.time)}`],
      [last.confidence.toFixed(2), "confidence"],
      [last.credibility.toFixed(2), "credibility"],
      typeof status?.coverage === "number" && [percent(status.coverage), `of sets held the class labelled later (${counted(status.labelled_episodes, "episode")})`],
    ]),
    diagnosisChart(row, diagnoses.curves),
    hint(
      "Bars show the classes that could not be ruled out, and the best one is dark. Confidence says how firmly the other classes are ruled out, ",
      "and credibility how typical the data is of the best one. Neither is the probability that the machine has this fault.",
    ),
  ];
}

function mapPart(row, detail, choose) {
  const heading = element("h3", "Map of regions");
  if (!detail.maps.length) return [heading, hint("No map: this asset has no baseline yet.")];
  const titles = [
    ["All tags, flattened", "A drift in a few tags may not show here."],
    ["Two tags that moved", "The box is their usual range."],
  ];
  const panel = (plane, i) => element("div", element("h4", titles[i][0], element("span.soft", titles[i][1])), mapChart(row, plane, detail.curves, choose));
  return [
    heading,
    hint("The shading is the healthy behaviour that the detector knows. An arrow shows where the stream left it."),
    element("div.grid", detail.maps.map(panel)),
  ];
}

function tagsPart(row, { curves, bands, tags, steps }, healthy, reading) {
  if (!curves.names.length) return null;
  const drifts = row.episodes
    .filter((episode) => episode.kind === "drift")
    .slice(-100)
    .map((episode) => ({ start: episode.onset, end: endOf(episode, row), tint: stateColour("drift") }));
  const shaded = [...healthy.map((range) => ({ ...range, tint: colour("healthy") })), ...drifts];
  const panel = (name) => element("div", element("h4", name), tagChart(name, () => tagBuckets(name, curves), bands[curves.names.indexOf(name)], row.span, shaded));
  const involved = new Set(Object.values(steps).flatMap((alerts) => alerts.flatMap((alert) => alert.tags.map((tag) => tag.name))));
  const names = [...curves.names].sort((a, b) => involved.has(b) - involved.has(a) || (involved.has(a) ? 0 : byName(a, b)));
  return [
    element("h3", "Tags over the whole period"),
    hint(
      healthy.length > 0 && "Green bars show what was learned as healthy: check that it was. ",
      drifts.length > 0 && "Orange bars are drift episodes. ",
      "Drag to zoom, and double-click to go back.",
      curves.rows_per_bucket > 1 && ` Each point spans the lowest and highest of ${whole(curves.rows_per_bucket)} rows, so no spike is lost.`,
      curves.names.length < tags.length && ` The page holds ${whole(curves.names.length)} of ${whole(tags.length)} tags, those in episodes first.`,
    ),
    paged(names, (some) => element("div.grid", some.map(panel)), reading.curves),
  ];
}

function qualityPart(detail, reading) {
  const { status, rows, tags } = detail;
  const dropped = Object.entries(status?.dropped ?? {}).filter(([, count]) => count > 0);
  const masked = new Set(status?.masked);
  const numbers = unpack(detail.audit, Float64Array);
  const audit = tags.map((name, i) => {
    const [missing, lowest, highest] = numbers.subarray(3 * i, 3 * i + 3);
    const remark = missing === rows ? "no values" : masked.has(name) ? "not in use at the end" : lowest === highest ? "constant" : "";
    return { name, missing, lowest, highest, remark };
  });
  audit.sort((a, b) => b.missing - a.missing || b.remark.length - a.remark.length || byName(a.name, b.name));
  const missing = audit.reduce((sum, tag) => sum + tag.missing, 0);
  const columns = ["Tag", "Missing|.number", "Lowest|.number", "Highest|.number", "Remark"];
  const line = (tag) => [tag.name, percent(tag.missing / rows), ...figures(tag.lowest, tag.highest), tag.remark];
  return [
    element("h3", "Data quality"),
    facts([
      [whole(Math.max(rows, status?.rows ?? 0)), "rows"],
      tags.length > 0 && [whole(tags.length), tags.length === 1 ? "tag" : "tags"],
      tags.length > 0 && [percent(missing / (rows * tags.length)), "of values missing or unusable"],
      tags.length > 0 && [whole(detail.gaps), "gaps in time"],
      ...(dropped.length ? dropped.map(([reason, count]) => [whole(count), `updates dropped: ${reason}`]) : [["0", "updates dropped"]]),
      detail.rejects > 0 && [whole(detail.rejects), "rejected inputs"],
    ]),
    !tags.length && masked.size > 0 && element("p", `Tags not in use: ${[...masked].join(", ")}`),
    tags.length > 0 && paged(audit, (some) => table(columns, some.map(line)), reading.audit),
    tags.length > 0 && hint(element("code", "driftwarden inspect"), " audits a file further, such as for codes like -9999 that stand for no data."),
  ];
}

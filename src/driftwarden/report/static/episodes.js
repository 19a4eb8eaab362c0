// An asset's episodes: what was said at each step, and the tags that moved.

const DIRECTIONS = { up: "rose", down: "fell", unsteady: "unsteady", frozen: "frozen", missing: "missing", bad: "bad quality" };
const CHARTED_TAGS = 4;

/** The last thing said while the episode lasted. */
const latestStep = (steps) => steps.findLast((step) => step.state !== "cleared") ?? steps[0];

function episodeTitle(steps) {
  const { kind, fault } = latestStep(steps);
  const type = steps.findLast((step) => step.drift_type)?.drift_type;
  if (kind === "drift" && type) return `${type[0].toUpperCase()}${type.slice(1)} drift`;
  return fault ? `${stateName(kind)}: ${fault}` : stateName(kind);
}

function episodeEnding(episode, steps, live) {
  if (episode.open) return live ? "still open" : "still open at the end";
  const reason = steps.at(-1).reason;
  return `cleared after ${duration(episode.latest - episode.onset)}${reason ? ` (${reason})` : ""}`;
}

function tagChange({ baseline, value, direction }) {
  if (baseline === null || value === null) return DIRECTIONS[direction] + (value === null ? "" : ` at ${figure(value)}`);
  const [before, after] = figures(baseline, value);
  if (direction === "up" || direction === "down") return `${after}, where ${before} is expected`;
  return `${DIRECTIONS[direction]}: ${after}, against a baseline of ${before}`;
}

/** The tags of the raise, which have a close-up, with the last values given; then those named later. */
function involvedTags(steps) {
  const tags = new Map();
  for (const step of steps.filter((step) => step === steps[0] || step.state !== "cleared")) {
    for (const tag of step.tags.slice(0, CHARTED_TAGS)) tags.set(tag.name, tag);
  }
  return [...tags.values()];
}

/** The stretch to draw: the episode, and enough around it to see what was usual. */
function episodeSpan(episode, row, closeup, rows) {
  const end = endOf(episode, row);
  const fine = closeup ? bucketsOf(closeup, 0) : [];
  const around = fine.length ? Math.max(episode.onset - fine[0].first, 0) : (60 * (row.span[1] - row.span[0])) / rows;
  const margin = Math.max((end - episode.onset) / 3, around);
  return [Math.max(episode.onset - margin, row.span[0]), Math.min(end + margin, row.span[1])];
}

function episodeBody(episode, row, detail) {
  const steps = detail.steps[episode.id];
  // A fault names no tags of its own. The drift that came with it does.
  const overlaps = (other) => other.kind === "drift" && other.onset <= endOf(episode, row) && episode.onset <= endOf(other, row);
  const source = (episode.kind === "fault" && !steps[0].tags.length && row.episodes.find(overlaps)) || episode;
  const closeup = detail.closeups[source.id];
  const tint = stateColour(episode.kind);
  const marks = [
    { time: episode.onset, text: "onset", tint: colour("soft"), dash: "dot", side: "right" },
    { time: episode.detected, text: "detected", tint, side: "left" },
  ];
  const shaded = [{ start: episode.onset, end: endOf(episode, row), tint }];
  const panel = (tag) => {
    const index = detail.curves.names.indexOf(tag.name);
    const buckets = () => tagBuckets(tag.name, detail.curves, closeup);
    const heading = element("h4", tag.name, element("span.soft", tagChange(tag)));
    const hasCurve = index >= 0 || closeup?.names.includes(tag.name);
    return element("div", heading, hasCurve && tagChart(tag.name, buckets, detail.bands[index], episodeSpan(episode, row, closeup, detail.rows), shaded, marks));
  };
  const line = (step) => [element("span.soft", clock(step.time)), element("b", step.state), element("span", step.message)];
  return [element("div.steps", steps.map(line)), paged(involvedTags(detail.steps[source.id]), (tags) => element("div.grid", tags.map(panel)), { shown: CHARTED_TAGS })];
}

/** `opened` is the set of ids that the reader has open. It outlives a redraw. */
function episodePanel(episode, row, detail, opened, live) {
  const steps = detail.steps[episode.id];
  const delay = episode.detected - episode.onset;
  const detected = delay > 0 ? `detected ${duration(delay)} later` : "detected at once";
  const facts = `began ${clock(episode.onset)} · ${detected} · ${episodeEnding(episode, steps, live)} · severity ${episode.severity}`;
  const body = element("div");
  const panel = element("details.episode", { id: `episode-${episode.id}` }, element("summary", element("b", episodeTitle(steps)), element("span.soft", facts)), body);
  panel.ontoggle = () => {
    opened[panel.open ? "add" : "delete"](episode.id);
    if (panel.open && !body.hasChildNodes()) fill(body, episodeBody(episode, row, detail));
  };
  panel.open = opened.has(episode.id);
  panel.ontoggle();
  return tinted(panel, stateColour(episode.kind));
}

/** The episode to open first: the worst of those that name tags, and an open one before an ended one. */
function mostTelling(row, detail) {
  const rank = (episode) => 4e3 * (detail.steps[episode.id][0].tags.length > 0) + 2e3 * episode.open + episode.severity;
  return row.episodes.reduce((best, episode) => (best && rank(best) >= rank(episode) ? best : episode), null);
}

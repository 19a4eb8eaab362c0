// The charts. Each is drawn when it nears the screen, so that a page of any size opens at once.

const CURVE = "#2b4a6b";
const GRID = "#edf0f3";
const LANE = 22;

const nearScreen = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => entry.target.draw?.()),
  { rootMargin: "300px" },
);
addEventListener("beforeprint", () => document.querySelectorAll(".chart").forEach((node) => node.draw?.()));

/** `build` gives {traces, layout, onclick}. */
function chart(label, height, build) {
  const node = element("div.chart", { role: "figure", ariaLabel: label });
  node.style.height = `${height}px`;
  node.draw = () => {
    node.draw = null;
    nearScreen.unobserve(node);
    const { traces, layout, onclick } = build();
    const base = {
      height,
      margin: { l: 56, r: 12, t: 16, b: 36 },
      font: { family: getComputedStyle(node).fontFamily, size: 11, color: colour("soft") },
      showlegend: false,
      hovermode: "closest",
    };
    Plotly.newPlot(node, traces, { ...base, ...layout }, { displayModeBar: false, responsive: true, showTips: false });
    if (onclick) node.on("plotly_click", (event) => onclick(event.points[0].customdata));
  };
  nearScreen.observe(node);
  return node;
}

function timeAxis([start, end]) {
  const pad = (end - start) / 200 || 1000;
  return { type: "date", range: [plotTime(start - pad), plotTime(end + pad)], gridcolor: GRID, linecolor: colour("line"), showgrid: true };
}

const laneAxis = (names) => ({
  tickvals: names.map((_, lane) => lane),
  ticktext: names.map((name) => `${plotText(shortened(name, 20))} `),
  range: [names.length - 0.5, -0.5],
  fixedrange: true,
  showgrid: false,
  zeroline: false,
});

/** Each bar is {lane, start, end, tint, text, opacity, id}. The outline keeps a brief one visible. */
const barTrace = (bars) => ({
  type: "bar",
  orientation: "h",
  width: 0.62,
  y: bars.map((bar) => bar.lane),
  base: bars.map((bar) => plotTime(bar.start)),
  x: bars.map((bar) => Math.max(bar.end - bar.start, 1)),
  marker: { color: bars.map((bar) => bar.tint), opacity: bars.map((bar) => bar.opacity ?? 1), line: { width: 1, color: bars.map((bar) => bar.tint) } },
  hovertext: bars.map((bar) => `${plotText(shortened(bar.text, 110))}<br>${clock(bar.start)} to ${clock(bar.end)}`),
  hoverinfo: "text",
  customdata: bars.map((bar) => bar.id),
});

const endOf = (episode, row) => (episode.open ? row.span[1] : episode.latest);

/** `healthy` has the stretches on this page that were learned as healthy. */
function timelineChart(row, healthy, choose) {
  const kinds = Object.keys(STATES).filter((kind) => row.episodes.some((episode) => episode.kind === kind));
  const lanes = [...(row.truth.length ? ["Ground truth"] : []), ...kinds.map(stateName), ...(healthy.length ? ["Baseline"] : [])];
  return chart("Timeline of episodes", 46 + LANE * lanes.length, () => {
    const bars = row.truth.map((known) => ({ ...known, lane: 0, tint: colour("truth") }));
    for (const range of healthy) bars.push({ ...range, lane: lanes.length - 1, tint: colour("healthy"), opacity: 0.35, text: "Learned as healthy, and not checked" });
    for (const episode of row.episodes) {
      const bar = { lane: lanes.indexOf(stateName(episode.kind)), tint: stateColour(episode.kind), text: episode.message, id: episode.id };
      bars.push({ ...bar, start: episode.onset, end: episode.detected, opacity: 0.35 });
      bars.push({ ...bar, start: episode.detected, end: endOf(episode, row) });
    }
    const layout = { xaxis: timeAxis(row.span), yaxis: laneAxis(lanes), barmode: "overlay", margin: { l: 130, r: 12, t: 10, b: 36 } };
    return { traces: [barTrace(bars)], layout, onclick: choose };
  });
}

const VALUES = { type: "scatter", hovertemplate: "%{y:.6~g}<br>%{x|%Y-%m-%d %H:%M:%S}<extra></extra>" };

function curveTraces(buckets) {
  const { shape, lone } = outline(buckets);
  return [
    { ...VALUES, ...shape, mode: "lines", fill: "toself", fillcolor: `${CURVE}88`, hoveron: "points", line: { color: CURVE, width: 1, simplify: false } },
    { ...VALUES, ...lone, mode: "markers", marker: { color: CURVE, size: 3 } },
  ];
}

/** A diagnosis's figure holds until the next. Of those in one bucket, the lowest is drawn. */
const heldTrace = (name, buckets, end, line) => ({
  ...VALUES,
  name,
  x: [...buckets.map((bucket) => bucket.first), end].map(plotTime),
  y: [...buckets, buckets.at(-1)].map((bucket) => bucket.low),
  mode: "lines",
  line: { shape: "hv", ...line },
  yaxis: "y2",
});

const shade = (bounds, fillcolor) => ({ type: "rect", layer: "below", line: { width: 0 }, fillcolor, ...bounds });

/** One tag over `span`, against its baseline band, with episodes as bars along the foot and `marks` as labelled lines. */
function tagChart(name, getBuckets, band, span, shaded, marks = []) {
  return chart(name, 165, () => {
    const buckets = getBuckets();
    const seen = buckets.filter((bucket) => bucket.last >= span[0] && bucket.first <= span[1]);
    const values = [...seen.flatMap((bucket) => [bucket.low, bucket.high]), ...(band ?? [])].filter(Number.isFinite);
    const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
    const pad = (high - low) * 0.08 || Math.abs(high) * 0.05 || 1;
    const upright = (start, end) => ({ x0: plotTime(start), x1: plotTime(end), yref: "paper", y0: 0, y1: 1 });
    const shapes = [
      ...shaded.map(({ start, end, tint }) => shade({ ...upright(start, end), y1: 0.04 }, tint)),
      ...(band ? [shade({ xref: "paper", x0: 0, x1: 1, y0: band[0], y1: band[1] }, `${colour("healthy")}2e`)] : []),
      ...marks.map(({ time, tint, dash }) => ({ type: "line", ...upright(time, time), line: { color: tint, width: 1.5, dash } })),
    ];
    const annotations = marks.map(({ time, text, tint, side }) => ({
      x: plotTime(time), yref: "paper", y: 1, yanchor: "bottom", xanchor: side, text, showarrow: false, font: { color: tint }, borderpad: 0,
    }));
    const yaxis = { range: [low - 1.5 * pad, high + pad], gridcolor: GRID, zeroline: false, nticks: 5, automargin: true, exponentformat: "e" };
    return { traces: curveTraces(buckets), layout: { xaxis: timeAxis(span), yaxis, shapes, annotations } };
  });
}

const STANDINGS = { best: [1, "the best class"], possible: [0.35, "in the set"], partly: [0.35, "in the set at times"] };
const VERDICT_LANES = { unfamiliar: ["(like no class)", "drift"], uncalibrated: ["(uncalibrated)", "calm"] };

/** Runs of equal standing in one lane. A diagnosis holds until the next. */
function standingBars(buckets, end) {
  const bars = [];
  buckets.forEach((bucket, i) => {
    if (!(bucket.high > 0)) return;
    const standing = bucket.low === 2 ? "best" : bucket.low > 0 ? "possible" : "partly";
    const until = buckets[i + 1]?.first ?? end;
    if (bars.at(-1)?.standing === standing && bars.at(-1).end === bucket.first) bars.at(-1).end = until;
    else bars.push({ standing, start: bucket.first, end: until });
  });
  return bars;
}

function diagnosisChart(row, curves) {
  const lanes = curves.names.slice(2).map((name, i) => {
    const [label, tint] = Array.isArray(name) ? [name[1], name[1] === "normal" ? "healthy" : "fault"] : VERDICT_LANES[name];
    return { label, tint: colour(tint), index: i + 2, isClass: Array.isArray(name) };
  });
  const order = (lane) => (!lane.isClass ? 2 : lane.label === "normal" ? 0 : 1);
  lanes.sort((a, b) => order(a) - order(b) || byName(a.label, b.label));
  const [lanesHeight, linesHeight] = [LANE * Math.max(lanes.length, 1), 90];
  return chart("Fault set over time", lanesHeight + linesHeight + 72, () => {
    const bars = lanes.flatMap(({ label, tint, index, isClass }, lane) =>
      standingBars(bucketsOf(curves, index), row.span[1]).map((bar) => {
        const [opacity, words] = STANDINGS[bar.standing];
        return { ...bar, lane, tint, opacity, text: isClass ? `${label}: ${words}` : label };
      }),
    );
    const lines = [
      heldTrace("credibility", bucketsOf(curves, 1), row.span[1], { color: "#a9b4c0", width: 1.5 }),
      heldTrace("confidence", bucketsOf(curves, 0), row.span[1], { color: CURVE, width: 2 }),
    ];
    const total = lanesHeight + linesHeight + 26;
    const layout = {
      xaxis: { ...timeAxis(row.span), anchor: "y2" },
      yaxis: { ...laneAxis(lanes.map((lane) => lane.label)), domain: [1 - lanesHeight / total, 1] },
      yaxis2: { domain: [0, linesHeight / total], range: [-0.04, 1.04], fixedrange: true, gridcolor: GRID, zeroline: false, dtick: 0.5 },
      barmode: "overlay",
      margin: { l: 130, r: 12, t: 10, b: 36 },
      showlegend: true,
      legend: { orientation: "h", x: 1, xanchor: "right", y: linesHeight / total, yanchor: "bottom", traceorder: "reversed", bgcolor: "#fff0" },
    };
    return { traces: [{ ...barTrace(bars), showlegend: false }, ...lines], layout };
  });
}

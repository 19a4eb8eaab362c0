// Maps: a sample of an asset's rows in a plane, against what the detector knows as healthy.

const REGIONS = ["#2f7d55", "#1b78b8", "#7a4fb5", "#0f8b8d", "#6b7d2f", "#8a5a44"];
const MOST_ARROWS = 10;

/** `places` holds x and y in turn. */
const dots = (name, places, indices, marker, hovertext) => ({
  type: "scatter",
  mode: "markers",
  name,
  marker,
  hovertext,
  hoverinfo: hovertext ? "text" : "skip",
  x: indices.map((i) => places[2 * i]),
  y: indices.map((i) => places[2 * i + 1]),
});

function regionTraces(plane) {
  const [points, regions] = [unpack(plane.points), unpack(plane.regions)];
  return [...new Set(regions)].filter((id) => id >= 0).map((id, n) => {
    const members = [...regions.keys()].filter((i) => regions[i] === id);
    const marker = { color: REGIONS[id % REGIONS.length], size: 20, opacity: 0.13 };
    return { ...dots("Region", points, members, marker), legendgroup: "regions", showlegend: n === 0 };
  });
}

/** From the last row before each onset to the row of the detection. */
function departureArrows(episodes, plane, path, times) {
  const style = { text: "", axref: "x", ayref: "y", arrowcolor: `${colour("fault")}aa`, arrowwidth: 1.3, arrowhead: 2, standoff: 8 };
  return episodes.slice(0, MOST_ARROWS).flatMap((episode) => {
    const before = times.findLastIndex((time, i) => time < episode.onset && !Number.isNaN(path[2 * i] + path[2 * i + 1]));
    const [x, y] = plane.departures[episode.id];
    return before < 0 ? [] : [{ ...style, ax: path[2 * before], ay: path[2 * before + 1], x, y }];
  });
}

/** A plane has either the detector's regions, or two tags as its axes and their baseline bands. */
function mapChart(row, plane, curves, choose) {
  return chart(plane.tags ? "Map of two tags" : "Map of regions", 340, () => {
    const [path, times] = [unpack(plane.path, Float64Array), unpack(curves.first, Float64Array)];
    const drifts = row.episodes.filter((episode) => episode.kind === "drift");
    const drifting = Array.from(times, (time) => drifts.some((episode) => episode.onset <= time && (episode.open || time < episode.latest)));
    const rows = (name, wanted, color) => {
      const indices = [...times.keys()].filter((i) => drifting[i] === wanted);
      return dots(name, path, indices, { color, size: 4, opacity: 0.65 }, indices.map((i) => clock(times[i])));
    };
    const left = drifts.filter((episode) => plane.departures[episode.id]?.every(Number.isFinite));
    const ring = { symbol: "circle-open", size: 13, color: colour("fault"), line: { width: 2.5 } };
    const places = left.flatMap((episode) => plane.departures[episode.id]);
    const detections = dots("Detected", places, [...left.keys()], ring, left.map((episode) => `Detected ${clock(episode.detected)}`));
    const traces = [
      ...(plane.tags ? [] : regionTraces(plane)),
      rows("Other rows", false, "#46525e"),
      rows("Rows in drift", true, colour("drift")),
      { ...detections, customdata: left.map((episode) => episode.id) },
    ];
    const axis = (index) => ({
      title: { text: plane.tags ? plotText(shortened(plane.tags[index], 40)) : `${["first", "second"][index]} principal component`, font: { size: 11 }, standoff: 6 },
      showticklabels: Boolean(plane.tags),
      zeroline: false, gridcolor: GRID, showline: true, mirror: true, linecolor: colour("line"), automargin: true, exponentformat: "e",
    });
    const [across, up] = plane.bands ?? [];
    const layout = {
      xaxis: axis(0),
      yaxis: axis(1),
      shapes: across && up ? [shade({ x0: across[0], x1: across[1], y0: up[0], y1: up[1] }, `${colour("healthy")}2e`)] : [],
      annotations: departureArrows(left, plane, path, times),
      margin: { l: 30, r: 4, t: 28, b: 44 },
      showlegend: true,
      legend: { orientation: "h", y: 1.01, yanchor: "bottom", bgcolor: "#fff0" },
    };
    return { traces, layout, onclick: choose };
  });
}

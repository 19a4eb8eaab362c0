// Words, numbers and elements. Text reaches the page as text nodes only, never as markup.

const STATES = {
  fault: ["Fault", "fault"],
  drift: ["Drift", "drift"],
  model_drift: ["Model drift", "model_drift"],
  sensor: ["Sensor problem", "sensor"],
  silence: ["No data", "silence"],
  silent: ["No data", "silence"],
  stale: ["Stale", "silence"],
  unknown: ["Unknown", "silence"],
  unwatched: ["Not watched", "silence"],
  healthy: ["Healthy", "healthy"],
  learning: ["Learning", "calm"],
  off: ["Off", "calm"],
};
const CALM = ["healthy", "learning", "off"];

const palette = getComputedStyle(document.documentElement);
const colour = (name) => palette.getPropertyValue(`--${name}`).trim();
const stateName = (state) => STATES[state][0];
const stateColour = (state) => colour(STATES[state][1]);

/** element("td.number", {title: "..."}, children...). Children that are null or false are left out. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  fill(node, ...children);
  return node;
}

function fill(node, ...children) {
  for (const drawn of node.querySelectorAll(".js-plotly-plot")) Plotly.purge(drawn);
  node.replaceChildren(...children.flat(2).filter((child) => child !== null && child !== undefined && child !== false));
}

function tinted(node, tint) {
  node.style.setProperty("--colour", tint);
  return node;
}

const pill = (state) => tinted(element(CALM.includes(state) ? "span.pill.quiet" : "span.pill", stateName(state)), stateColour(state));
const replayPill = (row) => row.replay === true && element("span.pill.replay", "Replay");
const hint = (...text) => element("p.hint", ...text);

/** `columns` are headings, each with the classes of its cells after a bar: "Rows|.number". */
function table(columns, rows) {
  const parts = columns.map((column) => column.split("|"));
  const line = (tag, cells) => element("tr", cells.map((cell, i) => element(tag + (parts[i][1] ?? ""), cell)));
  const head = element("thead", line("th", parts.map(([heading]) => heading)));
  return element("div.scroll", element("table", head, element("tbody", rows.map((cells) => line("td", cells)))));
}

/** Shows the first few items through `render`, with a button for more. `paging.shown` outlives a redraw. */
function paged(items, render, paging) {
  const node = element("div");
  const more = () => {
    paging.shown *= 4;
    draw();
  };
  function draw() {
    const hidden = items.length - paging.shown;
    fill(node, render(items.slice(0, paging.shown)), hidden > 0 && element("button", { onclick: more }, `Show more (${whole(hidden)} left)`));
  }
  draw();
  return node;
}

const byName = new Intl.Collator("en", { numeric: true }).compare;
const whole = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => (share > 0 && share < 0.001 ? "<0.1%" : `${+(100 * share).toFixed(1)}%`);

function figure(value, digits = 4) {
  if (value === null || Number.isNaN(value)) return "–";
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-5)) return value.toExponential(digits - 1);
  return value.toLocaleString("en", { maximumSignificantDigits: Math.max(digits, String(Math.round(size)).length) });
}

/** Two values, with as many digits as it takes to tell them apart. */
function figures(first, second) {
  let digits = 4;
  while (digits < 12 && first !== second && figure(first, digits - 1) === figure(second, digits - 1)) digits++;
  return [figure(first, digits), figure(second, digits)];
}

/** All times are shown in UTC. Plotly would shift a number to the browser's zone, so it gets this too. */
const plotTime = (time) => new Date(time).toISOString().replace("T", " ").replace("Z", "");
const clock = (time) => plotTime(time).slice(0, -4);

function duration(milliseconds) {
  const units = [[86400e3, "d"], [3600e3, "h"], [60e3, "min"], [1e3, "s"]];
  const [size, name] = units.find(([size]) => milliseconds >= 2 * size) ?? units.at(-1);
  return `${+(milliseconds / size).toFixed(1)} ${name}`;
}

/** Plotly reads tags and entities in its labels. */
const plotText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;").replaceAll("%", "&#37;");
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

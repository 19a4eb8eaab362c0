// Thinned curves, from their packed form to outlines. A bucket is {first, last, low, high}.

function unpack(base64, Type = Float32Array) {
  return new Type(Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)).buffer);
}

const unpacked = new WeakMap();

/** The buckets of the curve at `index`, or none for an index of -1. */
function bucketsOf(curves, index) {
  if (index < 0) return [];
  if (!unpacked.has(curves)) {
    const times = [curves.first, curves.last ?? curves.first].map((packed) => unpack(packed, Float64Array));
    unpacked.set(curves, [...times, unpack(curves.low), unpack(curves.high ?? curves.low)]);
  }
  const [first, last, low, high] = unpacked.get(curves);
  const start = index * first.length;
  const level = curves.levels[index];
  return Array.from(first, (time, i) => ({ first: time, last: last[i], low: level + low[start + i], high: level + high[start + i] }));
}

/** Marks each bucket that follows a pause in the data, so that no line is drawn across it. */
function withGaps(buckets) {
  const steps = buckets.slice(1).map((bucket, i) => bucket.first - buckets[i].first);
  const usual = [...steps].sort((a, b) => a - b)[steps.length >> 1];
  return buckets.map((bucket, i) => ({ ...bucket, afterGap: i > 0 && bucket.first - buckets[i - 1].last > 10 * usual }));
}

/** A tag's buckets. Where a close-up has the tag, its finer buckets replace the general ones. */
function tagBuckets(name, curves, closeup) {
  const general = withGaps(bucketsOf(curves, curves.names.indexOf(name)));
  const fine = closeup ? withGaps(bucketsOf(closeup, closeup.names.indexOf(name))) : [];
  if (!fine.length) return general;
  const before = general.filter((bucket) => bucket.last < fine[0].first);
  return [...before, ...fine, ...general.filter((bucket) => bucket.first > fine.at(-1).last)];
}

/** Closed shapes along the highs and back along the lows, and the points that stand alone. */
function outline(buckets) {
  const stretches = [[]];
  for (const bucket of buckets) {
    if (bucket.afterGap || Number.isNaN(bucket.low)) stretches.push([]);
    if (!Number.isNaN(bucket.low)) stretches.at(-1).push(bucket);
  }
  const shape = { x: [], y: [] };
  const lone = { x: [], y: [] };
  for (const stretch of stretches.filter((buckets) => buckets.length)) {
    const times = stretch.map((bucket) => plotTime((bucket.first + bucket.last) / 2));
    const target = stretch.length > 1 ? shape : lone;
    target.x.push(...times, ...[...times].reverse(), null);
    target.y.push(...stretch.map((bucket) => bucket.high), ...stretch.map((bucket) => bucket.low).reverse(), null);
  }
  return { shape, lone };
}

// A machine over time: one trend against its expected band, then its score, wavelet energies and wear.
const [EARLIER, WARMUP, UNJUDGED] = [-3e9, -2e9, -1e9];
const PANEL_HEIGHT = 170;

function shade(time, flags, top, fillcolor, name) {
  const [shapes, lengths] = [[], []];
  flags.forEach((on, index) => {
    if (!on) return;
    if (!flags[index - 1]) {
      shapes.push({
        type: "rect", yref: "paper", y0: 0, y1: top, x0: time[index], layer: "below", fillcolor,
        line: { width: 0 },
      });
      lengths.push(0);
    }
    lengths[lengths.length - 1] += 1;
    shapes.at(-1).x1 = time[Math.min(index + 1, time.length - 1)];
  });
  const longest = shapes[lengths.indexOf(Math.max(...lengths))];
  if (longest) longest.label = { text: name, textposition: "top left", font: { size: 11, color: "#566270" } };
  return shapes;
}

// Maintenance starts the numbering of conditions again, so those from before it share one grey.
function trendTraces(data, series) {
  const groups = Map.groupBy(data.time.keys(), (index) => {
    if (data.condition[index] === null) return null;
    if (data.warmup[index]) return WARMUP;
    if (data.score[index] === null && !data.alarm[index]) return UNJUDGED;
    return data.earlier[index] ? EARLIER : data.condition[index];
  });
  groups.delete(null);
  const plain = {
    [WARMUP]: { name: "Warm-up", showlegend: false, marker: { size: 4, color: GREY } },
    [UNJUDGED]: { name: "Off or not judged", marker: { size: 5, color: GREY, symbol: "x" } },
    [EARLIER]: { name: "Before maintenance", marker: { size: 4, color: "#45505c", symbol: "circle-open" } },
  };
  return [...groups].sort(([a], [b]) => a - b).map(([condition, indices]) => ({
    x: pick(data.time, indices), y: pick(series.level, indices), mode: "markers",
    ...(plain[condition] ?? {
      name: asText(data.names?.[condition] ?? `Condition ${condition}`),
      marker: { size: 4, color: PALETTE.at(condition % PALETTE.length), symbol: SYMBOLS.at(condition % SYMBOLS.length) },
    }),
  }));
}

// A limit far from the data would flatten it, so that one waits in the legend for a click.
function limitTraces(data, series) {
  const values = series.level.filter((value) => value !== null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const reach = Math.max(2 * (high - low), Math.abs(high) / 4);
  const level = (name, value, color, dash) => ({
    x: [data.time[0], data.time.at(-1)], y: [value, value], name: `${name} ${value}`, mode: "lines", hoverinfo: "name",
    line: { color, dash, width: 1.2 }, visible: (value > low - reach && value < high + reach) || "legendonly",
  });
  const colors = { "Zone B": "#17663a", "Zone C": "#b87a00" };
  const limits = Object.entries(series.limits).map(([name, value]) => level(`${name}:`, value, colors[name] ?? ALARM, "dash"));
  return series.normal === undefined ? limits : [level("Normal at the incident:", series.normal, "#17663a", "solid"), ...limits];
}

function onsetMarks(data, top) {
  const line = { color: ALARM, width: 1, dash: "dashdot" };
  return {
    shapes: data.onsets.map((time) => ({ type: "line", yref: "paper", y0: 0, y1: top, x0: time, x1: time, line })),
    keys: data.onsets.length ? [{ x: [null], y: [null], name: "Onset", mode: "lines", line }] : [],
  };
}

// Each unbroken stretch is an outline of its own, or the fill would bridge the gaps.
function expectedTraces(data, { expected, normal_range }) {
  if (!expected && !normal_range) return [];
  const [low, centre, high] = expected ?? normal_range;
  const outline = { x: [], y: [] };
  let stretch = [];
  [...centre, null].forEach((value, index) => {
    if (value !== null) {
      stretch.push(index);
    } else if (stretch.length) {
      const back = stretch.toReversed();
      outline.x.push(...pick(data.time, stretch), ...pick(data.time, back), null);
      outline.y.push(...pick(high, stretch), ...pick(low, back), null);
      stretch = [];
    }
  });
  return [{ ...outline, name: expected ? "Expected" : "Learned as normal", mode: "lines", fill: "toself", fillcolor: "#17663a30", line: { color: "#17663a50", width: 0.5 }, hoverinfo: "skip" }];
}

function logMarks(data, top) {
  const entries = data.log ?? [];
  const kind = (entry) => (entry.failure ? "Failure" : entry.repair ? "Repair" : "Logged");
  const colors = { Failure: ALARM, Repair: PALETTE[0], Logged: "#566270" };
  const shapes = entries.map((entry) => ({
    type: "rect", yref: "paper", y0: 0, y1: top, x0: entry.span[0], x1: entry.span[1],
    fillcolor: "#56627022", line: { color: colors[kind(entry)], width: 1, dash: "dot" },
  }));
  const annotations = entries.map((entry) => ({
    x: entry.span[0], yref: "paper", y: top, yanchor: "top", showarrow: false, text: entry.failure ? "▼" : "◆",
    hovertext: `${kind(entry)}: ${asText(entry.what)}`, font: { size: 15, color: colors[kind(entry)] },
  }));
  const keys = [...new Set(entries.map(kind))].map((name) => ({
    x: [null], y: [null], name, mode: "markers", marker: { color: colors[name], symbol: name === "Failure" ? "triangle-down" : "diamond" },
  }));
  return { shapes, annotations, keys };
}

function scoreTraces(data) {
  // A score may be zero, which a logarithmic axis cannot show.
  const lift = (score) => (score === null ? null : Math.max(score, 0.1));
  const line = (scores, name, style) => ({
    x: data.time, y: scores.map(lift), name, mode: "lines", line: style, yaxis: "y2", legend: "legend2",
  });
  return [
    line(data.lstmScore, "LSTM", { color: "#b3a3d6", width: 1 }),
    line(data.score, "Detector", { color: "#1c2530", width: 1.3 }),
    line(data.time.map(() => 1), "Limit", { color: ALARM, width: 1.2, dash: "dash" }),
  ].filter((trace) => trace.y.some((value) => value !== null));
}

function rweTraces(data, series) {
  const shared = { yaxis: "y3", legend: "legend3" };
  const traces = series.bands.flatMap((band, index) => {
    const color = PALETTE[index % PALETTE.length];
    const own = { ...shared, legendgroup: band.name, x: data.time, mode: "lines" };
    return [
      { ...own, y: band.real, name: band.name, opacity: 0.55, line: { color, width: 1.2 } },
      { ...own, y: band.predicted, name: `${band.name} predicted`, showlegend: false, line: { color, width: 1.8, dash: "dot" } },
      { ...own, x: pick(data.time, band.flags), y: pick(band.real, band.flags), name: `${band.name} flagged`,
        showlegend: false, mode: "markers", marker: { color, size: 3.5, symbol: "x" } },
    ];
  });
  const key = { ...shared, x: [null], y: [null] };
  return traces.concat(series.bands[0].predicted.some((value) => value !== null) ? [
    { ...key, name: "Predicted", mode: "lines", line: { color: FONT.color, dash: "dot" } },
    { ...key, name: "Beyond 3σ", mode: "markers", marker: { color: FONT.color, size: 5, symbol: "x" } },
  ] : []);
}

function wearTraces(data, row) {
  return ["Regular", "Degraded", "Critical"].map((name, stage) => {
    const indices = data.stage.flatMap((each, index) => (each === stage ? [index] : []));
    return {
      x: pick(data.time, indices), y: pick(data.health, indices), name, mode: "markers", yaxis: `y${row}`, legend: `legend${row}`,
      marker: { size: 4 + stage, color: ["#17663a", "#e69f00", ALARM][stage], symbol: ["circle", "diamond", "triangle-up"][stage] },
    };
  }).filter((trace) => trace.x.length);
}

// An empty point after each outage, so that no line, band or shading is drawn across it.
function withGaps(data, series) {
  const gaps = new Set(data.gaps);
  const spaced = (values) => values.flatMap((value, index) => (gaps.has(index) ? [value, null] : [value]));
  const moved = (index) => index + data.gaps.filter((gap) => gap < index).length;
  const keys = ["warmup", "condition", "alarm", "earlier", "score", "lstmScore", "stage", "health"];
  return [
    { ...data, ...Object.fromEntries(keys.map((key) => [key, spaced(data[key])])), time: spaced(data.time).map((time, index, all) => time ?? all[index - 1]) },
    {
      ...series, level: spaced(series.level), expected: series.expected?.map(spaced), normal_range: series.normal_range?.map(spaced),
      bands: series.bands.map((band) => ({ ...band, real: spaced(band.real), predicted: spaced(band.predicted), flags: band.flags.map(moved) })),
    },
  ];
}

// Plotly knows no time zones, and shows text as it is written.
function withTimes(data, show) {
  if (!data.dated) return data;
  const log = data.log?.map((entry) => ({ ...entry, span: entry.span.map(show) }));
  return { ...data, time: data.time.map(show), onsets: data.onsets.map(show), log };
}

const UTC = { name: "UTC", show: (time) => new Date(time).toISOString().slice(0, -1) };

// The zoom in time holds for as long as `period` is the same, whichever series is shown.
function plotMachine(element, given, chosen, { zone = UTC, period = "all", range } = {}) {
  const [data, series] = withGaps(withTimes(given, zone.show), chosen);
  const titles = [withUnit(series.title, series.unit), "Score ÷ limit"];
  const traces = [...expectedTraces(data, series), ...trendTraces(data, series), ...limitTraces(data, series), ...scoreTraces(data)];
  if (series.bands.length) {
    titles.push("Relative wavelet energy");
    traces.push(...rweTraces(data, series));
  }
  if (data.stage.some((stage) => stage !== null && stage >= 0)) {
    titles.push("Wear: × early level");
    traces.push(...wearTraces(data, titles.length));
  }
  // Plotly would spread two milliseconds around a machine's first window.
  if (data.dated && data.time.length === 1) range ??= [-60e3, 60e3].map((offset) => zone.show(given.time[0] + offset));
  const suffixes = titles.map((_, row) => (row ? row + 1 : ""));
  const layout = {
    showlegend: true, margin: { t: 0, r: 16, b: 56, l: 56 }, hovermode: "closest", uirevision: period,
    xaxis: {
      ...AXIS, anchor: `y${titles.length}`, type: data.dated ? "date" : "linear", tickangle: 0, ...(range && { range }),
      title: { text: data.dated ? `Time (${zone.name})` : "Time (s)" },
    },
  };
  const yaxes = titles.map((text) => ({ ...AXIS, title: yTitle(text), uirevision: period + series.title }));
  Object.assign(yaxes[1], { type: "log", tickvals: [0.1, 0.3, 1, 3, 10, 30, 100, 1e3, 1e4, 1e5, 1e6] });

  // Each panel lies under its own legend, which takes as many lines as it needs.
  const fitted = () => {
    const legends = suffixes.map((suffix) => legendHeight(element, suffix));
    const height = legends.reduce((sum, each) => sum + each + PANEL_HEIGHT, 0);
    const parts = { height: height + layout.margin.b, xaxis: withRoomForDates(element, layout.xaxis) };
    let bottom = height;
    suffixes.forEach((suffix, row) => {
      bottom -= legends[row] + PANEL_HEIGHT;
      const domain = [bottom / height, (bottom + PANEL_HEIGHT) / height];
      parts[`yaxis${suffix}`] = { ...yaxes[row], domain };
      parts[`legend${suffix}`] = { ...LEGEND, y: domain[1], itemsizing: "trace" };
    });
    const top = parts.yaxis.domain[1];
    const log = logMarks(data, top);
    const shading = [...shade(data.time, data.warmup, top, "#eef1f4", "Warm-up"), ...shade(data.time, data.alarm, top, "#fde7e5", "Alarm")];
    element.style.height = `${parts.height}px`;
    return { ...parts, shapes: [...shading, ...log.shapes, ...onsetMarks(data, top).shapes], annotations: log.annotations };
  };
  draw(element, [...traces, ...logMarks(data, 1).keys, ...onsetMarks(data, 1).keys], layout, fitted);
}

function plotSisters(element, found, zone) {
  const traces = found.machines.map(({ machine, time, level }, index) => ({
    x: time.map(zone.show), y: level, mode: "markers",
    ...(machine === found.odd
      ? { name: asText(`${machine} (odd one out)`), marker: { size: 7, color: ALARM, symbol: "triangle-up" } }
      : { name: asText(machine), marker: { size: 4, color: PALETTE[index] } }),
  }));
  plotSimply(element, traces, { type: "date", title: { text: `Time (${zone.name})` } }, { title: { text: withUnit(found.title, found.unit) } });
}

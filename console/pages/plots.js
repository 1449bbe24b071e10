const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6b4fa0", "#7a7a00"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross"];
const ALARM = "#c62f21";
const CONFIG = { responsive: true, displaylogo: false, modeBarButtonsToRemove: ["select2d", "lasso2d", "sendChartToCloud"] };
const FONT = { family: "system-ui, sans-serif", size: 12, color: "#1c2530" };
const AXIS = { gridcolor: "#e8ecf0", zeroline: false, automargin: true };

// Plotly reads tags in its labels, and names come from users' files.
function asText(name) {
  return name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function pick(values, indices) {
  return indices.map((index) => values[index]);
}

function shade(time, flags, top, fillcolor, name) {
  const shapes = [];
  flags.forEach((on, index) => {
    if (!on) return;
    if (!flags[index - 1]) {
      shapes.push({
        type: "rect", yref: "paper", y0: 0, y1: top, x0: time[index], layer: "below", fillcolor,
        line: { width: 0 },
        label: shapes.length ? {} : { text: name, textposition: "top left", font: { size: 11, color: "#566270" } },
      });
    }
    shapes.at(-1).x1 = time[Math.min(index + 1, time.length - 1)];
  });
  return shapes;
}

function trendTraces(data, series) {
  const groups = new Map();
  data.condition.forEach((condition, index) => {
    const key = data.warmup[index] ? -1 : condition;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(index);
  });
  return [...groups].sort(([a], [b]) => a - b).map(([condition, indices]) => ({
    x: pick(data.time, indices), y: pick(series.level, indices), mode: "markers",
    name: condition < 0 ? "Warm-up" : `Condition ${condition}`, showlegend: condition >= 0,
    marker: condition < 0
      ? { size: 4, color: "#8b96a3" }
      : { size: 4, color: PALETTE[condition % PALETTE.length], symbol: SYMBOLS[condition % SYMBOLS.length] },
  }));
}

function scoreTraces(data) {
  // A score may be zero, which a logarithmic axis cannot show.
  const lift = (score) => (score === null ? null : Math.max(score, 0.1));
  const line = (scores, name, style) => ({
    x: data.time, y: scores.map(lift), name, mode: "lines", line: style, yaxis: "y2", legend: "legend2",
  });
  return [
    line(data.lstmScore, "LSTM, worst band", { color: "#b3a3d6", width: 1 }),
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
  return traces.concat(traces.length ? [
    { ...key, name: "Predicted", mode: "lines", line: { color: FONT.color, dash: "dot" } },
    { ...key, name: "Beyond 3σ", mode: "markers", marker: { color: FONT.color, size: 5, symbol: "x" } },
  ] : []);
}

function plotMachine(element, data, series) {
  const rows = series.bands.length ? [[0.71, 0.96], [0.4, 0.64], [0, 0.33]] : [[0.52, 0.94], [0, 0.41]];
  const top = rows[0][1];
  const unit = series.unit ? ` (${series.unit})` : "";
  const feature = { rms: " RMS", mean: " mean", value: "" }[series.feature];
  const titles = [asText(series.name + feature + unit), "Score ÷ limit", "Relative wavelet energy"];
  const layout = {
    font: FONT, showlegend: true, margin: { t: 8, r: 8, b: 40, l: 56 }, hovermode: "closest", uirevision: series.name,
    xaxis: {
      ...AXIS, anchor: `y${rows.length}`, type: data.dated ? "date" : "linear",
      title: { text: data.dated ? "Time (UTC)" : "Time (s)" },
    },
    shapes: [...shade(data.time, data.warmup, top, "#eef1f4", "Warm-up"), ...shade(data.time, data.alarm, top, "#fde7e5", "Alarm")],
  };
  rows.forEach((domain, row) => {
    const suffix = row ? row + 1 : "";
    layout[`yaxis${suffix}`] = { ...AXIS, domain, title: { text: titles[row] } };
    layout[`legend${suffix}`] = { orientation: "h", x: 0, y: domain[1], yanchor: "bottom", bgcolor: "#fff0", itemsizing: row ? "trace" : "constant", maxheight: 60 };
  });
  Object.assign(layout.yaxis2, { type: "log", tickvals: [0.1, 0.3, 1, 3, 10, 30, 100, 1e3, 1e4, 1e5, 1e6] });
  Plotly.react(element, [...trendTraces(data, series), ...scoreTraces(data), ...rweTraces(data, series)], layout, CONFIG);
}

// A plot is drawn when it nears the screen, so that a report of many machines opens at once.
function showMachines(sections, plots) {
  sections.forEach((section, index) => {
    const data = plots[index];
    if (!data) return;
    // Plotly would show milliseconds in the browser's zone; text it shows as written.
    if (data.dated) data.time = data.time.map((time) => new Date(time).toISOString().slice(0, -1));
    const [element, select] = [section.querySelector(".plot"), section.querySelector("select")];
    const draw = () => plotMachine(element, data, data.series[select.selectedIndex]);
    const watcher = new IntersectionObserver((entries) => {
      if (entries.some((entry) => entry.isIntersecting)) {
        watcher.disconnect();
        draw();
      }
    }, { rootMargin: "1200px" });
    watcher.observe(element);
    select.addEventListener("change", draw);
  });
}

function plotLoss(element, curve) {
  const traces = ["training", "validation"].map((name, index) => ({
    y: curve[name], x0: 1, name, mode: "lines", line: { color: PALETTE[index] },
  }));
  Plotly.newPlot(element, traces, {
    font: FONT, margin: { t: 16 }, xaxis: { ...AXIS, title: { text: "Epoch" } },
    yaxis: { ...AXIS, type: "log", exponentformat: "power", title: { text: curve.loss.toUpperCase() } },
  }, CONFIG);
}

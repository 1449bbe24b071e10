// What every plot shares. timeline.js, evidence.js and diagnosis.js build on it.
const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6b4fa0", "#7a7a00"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross"];
const ALARM = "#c62f21";
const GREY = "#8b96a3";
const FONT = { family: "system-ui, sans-serif", size: 12, color: "#1c2530" };
const AXIS = { gridcolor: "#e8ecf0", zeroline: false, automargin: true };
const LEGEND = { orientation: "h", x: 0, yanchor: "bottom", bgcolor: "#fff0", maxheight: 2000 };
// Where there is only a finger, a swipe must scroll the page. The buttons zoom instead.
const TOUCH = matchMedia("(any-pointer: coarse)").matches && !matchMedia("(pointer: fine)").matches;
const CONFIG = {
  displaylogo: false, showAxisDragHandles: !TOUCH, ...(TOUCH && { displayModeBar: true }),
  modeBarButtons: [TOUCH ? ["zoomIn2d", "zoomOut2d", "autoScale2d"] : ["toImage", "zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d"]],
};

// Plotly reads tags in its labels, and names come from users' files. It also never wraps a label.
function asText(name, width = 30) {
  const lines = name.match(new RegExp(`.{1,${width}}(?=\\s|$)|\\S{${width}}`, "gu")) ?? [];
  return lines.map((line) => line.trim().replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;")).join("<br>");
}

function withUnit(name, unit) {
  return asText(unit ? `${name} (${unit})` : name, 24);
}

// Only with a standoff does Plotly keep a title of two lines clear of the ticks.
function yTitle(text) {
  return { text, standoff: 6 };
}

function pick(values, indices) {
  return indices.map((index) => values[index]);
}

// Each drawn plot, with how to draw it again at another width.
const drawn = new Map();

function draw(element, traces, layout, fitted = () => ({})) {
  const now = () => {
    const shared = { font: FONT, width: element.clientWidth, height: element.clientHeight, ...(TOUCH && { dragmode: false }) };
    const before = fitted();
    Plotly.react(element, traces, { ...shared, ...structuredClone(layout), ...before }, CONFIG);
    // How tall a legend is can be known only once it has been drawn.
    if (JSON.stringify(fitted()) !== JSON.stringify(before)) {
      Plotly.react(element, traces, { ...shared, ...structuredClone(layout), ...fitted() }, CONFIG);
    }
  };
  if (!drawn.has(element)) element.replaceChildren();
  drawn.set(element, now);
  now();
}

function sayInstead(element, text) {
  Plotly.purge(element);
  drawn.delete(element);
  // While a plot is on its way it keeps its room, so that the page does not jump.
  const className = text.endsWith("…") ? "empty" : "empty none";
  element.replaceChildren(Object.assign(document.createElement("p"), { className, textContent: text }));
}

function fitPlots() {
  for (const [element, again] of drawn) if (element.clientWidth && element.layout.width !== element.clientWidth) again();
}

addEventListener("resize", fitPlots);
// No script runs once the pages are laid out, so plots take a sheet's width beforehand.
for (const moment of ["beforeprint", "afterprint"]) {
  addEventListener(moment, () => {
    document.body.classList.toggle("printing", moment === "beforeprint");
    fitPlots();
  });
}

function legendHeight(element, suffix = "") {
  return 12 + Number(element.querySelector(`.legend${suffix} .bg`)?.getAttribute("height") ?? 29);
}

// Left to itself, Plotly sets times so close on a phone that they run together.
function withRoomForDates(element, axis) {
  return { ...structuredClone(axis), nticks: Math.ceil(element.clientWidth / 130) };
}

function plotSimply(element, traces, xaxis, yaxis, more = {}) {
  const layout = { showlegend: true, legend: { ...LEGEND, y: 1 }, xaxis: { ...AXIS, ...xaxis }, yaxis: { ...AXIS, ...yaxis, ...(yaxis.title && { title: yTitle(yaxis.title.text) }) }, uirevision: 1, ...more };
  draw(element, traces, layout, () => ({
    margin: { t: legendHeight(element), r: 16, b: 40, l: 56 },
    ...(xaxis.type === "date" && { xaxis: withRoomForDates(element, layout.xaxis) }),
  }));
}

function plotProjection(element, { codes, stages, names }) {
  const pairs = [[0, 1], [0, 2], [1, 2]];
  const layout = { margin: { t: 30, r: 8 }, grid: { rows: 1, columns: 3, pattern: "independent", xgap: 0.25 }, legend: { orientation: "h", y: 1, yanchor: "bottom", itemsizing: "constant" } };
  const traces = pairs.flatMap(([a, b], panel) => {
    const suffix = panel ? panel + 1 : "";
    layout[`xaxis${suffix}`] = { ...AXIS, title: { text: `Component ${a + 1}` } };
    layout[`yaxis${suffix}`] = { ...AXIS, title: { text: `Component ${b + 1}` } };
    return names.map((name, stage) => {
      const indices = stages.flatMap((each, index) => (each === stage ? [index] : []));
      return {
        x: pick(codes[a], indices), y: pick(codes[b], indices), name, legendgroup: name, showlegend: !panel, mode: "markers",
        xaxis: `x${suffix}`, yaxis: `y${suffix}`, marker: { size: 4, color: stage === names.length - 1 ? ALARM : PALETTE[stage], symbol: SYMBOLS[stage] },
      };
    });
  });
  draw(element, traces, layout);
}

function plotLoss(element, curve) {
  const traces = ["training", "validation"].map((name, index) => ({
    y: curve[name], x0: 1, name, mode: "lines", line: { color: PALETTE[index] },
  }));
  draw(element, traces, {
    margin: { t: 16 }, xaxis: { ...AXIS, title: { text: "Epoch" } },
    yaxis: { ...AXIS, type: "log", exponentformat: "power", title: { text: curve.loss.toUpperCase() } },
  });
}

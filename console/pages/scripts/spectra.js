// A machine's latest spectrum and waveform with their cursors, and its waterfall.
const choice = byId("choice");
const fields = choice.elements;
const [MOST_HARMONICS, SIDEBANDS] = [40, 5];
// In hertz, whichever axis is shown.
const cursors = { cursor: 0, spacing: 0 };
const shown = { record: null, waterfall: null };

const shaftHertz = () => Number(fields.rpm.value) / 60;
const inOrders = () => fields.axis.value === "orders";
const hertzPerUnit = () => (inOrders() ? shaftHertz() : 1);
const moment = (time) => LOCAL.show(time).slice(0, 19).replace("T", " ");
const frequencyAxis = () => ({ title: { text: inOrders() ? "Orders of the shaft" : "Frequency (Hz)" }, rangemode: "tozero" });
const viewName = () => fields.view.selectedOptions[0].text;
const subject = () => new URLSearchParams({ machine: choice.dataset.machine, channel: fields.channel.value, view: fields.view.value }).toString();
// A zoom holds until what is plotted changes.
const plotLayout = () => ({ uirevision: subject() + fields.axis.value, yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true } });

function cursorTraces(highest) {
  const [cursor, spacing] = [cursors.cursor / hertzPerUnit(), cursors.spacing / hertzPerUnit()];
  const counted = (count) => Array.from({ length: count }, (_, index) => index + 1);
  const mark = (name, places, line) => {
    const within = places.filter((place) => place > 0 && place <= highest);
    return { x: within.flatMap((place) => [place, place, null]), y: within.flatMap(() => [0, 1, null]), yaxis: "y2", name, mode: "lines", hoverinfo: "skip", line };
  };
  const sidebands = counted(SIDEBANDS).flatMap((step) => [cursor - step * spacing, cursor + step * spacing]);
  return [
    cursor && mark("Harmonics", counted(MOST_HARMONICS).map((step) => step * cursor), { color: `${ALARM}99`, width: 1, dash: "dot" }),
    cursor && spacing && mark("Sidebands", sidebands, { color: PALETTE[2], width: 1, dash: "dash" }),
  ].filter(Boolean);
}

// A tone seldom falls on a line. Under a Hann taper, the lines beside its peak say where it is.
function peakNear(index) {
  const { spectrum: { x, y }, resolution } = shown.record;
  const [low, high] = byId("spectrum").layout.xaxis.range;
  const reach = Math.max(1.5 * resolution, (high - low) * hertzPerUnit() / 200);
  const top = [...x.keys()].filter((at) => Math.abs(x[at] - x[index]) <= reach).reduce((best, at) => (y[at] > y[best] ? at : best));
  if (!(x[top + 1] - x[top - 1] < 2.5 * resolution && y[top] > 0)) return x[top];
  return x[top] + 2 * resolution * (y[top + 1] - y[top - 1]) / (y[top - 1] + 2 * y[top] + y[top + 1]);
}

function plotRecord() {
  const { spectrum, waveform, unit } = shown.record;
  const [line, plot] = [{ mode: "lines", showlegend: false, line: { color: FONT.color, width: 1 } }, byId("spectrum")];
  const x = spectrum.x.map((hertz) => hertz / hertzPerUnit());
  const scale = fields.logarithmic.checked ? { type: "log", dtick: 1, exponentformat: "power" } : { rangemode: "tozero" };
  const yaxis = { title: { text: withUnit(`${viewName()}, peak`, unit) }, uirevision: subject() + fields.logarithmic.checked, ...scale };
  plotSimply(plot, [{ ...line, x, y: spectrum.y, name: "Spectrum" }, ...cursorTraces(x.at(-1))], frequencyAxis(), yaxis, { ...plotLayout(), hovermode: "x" });
  plot.removeAllListeners("plotly_click");
  plot.on("plotly_click", ({ points }) => {
    cursors.cursor = peakNear(points[0].pointIndex);
    drawAll();
  });
  if (!waveform) return sayInstead(byId("waveform"), "Its gateway sends spectra, and no samples.");
  plotSimply(byId("waveform"), [{ ...line, ...waveform }], { title: { text: "Time (s)" } }, { title: { text: withUnit(viewName(), unit) } }, { uirevision: subject() });
}

// All spectra share one scale, and each stands one step above the one before.
function plotWaterfall() {
  const { unit } = shown.waterfall;
  const spectra = shown.waterfall.spectra.filter(({ rpm }) => rpm || !inOrders());
  byId("scale").textContent = "";
  if (!spectra.length) return sayInstead(byId("waterfall"), "None is kept for this time. One is taken about every hour that the machine runs.");
  const step = Math.max(...spectra.map(({ amplitudes }) => Math.max(...amplitudes))) / Math.max(1, spectra.length / 4) || 1;
  const traces = spectra.map(({ time, rpm, resolution, amplitudes }, row) => ({
    dx: resolution / (inOrders() ? rpm / 60 : 1), y: amplitudes.map((each) => row + each / step), customdata: amplitudes, name: moment(time),
    mode: "lines", showlegend: false, line: { color: row === spectra.length - 1 ? FONT.color : PALETTE[0], width: 0.8 },
    hovertemplate: `%{x:.4~g}: %{customdata:.2~g} ${asText(unit)}<br>${moment(time)}<extra></extra>`,
  }));
  const rows = [...spectra.keys()].filter((row) => (spectra.length - 1 - row) % Math.ceil(spectra.length / 8) === 0);
  const yaxis = { tickvals: rows, ticktext: rows.map((row) => moment(spectra[row].time).slice(0, 16).replace(" ", "<br>")), tickfont: { size: 10 } };
  const highest = Math.max(...traces.map(({ dx, y }) => dx * (y.length - 1)));
  plotSimply(byId("waterfall"), [...traces, ...cursorTraces(highest)], frequencyAxis(), yaxis, plotLayout());
  byId("scale").textContent = `The newest is on top. From one spectrum's base to the next is ${Number(step.toPrecision(2))} ${unit}.`;
}

function drawAll() {
  const speedKnown = shaftHertz() > 0;
  if (!speedKnown) fields.axis.value = "hertz";
  fields.axis.options[1].disabled = !speedKnown;
  for (const list of choice.querySelectorAll("[data-sets]")) list.disabled = !speedKnown;
  for (const word of choice.querySelectorAll("[data-axis]")) word.textContent = inOrders() ? "×" : "Hz";
  for (const [key, hertz] of Object.entries(cursors)) fields[key].value = hertz ? Number((hertz / hertzPerUnit()).toPrecision(5)) : "";
  if (shown.record) plotRecord();
  if (shown.waterfall) plotWaterfall();
}

function describe({ record, recording }) {
  const band = record?.band ? ` The envelope is of ${record.band.map(Math.round).join(" to ")} Hz.` : "";
  const taken = record ? `Recorded at ${moment(record.time)}, in lines of ${Number(record.resolution.toPrecision(3))} Hz.${band}` : "";
  return `${taken}${recording ? " Waiting for the sensor's next samples…" : ""}`;
}

async function loadRecord(again = false) {
  const turn = loadRecord.turn = (loadRecord.turn ?? 0) + 1;
  const instead = (text) => ["spectrum", "waveform"].forEach((id) => sayInstead(byId(id), text));
  try {
    for (let first = true, wait = 500; ; first = false, wait = Math.min(1.3 * wait, 10e3)) {
      const found = await ask(`/api/spectrum?${subject()}&again=${again && first}`);
      if (turn !== loadRecord.turn) return;
      byId("taken").textContent = describe(found);
      const isNew = found.record?.time !== shown.record?.time;
      if (isNew && found.record?.rpm) fields.rpm.value = Number(found.record.rpm.toFixed(1));
      shown.record = found.record;
      if (!found.record) instead(found.recording ? "Recording…" : "No samples came. A gateway that publishes features sends only the lead sensor's spectra, and only if the plant file gives rpm.");
      else if (first || isNew) drawAll();
      if (!found.recording) return first || loadWaterfall(); // It may have been kept there too.
      await pause(wait);
    }
  } catch (error) {
    if (turn !== loadRecord.turn) return;
    shown.record = null;
    instead(`This plot could not be loaded. ${error.message}.`);
  }
}

async function loadWaterfall() {
  const turn = loadWaterfall.turn = (loadWaterfall.turn ?? 0) + 1;
  const found = await ask(`/api/waterfall?${subject()}&days=${fields.days.value}`).catch((error) => error);
  if (turn !== loadWaterfall.turn) return;
  shown.waterfall = found.spectra && found;
  if (shown.waterfall) plotWaterfall();
  else sayInstead(byId("waterfall"), `This plot could not be loaded. ${found.message}.`);
}

function offerViews() {
  const before = fields.view.value;
  const views = fields.channel.selectedOptions[0].dataset.views.split(" ");
  fields.view.replaceChildren(...views.map((view) => new Option(view[0].toUpperCase() + view.slice(1), view, false, view === before)));
}

choice.addEventListener("submit", (event) => event.preventDefault());
choice.addEventListener("change", ({ target }) => {
  if (target.name in cursors) cursors[target.name] = Math.max(0, Number(target.value)) * hertzPerUnit();
  if (target.dataset.sets) [cursors[target.dataset.sets], target.value] = [Number(target.value) * shaftHertz(), ""];
  if (target.name === "channel") offerViews();
  if (["channel", "view"].includes(target.name)) {
    loadRecord();
    loadWaterfall();
  } else if (target.name === "days") loadWaterfall();
  else drawAll();
});
byId("again").addEventListener("click", () => loadRecord(true));
offerViews();
drawAll(); // A known line cannot be chosen until the speed is known.
loadRecord(true);
loadWaterfall();

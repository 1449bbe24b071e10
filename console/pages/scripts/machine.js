// Fetches and draws the plots of a machine's page and of an incident's.
const view = byId("view");

function sayWhyNot(plots, error) {
  for (const plot of plots) if (!drawn.has(plot)) sayInstead(plot, `This plot could not be loaded. ${error.message}.`);
}

function chosen() {
  const { series, since, until, ...recent } = Object.fromEntries(new FormData(view));
  const dates = Object.entries({ since, until }).filter(([, text]) => text);
  const period = new URLSearchParams(dates.length ? dates.map(([key, text]) => [key, `${Math.max(0, Date.parse(text))}000000`]) : recent).toString();
  const query = `${new URLSearchParams({ machine: byId("timeline").dataset.machine, series })}&${period}`;
  return { query, period, range: since && until ? [since, until] : undefined };
}

async function drawSisters() {
  if (!byId("sisters")?.open) return;
  const [plot, { query }] = [byId("overlay"), chosen()];
  byId("odd").textContent = "";
  sayInstead(plot, "Loading…");
  try {
    const found = await ask(`/api/sisters?${query}`);
    if (query !== chosen().query) return;
    if (!found?.compared) return sayInstead(plot, "Too few windows are stored for this time.");
    plotSisters(plot, found, LOCAL);
    byId("odd").textContent = found.odd ? `The odd one out is ${found.odd}.`
      : found.compared < 3 ? "It takes three with data to tell an odd one out." : "No single one stands out.";
  } catch (error) {
    sayWhyNot([plot], error);
  }
}

async function drawTimeline() {
  const [plot, { query, period, range }] = [byId("timeline"), chosen()];
  const turn = drawTimeline.turn = (drawTimeline.turn ?? 0) + 1;
  drawTimeline.waiting = true;
  try {
    const data = await ask(`/api/timeline?${query}`);
    await pointerAtRest();
    if (turn !== drawTimeline.turn) return;
    if (!data) return sayInstead(plot, "No windows are stored for this time.");
    plotMachine(plot, data, data.series[0], { zone: LOCAL, period, range });
    plot.removeAllListeners("plotly_relayout");
    plot.on("plotly_relayout", followZoom);
  } catch (error) {
    // The last trend must not stay up under another's name.
    if (turn === drawTimeline.turn && plot.ariaBusy) drawn.delete(plot);
    sayWhyNot([plot], error);
  } finally {
    if (turn === drawTimeline.turn) [plot.ariaBusy, drawTimeline.waiting] = [null, false];
  }
}

function showChoice() {
  byId("timeline").ariaBusy = "true";
  drawTimeline();
  drawSisters();
}

// A zoom becomes the dates that are asked for, which brings finer data.
function followZoom(change) {
  const edges = change["xaxis.autorange"] ? ["", ""] : [change["xaxis.range[0]"], change["xaxis.range[1]"]];
  if (edges.includes(undefined)) return;
  // Plotly leaves off whatever is zero at the end of a time.
  const whole = (edge) => edge && (edge + "2000-01-01 00:00:00".slice(edge.length)).slice(0, 19).replace(" ", "T");
  const [since, until] = edges.map(whole);
  if (since && since === until) return;
  [view.elements.since.value, view.elements.until.value] = [since, until];
  showChoice();
}

async function drawEvidence() {
  const noSamples = "No samples were kept: the sensor gives single values, or its gateway sends only features.";
  const show = (id, data, plot, otherwise) => (data ? plot(byId(id), data) : sayInstead(byId(id), otherwise));
  try {
    const found = await ask(`/api/incident/plots?id=${byId("evidence").dataset.incident}`);
    show("waveform", found.windows.incident && found, plotWaveforms, noSamples);
    show("spectrum", found.windows.incident && found, plotSpectra, noSamples);
    show("map", found.map, plotFeatureMap, "Too few windows or features are stored to draw a map.");
    show("diagnosis", found.diagnosis, plotDiagnosis, "None yet. It takes a waveform, and rpm in the plant file.");
    drawEvidence.failed = false;
  } catch (error) {
    drawEvidence.failed = true;
    sayWhyNot(byId("evidence").querySelectorAll(".plot"), error);
  }
}

view.addEventListener("submit", (event) => event.preventDefault());
view.addEventListener("change", (event) => {
  if (event.target.name === "seconds") view.elements.since.value = view.elements.until.value = "";
  showChoice();
});
document.addEventListener("refreshed", ({ detail: changed }) => {
  if (!drawTimeline.waiting) drawTimeline();
  if (changed.includes("story") || drawEvidence.failed) drawEvidence();
});
byId("sisters")?.addEventListener("toggle", drawSisters);
window.loaded = Promise.all([drawTimeline(), drawSisters(), byId("evidence") && drawEvidence()]);

// The plots of an incident's evidence.
function overNormal(found, part) {
  const styles = { normal: { color: GREY, width: 1.2, dash: "dot" }, incident: { color: ALARM, width: 1.1 } };
  return Object.keys(styles).filter((key) => found.windows[key]).map((key) => ({
    ...found.windows[key][part], name: key === "normal" ? "Normal" : "Incident", mode: "lines", line: styles[key],
  }));
}

function plotWaveforms(element, found) {
  plotSimply(element, overNormal(found, "samples"), { title: { text: "Time (s)" } }, { title: { text: withUnit(found.channel, found.unit) } });
}

function plotSpectra(element, found) {
  const yaxis = { type: "log", dtick: 1, exponentformat: "power", title: { text: withUnit("Amplitude", found.unit) } };
  plotSimply(element, overNormal(found, "spectrum"), { title: { text: "Frequency (Hz)" } }, yaxis);
}

function plotFeatureMap(element, { axes: [x, y], novelty }) {
  const points = (key, name, marker) => ({ x: x[key], y: y[key], name, mode: "markers", marker: { size: 5, opacity: 0.75, ...marker } });
  const axis = (each) => {
    // A narrow logarithmic axis would have one tick or none.
    const values = [...each.normal, ...each.incident, ...each.grid];
    const wide = each.logarithmic && Math.max(...values) > 5 * Math.min(...values);
    return { type: wide ? "log" : "linear", dtick: wide ? "D2" : undefined, minorloglabels: "complete", title: { text: withUnit(each.title, each.unit) } };
  };
  plotSimply(element, [
    points("normal", "Normal", { color: PALETTE[0] }),
    points("incident", "Incident", { color: ALARM, symbol: "triangle-up", size: 6 }),
    { type: "contour", x: x.grid, y: y.grid, z: novelty, name: "Boundary", showlegend: true, showscale: false, hoverinfo: "skip",
      contours: { coloring: "none", start: 1, end: 1.01, size: 1 }, line: { color: FONT.color, width: 1.5, dash: "dash" } },
  ], axis(x), axis(y));
}

function plotDiagnosis(element, found) {
  const top = Math.max(...found.y) * 1.05;
  const marks = Object.entries(found.lines).map(([part, hertz], index) => {
    const named = part === found.found;
    const orders = named ? [1, 2, 3] : [1];
    return {
      x: orders.flatMap((order) => [order * hertz, order * hertz, null]), y: orders.flatMap(() => [0, top, null]),
      name: asText(`${part.replaceAll("_", " ")} ${hertz.toFixed(1)} Hz${named ? " (found)" : ""}`), mode: "lines",
      line: { color: named ? ALARM : PALETTE[index % PALETTE.length], width: named ? 2.5 : 1, dash: "dot" },
    };
  });
  const spectrum = { x: found.x, y: found.y, mode: "lines", showlegend: false, line: { color: FONT.color, width: 1.2 } };
  plotSimply(element, [...marks, spectrum], { title: { text: "Frequency (Hz)" } }, { title: { text: withUnit(`${found.envelope ? "Envelope" : "Amplitude"} of ${found.channel}`, found.unit) } });
}

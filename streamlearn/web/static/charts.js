"use strict";
// The three Plotly charts. Plotly reads a little HTML in labels, so users' text is escaped.

const PALETTE = ["#2563eb", "#ea7317", "#0e9f8a", "#a855f7", "#db2777", "#65a30d"];
const GREY = "#98a2b3";

const escaped = (text) => String(text).replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`);
const shortened = (text) => (text.length > 14 ? `${text.slice(0, 13)}…` : text);
const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const colorOf = (view, name) =>
  PALETTE[Object.keys(view.summary.learners).indexOf(name) % PALETTE.length] ?? GREY;

function draw(id, traces, { xaxis, yaxis, ...rest }) {
  const axis = { gridcolor: theme("--line"), zeroline: false, automargin: true, fixedrange: true };
  const layout = {
    margin: { l: 8, r: 8, t: 8, b: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: "system-ui, sans-serif", size: 12, color: theme("--quiet") },
    hoverlabel: { bgcolor: theme("--card") },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    uirevision: "kept",
    xaxis: { ...axis, showgrid: false, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...rest,
  };
  Plotly.react(id, traces, layout, { displayModeBar: false, responsive: true });
}

function drawCurves(view) {
  const { scored, errors } = view.curves;
  const valuesOf = (key) =>
    errors[key].map((error) => (error === null || view.is_regression ? error : 1 - error));
  const line = (key, name, style) => ({ x: scored, y: valuesOf(key), name, mode: "lines", line: style });
  const traces = Object.keys(view.summary.baselines).map((name, number) =>
    line(`baselines/${name}`, name.replace("_", " "), { color: GREY, width: 1.2, dash: ["dash", "dot"][number] }),
  );
  for (const name of Object.keys(view.summary.learners)) {
    traces.push(line(`learners/${name}`, escaped(name), { color: colorOf(view, name), width: 2 }));
  }
  for (const [kind, name, symbol] of [["champion", "new champion", "diamond"], ["drift", "drift", "x"]]) {
    const events = view.events.filter((e) => e.kind === kind && errors[`learners/${e.learner}`]);
    const nearest = (event) => scored.findIndex((mark) => mark >= event.scored);
    traces.push({
      name,
      mode: "markers",
      x: events.map((event) => event.scored),
      y: events.map((event) => valuesOf(`learners/${event.learner}`).at(nearest(event))),
      text: events.map((event) => escaped(event.learner)),
      hovertemplate: "%{text}",
      marker: { symbol, size: 8, color: theme(kind === "drift" ? "--bad" : "--ink") },
    });
  }
  draw("curves", traces, {
    hovermode: "x unified",
    xaxis: { title: { text: "records scored" } },
    yaxis: view.is_regression ? { rangemode: "tozero" } : { tickformat: ".1~%" },
  });
}

function drawConfusion({ classes, counts }) {
  const places = classes.map((_, number) => number);
  const ticks = { tickvals: places, ticktext: classes.map((name) => escaped(shortened(name))), ticks: "" };
  const shares = counts.map((row) => row.map((count) => count / (row.reduce((a, b) => a + b) || 1)));
  const heatmap = {
    type: "heatmap",
    z: shares,
    text: counts.map((row) => row.map((count) => count.toLocaleString("en"))),
    texttemplate: "%{text}",
    hovertemplate: "%{text} (%{z:.1%} of the row)<extra></extra>",
    colorscale: [[0, theme("--page")], [1, "#2563eb"]],
    zmin: 0, zmax: 1, xgap: 3, ygap: 3, showscale: false,
  };
  draw("confusion", [heatmap], {
    xaxis: { ...ticks, title: { text: "predicted" } },
    yaxis: { ...ticks, title: { text: "actual" }, autorange: "reversed", showgrid: false },
  });
}

function drawPulse(samples) {
  const x = samples.map(([seconds]) => new Date(seconds * 1000));
  const series = (column) => ({ x, y: samples.map((sample) => sample[column]), mode: "lines" });
  const traces = [{ ...series(1), name: "records a second", fill: "tozeroy", fillcolor: "#2563eb22", line: { color: PALETTE[0], width: 2 } }];
  if (samples.some((sample) => sample[2] !== null)) {
    traces.push({ ...series(2), name: "lag (right)", yaxis: "y2", line: { color: PALETTE[1], width: 2 } });
  }
  draw("pulse", traces, {
    hovermode: "x unified",
    xaxis: { tickformat: "%H:%M:%S", nticks: 5 },
    yaxis: { rangemode: "tozero", hoverformat: ",.0f" },
    yaxis2: { overlaying: "y", side: "right", rangemode: "tozero", showgrid: false, zeroline: false, automargin: true, fixedrange: true },
  });
}

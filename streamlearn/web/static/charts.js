"use strict";
// The two Plotly charts. Plotly reads a little HTML in labels, so users' text is escaped.

const PALETTE = ["#2563eb", "#ea7317", "#0e9f8a", "#a855f7", "#db2777", "#65a30d"];
const GREY = "#98a2b3";
const MARKS = {
  champion: { name: "new champion", symbol: "diamond", sign: "◆", color: "--ink" },
  rose: { name: "errors rose", symbol: "triangle-up", sign: "▲", color: "--bad" },
  fell: { name: "errors fell", symbol: "triangle-down", sign: "▼", color: "--good" },
  drift: { name: "errors changed", symbol: "circle", sign: "●", color: "--quiet" },
  rollback: { name: "rollback", symbol: "square", sign: "■", color: "--accent" },
};
const LISTED_EVENTS = 200;
const LISTED_POINTS = 20;

// What the reader has chosen, which every refresh keeps. Without a range, all is shown.
const chart = { view: null, hidden: new Set(), range: null, drawn: "" };

const escaped = (text) => String(text).replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`);
const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const colorOf = (view, name) => PALETTE[view.learners.indexOf(name) % PALETTE.length] ?? GREY;
const markOf = (event) => (event.kind === "drift" ? (event.errors ?? "drift") : event.kind);
const shownRange = () => chart.range ?? [0, chart.view.summary.scored];

function draw(id, traces, { xaxis, yaxis, ...rest }) {
  const axis = { gridcolor: theme("--line"), zeroline: false, automargin: true, fixedrange: true, exponentformat: "none", separatethousands: true };
  const layout = {
    margin: { l: 8, r: 8, t: 8, b: 8 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: "system-ui, sans-serif", size: 12, color: theme("--quiet") },
    hovermode: "x unified",
    hoverlabel: { bgcolor: theme("--card") },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    uirevision: "kept",
    xaxis: { ...axis, showgrid: false, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...rest,
  };
  if (layout.yaxis2) layout.yaxis2 = { ...axis, ...layout.yaxis2 };
  return Plotly.react(id, traces, layout, { displayModeBar: false, responsive: true, showTips: false });
}

function seriesOf(view) {
  const valuesOf = (key) => view.curves.errors[key].map((error) => (error === null || view.is_regression ? error : 1 - error));
  const names = shortNames(view.learners, 24);
  const learners = view.learners.map((name, place) => ({ key: `learners/${name}`, name: names[place], line: { color: colorOf(view, name), width: 2 } }));
  const baselines = Object.keys(view.summary.baselines).map((name, place) => ({
    key: `baselines/${name}`, name: name.replace("_", " "), line: { color: GREY, width: 1.2, dash: ["dash", "dot"][place] },
  }));
  return [...learners, ...baselines].map((own) => ({ ...own, values: valuesOf(own.key) }));
}

function eventInWords(event) {
  if (event.kind === "rollback") return `Rolled back to the checkpoint of ${moment(Date.parse(event.checkpoint_time) / 1000)}`;
  if (event.kind === "champion") return `${event.learner} took over from ${event.previous}`;
  return `${event.learner}: ${MARKS[markOf(event)].name}${event.reset ? ", so it started afresh" : ""}`;
}

function markTraces(view, series) {
  const { scored } = view.curves;
  const heightOf = (event) => {
    const own = series.find(({ key }) => key === `learners/${event.learner}`) ?? series[0];
    const place = scored.findIndex((mark) => mark >= event.scored);
    return own.values.at(place) ?? series.at(-1).values.at(place);
  };
  return Object.entries(MARKS).flatMap(([key, { name, symbol, color }]) => {
    const events = view.events.filter((event) => markOf(event) === key);
    if (!events.length || chart.hidden.has(key)) return [];
    return {
      name,
      mode: "markers",
      x: events.map((event) => event.scored),
      y: events.map(heightOf),
      hoverinfo: "name",
      marker: { symbol, size: events.length > 100 ? 5 : 9, color: theme(color) },
    };
  });
}

// The height is fitted to what is in range, or zooming in would show no more than before.
function heightRange(view, series) {
  const [from, to] = shownRange();
  const margin = view.curves.span;
  const inRange = view.curves.scored.map((mark) => mark >= from - margin && mark <= to + margin);
  const values = series.flatMap((own) => own.values.filter((value, place) => value !== null && inRange[place]));
  const low = view.is_regression ? 0 : Math.min(...values, 1);
  const high = Math.max(...values, low);
  const room = 0.05 * (high - low) || 0.01;
  return [view.is_regression ? 0 : low - room, high + room];
}

async function drawCurves(view) {
  chart.view = view;
  const series = seriesOf(view);
  const shown = series.filter(({ key }) => !chart.hidden.has(key));
  showLegend(view, series);
  showPoints(view, shown);
  showEvents(view);
  const drawn = JSON.stringify([view.partition, view.curves, view.events.length, [...chart.hidden], chart.range]);
  if (drawn === chart.drawn) return;
  const isFirst = !chart.drawn;
  chart.drawn = drawn;
  const lines = shown.map(({ name, line, values }) => ({ x: view.curves.scored, y: values, name: escaped(name), mode: "lines", line }));
  const plot = await draw("curves", [...lines.reverse(), ...markTraces(view, series)], {
    showlegend: false,
    uirevision: String(chart.range),
    // Dragging would take the place of scrolling on a phone, where the buttons zoom.
    xaxis: { title: { text: "events scored" }, range: [...shownRange()], fixedrange: matchMedia("(pointer: coarse)").matches, hoverformat: ",.0f" },
    yaxis: { range: heightRange(view, shown), ...(view.is_regression ? { hoverformat: ",.4~r" } : { tickformat: ".2~%" }) },
  });
  if (isFirst) {
    plot.on("plotly_relayout", (change) => "xaxis.range[0]" in change && zoomTo(change["xaxis.range[0]"], change["xaxis.range[1]"]));
    plot.on("plotly_doubleclick", () => zoomTo(0, Infinity));
  }
}

function zoomTo(from, to) {
  const { scored } = chart.view.summary;
  const width = Math.max(to - from, 2 * chart.view.curves.span);
  const start = Math.round(Math.max(0, Math.min((from + to - width) / 2, scored - width)));
  chart.range = width >= scored ? null : [start, start + Math.round(width)];
  drawCurves(chart.view);
}

function showLegend(view, series) {
  const marks = Object.entries(MARKS).filter(([key]) => view.events.some((event) => markOf(event) === key));
  const entry = (key, sign, name) => make("button", { "data-series": key, "aria-pressed": String(!chart.hidden.has(key)) }, sign, name);
  const stroke = ({ color, dash }) => make("span", { class: "stroke", style: `border-color: ${color}; border-style: ${{ dash: "dashed", dot: "dotted" }[dash] ?? "solid"}` });
  fill(
    "legend",
    ...series.map(({ key, name, line }) => entry(key, stroke(line), name)),
    ...marks.map(([key, mark]) => entry(key, signOf(mark), mark.name)),
  );
  fill("range", `${count(shownRange()[0])} to ${count(shownRange()[1])}`);
}

const signOf = ({ sign, color }) => make("span", { style: `color: var(${color})`, "aria-hidden": "true" }, `${sign} `);

function showPoints(view, series) {
  const [from, to] = shownRange();
  const places = [...view.curves.scored.keys()].filter((place) => view.curves.scored[place] >= from && view.curves.scored[place] <= to);
  const step = Math.ceil(places.length / LISTED_POINTS);
  const rows = places
    .filter((_, number) => (places.length - 1 - number) % step === 0)
    .map((place) => [count(view.curves.scored[place]), ...series.map(({ values }) => orDash(values[place], view.is_regression ? amount : percent))]);
  fill("points", table("The chart's values", ["events scored", ...series.map(({ name }) => name)], rows));
}

function showEvents(view) {
  const [from, to] = shownRange();
  const inRange = view.events.filter((event) => event.scored >= from && event.scored <= to && !chart.hidden.has(markOf(event)));
  const rows = inRange.slice(-LISTED_EVENTS).reverse().map((event) => [
    count(event.scored), make("td", "words", signOf(MARKS[markOf(event)]), eventInWords(event)),
  ]);
  const watched = view.watches_drift;
  const notes = [
    inRange.length > LISTED_EVENTS && `These are the newest ${LISTED_EVENTS} of ${count(inRange.length)} in the chart's range. Zoom to see others.`,
    view.events_left_out && `${count(view.events_left_out)} more, from crowded stretches, are not kept here. The metrics sink gets them all.`,
    !watched.length && "Drift detection is off. Set drift: true on a learner to have its errors watched.",
    watched.length && watched.length < view.learners.length && `Drift detection is on only for ${watched.join(", ")}.`,
  ];
  fill("events", rows.length ? table("Events", ["events scored", ""], rows) : make("p", "quiet", "None in the chart's range."));
  fill("events-note", notes.filter(Boolean).join(" "));
}

function drawThroughput(samples) {
  const x = samples.map(([seconds]) => new Date(seconds * 1000));
  const series = (column) => ({ x, y: samples.map((sample) => sample[column]), mode: "lines" });
  const traces = [{ ...series(1), name: "records a second", fill: "tozeroy", fillcolor: "#2563eb22", line: { color: PALETTE[0], width: 2 } }];
  if (samples.some((sample) => sample[2] !== null)) {
    traces.push({ ...series(2), name: "lag (right)", yaxis: "y2", line: { color: PALETTE[1], width: 2 } });
  }
  const upToMost = (column) => ({ range: [0, 1.05 * Math.max(5, ...samples.map((sample) => sample[column]))], hoverformat: ",.0f" });
  draw("throughput", traces, {
    xaxis: { type: "date", tickformat: "%H:%M:%S", nticks: 4, visible: samples.length > 1 },
    yaxis: upToMost(1),
    yaxis2: { ...upToMost(2), overlaying: "y", side: "right", showgrid: false },
  });
}

function listenToChartControls() {
  byId("legend").addEventListener("click", ({ target }) => {
    const key = target.closest("button")?.dataset.series;
    if (!key) return;
    if (!chart.hidden.delete(key)) chart.hidden.add(key);
    drawCurves(chart.view);
  });
  byId("zoom").addEventListener("click", ({ target }) => {
    const { scale, shift = 0 } = target.dataset;
    if (!scale) return;
    const [from, to] = shownRange();
    const middle = (from + to) / 2 + shift * (to - from);
    zoomTo(middle - (scale * (to - from)) / 2, middle + (scale * (to - from)) / 2);
  });
}

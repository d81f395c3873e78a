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
const FEWEST_CHARTED = 100;

// What the reader has chosen, which every refresh keeps. A range is in events. Without one, all is shown.
const chart = { view: null, curve: null, metric: null, hidden: new Set(), range: null, drawn: "" };

const escaped = (text) => String(text).replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`);
const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const colorOf = (view, name) => PALETTE[view.learners.indexOf(name) % PALETTE.length] ?? GREY;
const markOf = (event) => (event.kind === "drift" ? (event.errors ?? "drift") : event.kind);
const lastEvent = () => (chart.curve?.needs_labels === false ? chart.curve.events.at(-1) : chart.view.summary.scored);
const shownRange = () => chart.range ?? [0, lastEvent()];
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

// Goes from one rising list to the other, along straight lines between their points.
function interpolated(value, from, to) {
  const after = from.findIndex((point) => point >= value);
  if (after <= 0) return to.at(after);
  return to[after - 1] + ((to[after] - to[after - 1]) * (value - from[after - 1])) / (from[after] - from[after - 1]);
}

// Where so many events are on the axis, which is of dates if the events have them. Plotly takes text as it is, in no zone.
const onAxis = (events) => (chart.curve.times ? new Date(1000 * interpolated(events, chart.curve.events, chart.curve.times)).toISOString().slice(0, -1) : events);
const offAxis = (place) => (chart.curve.times ? interpolated(Date.parse(`${place.length > 10 ? place.replace(" ", "T") : `${place}T00:00`}Z`) / 1000, chart.curve.times, chart.curve.events) : place);
const placeInWords = (events) => (chart.curve.times ? onAxis(events).slice(0, 16).replace("T", " ") : count(events));
const axisTitle = () => (chart.curve.times ? "event time (UTC)" : `events ${chart.curve.needs_labels ? "scored" : "predicted"}`);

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
  return Plotly.react(id, traces, layout, { displayModeBar: false, responsive: true, showTips: false, doubleClick: false });
}

function seriesOf(view) {
  const { lines } = chart.curve;
  const names = shortNames(view.learners, 24);
  const learners = view.learners.map((name, place) => ({ key: `learners/${name}`, name: names[place], line: { color: colorOf(view, name), width: 2 } }));
  const published = { key: "published", name: "published", line: { color: theme("--ink"), width: 1.2 } };
  const baselines = Object.keys(view.summary.baselines).map((name, place) => ({
    key: `baselines/${name}`, name: name.replace("_", " "), line: { color: GREY, width: 1.2, dash: ["dash", "dot", "dashdot", "solid"][place] },
  }));
  const isPublishedNew = view.learners.length > 1 || !lines[learners[0].key];
  return [...learners, ...(isPublishedNew ? [published] : []), ...baselines].filter(({ key }) => lines[key]).map((series) => ({ ...series, values: lines[series.key] }));
}

function eventInWords(event) {
  if (event.kind === "rollback") return `Rolled back to the checkpoint of ${moment(Date.parse(event.checkpoint_time) / 1000)}`;
  if (event.kind === "champion") return `${event.learner} took over from ${event.previous}`;
  return `${event.learner}: ${MARKS[markOf(event)].name}${event.reset ? ", so it started afresh" : ""}`;
}

const markedEvents = (view) => (chart.curve.needs_labels ? view.events : []);

function markTraces(view, series) {
  const scored = chart.curve.events;
  const heightOf = (event) => {
    const own = series.find(({ key }) => key === `learners/${event.learner}`) ?? series.find(({ key }) => key === "published") ?? series[0];
    const place = scored.findIndex((mark) => mark >= event.scored);
    return own.values.at(place) ?? series.at(-1).values.at(place);
  };
  return Object.entries(MARKS).flatMap(([key, { name, symbol, color }]) => {
    const events = markedEvents(view).filter((event) => markOf(event) === key);
    if (!events.length || chart.hidden.has(key)) return [];
    return {
      name,
      mode: "markers",
      x: events.map((event) => onAxis(event.scored)),
      y: events.map(heightOf),
      hoverinfo: "name",
      marker: { symbol, size: events.length > 100 ? 5 : 9, color: theme(color) },
    };
  });
}

// The height is fitted to what is in range, or zooming in would show no more than before.
function heightRange(series) {
  const [from, to] = shownRange();
  const margin = chart.curve.span;
  const inRange = chart.curve.events.map((mark) => mark >= from - margin && mark <= to + margin);
  const values = series.flatMap((own) => own.values.filter((value, place) => value !== null && inRange[place]));
  const startsAtZero = chart.curve.metric !== "accuracy";
  const low = startsAtZero ? 0 : Math.min(...values, 1);
  const high = Math.max(...values, low);
  const room = 0.05 * (high - low) || 0.01;
  return [startsAtZero ? 0 : low - room, high + room];
}

function showMetrics(curves) {
  const { metric, span, needs_labels: needsLabels } = chart.curve;
  const choice = (curve) => make("button", { "data-metric": curve.metric, role: "radio", "aria-checked": String(curve === chart.curve) }, METRICS[curve.metric][0]);
  byId("metrics").hidden = curves.length < 2;
  fill("metrics", ...curves.map(choice));
  fill("curve-title", capitalised(METRICS[metric][0]));
  const more = metric === "reward" ? ", or more where a policy that did not act needs them" : needsLabels ? "" : "; needs no labels";
  fill("curve-note", `each point is over about ${count(span)} events before it${more}`);
}

async function drawCurves(view) {
  const curves = view.curves.filter((curve) => (curve.needs_labels ? view.can_be_judged : curve.events.at(-1) >= FEWEST_CHARTED));
  Object.assign(chart, { view, curve: curves.find(({ metric }) => metric === chart.metric) ?? curves[0] });
  byId("curves").closest("section").hidden = !curves.length;
  if (!curves.length) return;
  const series = seriesOf(view);
  const shown = series.filter(({ key }) => !chart.hidden.has(key));
  showMetrics(curves);
  showLegend(view, series);
  showPoints(shown);
  const drawn = JSON.stringify([view.partition, chart.curve, view.events.length, [...chart.hidden], chart.range]);
  if (drawn === chart.drawn) return;
  const isFirst = !chart.drawn;
  chart.drawn = drawn;
  const x = chart.curve.events.map(onAxis);
  const lines = shown.map(({ name, line, values }) => ({ x, y: values, name: escaped(name), mode: "lines", line }));
  const isShare = METRICS[chart.curve.metric][1] === percent;
  const plot = await draw("curves", [...lines.reverse(), ...markTraces(view, series)], {
    showlegend: false,
    uirevision: String([chart.curve.metric, chart.range]),
    // Dragging would take the place of scrolling on a phone, where the buttons zoom.
    xaxis: {
      title: { text: axisTitle() }, range: shownRange().map(onAxis), fixedrange: matchMedia("(pointer: coarse)").matches,
      ...(chart.curve.times ? { type: "date" } : { type: "linear", hoverformat: ",.0f" }),
    },
    yaxis: { range: heightRange(shown), ...(isShare ? { tickformat: ".2~%" } : { hoverformat: ",.4~r" }) },
  });
  if (isFirst) {
    plot.on("plotly_relayout", (change) => "xaxis.range[0]" in change && zoomTo(offAxis(change["xaxis.range[0]"]), offAxis(change["xaxis.range[1]"])));
    plot.on("plotly_doubleclick", () => zoomTo(0, Infinity));
  }
}

function redraw() {
  drawCurves(chart.view);
  if (chart.view.can_be_judged) showEvents(chart.view);
}

function zoomTo(from, to) {
  const last = lastEvent();
  const width = Math.max(to - from, 2 * chart.curve.span);
  const start = Math.round(Math.max(0, Math.min((from + to - width) / 2, last - width)));
  chart.range = width >= last ? null : [start, start + Math.round(width)];
  redraw();
}

function showLegend(view, series) {
  const marks = Object.entries(MARKS).filter(([key]) => markedEvents(view).some((event) => markOf(event) === key));
  const entry = (key, sign, name) => make("button", { "data-series": key, "aria-pressed": String(!chart.hidden.has(key)) }, sign, name);
  const stroke = ({ color, dash }) => make("span", { class: "stroke", style: `border-color: ${color}; border-style: ${{ dash: "dashed", dot: "dotted", dashdot: "double" }[dash] ?? "solid"}` });
  fill(
    "legend",
    ...series.map(({ key, name, line }) => entry(key, stroke(line), name)),
    ...marks.map(([key, mark]) => entry(key, signOf(mark), mark.name)),
  );
  fill("range", shownRange().map(placeInWords).join(" to "));
}

const signOf = ({ sign, color }) => make("span", { style: `color: var(${color})`, "aria-hidden": "true" }, `${sign} `);

function showPoints(series) {
  const [from, to] = shownRange();
  const { events, metric } = chart.curve;
  const places = [...events.keys()].filter((place) => events[place] >= from && events[place] <= to);
  const step = Math.ceil(places.length / LISTED_POINTS);
  const rows = places
    .filter((_, number) => (places.length - 1 - number) % step === 0)
    .map((place) => [placeInWords(events[place]), ...series.map(({ values }) => orDash(values[place], METRICS[metric][1]))]);
  fill("points", table("The chart's values", [axisTitle(), ...series.map(({ name }) => name)], rows));
}

function showEvents(view) {
  const [from, to] = chart.curve?.needs_labels ? shownRange() : [0, Infinity];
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
    redraw();
  });
  byId("metrics").addEventListener("click", ({ target }) => {
    if (!target.dataset.metric) return;
    Object.assign(chart, { metric: target.dataset.metric, range: null });
    redraw();
  });
  byId("zoom").addEventListener("click", ({ target }) => {
    const { scale, shift = 0 } = target.dataset;
    if (!scale) return;
    const [from, to] = shownRange();
    const middle = (from + to) / 2 + shift * (to - from);
    zoomTo(middle - (scale * (to - from)) / 2, middle + (scale * (to - from)) / 2);
  });
}

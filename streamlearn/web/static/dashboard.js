"use strict";
// Fills the page from a view, which is either in the page itself or asked for.

function showStatus(text, tone) {
  // Replaced outright, since a selection must never hold an old status in place.
  if (byId("status").textContent !== text) byId("status").textContent = text;
  byId("status").className = tone;
}

function showTiles(view, rate) {
  const { summary, verdict } = view;
  const [metric, shown] = METRICS[verdict.metric] ?? [];
  const everywhere = view.scope ? ", this worker" : view.partitions.length ? ", all partitions" : "";
  const tiles = [
    ["Records", summary.read, count],
    [`Recent ${metric}`, verdict.metric && summary.recent[0].value, shown],
    ["Alerts", summary.alerts?.count, count],
    ["Recent alert rate", summary.health.alert_rate, percent],
    ["Champion", view.learners.length > 1 ? view.champions : null, (names) => make("span", "", ...names.flatMap((name, place) => [place ? " + " : "", nameElements(view.learners, 18)[view.learners.indexOf(name)]]))],
    [`Per second${everywhere}`, summary.read ? rate : null, count],
    [`Lag${everywhere}`, view.throughput?.at(-1)?.[2], (lag) => (view.problem?.includes("disconnected") ? "unknown" : count(lag))],
    ["Awaiting labels", summary.waiting, count],
    ["Labels behind by", view.labels_behind, String],
    ["Left out by the trainer", summary.trainer?.left_out || null, count],
    ["Rejected", summary.rejected, count],
    ["Checkpoint", view.throughput && view.checkpoint_age, (age) => `${count(age)} s ago`],
  ].filter(([, value]) => value !== null && value !== undefined);
  fill("tiles", ...tiles.map(([name, value, inWords]) => make("div", "tile", make("span", "quiet", name), make("b", "", inWords(value)))));
}

function showPartitions(view) {
  const select = byId("partition");
  select.hidden = !view.partitions.length;
  if ([...select.options].map((option) => option.value).join() !== view.partitions.join()) {
    select.replaceChildren(...view.partitions.map((n) => new Option(n < 0 ? "trainer" : `partition ${n}`, n, false, n === view.partition)));
  }
}

function show(view, rate) {
  const subject = { anomaly: "finding anomalies", bandit: "choosing actions" }[view.task] ?? `predicting ${shortNames([view.label], 60)}`;
  fill("subject", `${subject} in ${view.input}`);
  document.body.dataset.task = view.task;
  document.body.classList.toggle("empty", !view.summary);
  document.body.classList.toggle("unjudged", !view.can_be_judged);
  showPartitions(view);
  showWarnings(view);
  if (!view.summary) return;
  fill("verdict", make("span", view.verdict.tone, view.verdict.sentence), ...(view.scope ? [make("span", "quiet", ` ${view.scope}`)] : []));
  showTiles(view, rate);
  for (const part of [showDecisions, showActions, showTransforms, showChanges, showFeatures, showAlerts, showSpread, showRejections]) part(view);
  drawCurves(view);
  if (!view.can_be_judged) return;
  for (const part of [showScores, showConfusion, showClasses, showThresholds, showModels, showEvents]) part(view);
}

function showReport({ views, rate, has_ended: hasEnded, time }) {
  document.body.classList.add("report");
  showStatus(`${hasEnded ? "Finished" : "Stopped before the end of the input,"} ${moment(time)}`, hasEnded ? "good" : "bad");
  const showChosen = () => show(views.find((view) => String(view.partition) === byId("partition").value) ?? views[0], rate);
  byId("partition").addEventListener("change", showChosen);
  showChosen();
}

listenToChartControls();
if (byId("report")) showReport(JSON.parse(byId("report").textContent));
else goLive();

"use strict";
// Fills the page from a view. Users' text only ever becomes text nodes.

const REFRESH_MS = 2000;
const byId = (id) => document.getElementById(id);
const count = (value) => Math.round(value).toLocaleString("en");
const percent = (value) => `${(100 * value).toFixed(1)}%`;
const decimal = (value) => (Math.abs(value) < 100 ? (+value.toFixed(3)).toFixed(3) : value.toPrecision(4));
const SCORES = {
  accuracy: ["accuracy", percent], kappa: ["kappa", decimal], f1: ["F1", decimal],
  log_loss: ["log loss", decimal], roc_auc: ["ROC AUC", decimal], average_precision: ["avg precision", decimal],
  mae: ["MAE", decimal], rmse: ["RMSE", decimal], r2: ["R²", decimal],
};

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function meter(value, largest) {
  const bar = make("div", value < 0 ? "bar against" : "bar");
  bar.style.width = `${(100 * Math.abs(value)) / (largest || 1)}%`;
  return make("td", "meter", bar);
}

function showStatus(text, isBad) {
  byId("status").textContent = text;
  byId("status").className = isBad ? "bad" : "";
}

function showTiles(view) {
  const { summary } = view;
  const [, rate = view.rate, lag] = view.pulse?.at(-1) ?? [];
  const key = view.is_regression ? "mae" : "accuracy";
  const tiles = [
    ["Records", summary.read, count],
    [`Recent ${SCORES[key][0]}`, summary.published.window[key], SCORES[key][1]],
    ["Champion", summary.champion, String],
    ["Per second", rate, count],
    ["Lag", lag, count],
    ["Awaiting labels", summary.join?.pending, count],
    ["Rejected", summary.rejected, count],
    ["Checkpoint", view.pulse && view.checkpoint_age, (age) => `${count(age)} s ago`],
  ].filter(([, value]) => value !== null && value !== undefined);
  byId("tiles").replaceChildren(
    ...tiles.map(([name, value, shown]) => make("div", "tile", make("span", "quiet", name), make("b", "", shown(value)))),
  );
}

function showScores(view) {
  const { learners, baselines, published } = view.summary;
  const rows = Object.entries(learners).map(([name, card]) => [name, card, colorOf(view, name)]);
  if (rows.length > 1) rows.push(["published", published, theme("--ink")]);
  rows.push(...Object.entries(baselines).map(([name, card]) => [name.replace("_", " "), card, GREY]));
  const keys = Object.keys(SCORES).filter((key) => rows.some(([, card]) => card[key] != null));
  byId("scores").replaceChildren(
    make("tr", "", make("th", ""), ...keys.map((key) => make("th", "", SCORES[key][0]))),
    ...rows.map(([name, card, color]) => {
      const dot = make("span", "dot");
      dot.style.background = color;
      const cells = keys.map((key) => make("td", "", card[key] == null ? "–" : SCORES[key][1](card[key])));
      return make("tr", "", make("td", "", dot, name), ...cells);
    }),
  );
}

function showTable(id, headings, rows) {
  byId(id).closest("section").hidden = !rows.length;
  const line = (tag, cells) => make("tr", "", ...cells.map((text) => make(tag, "", text)));
  byId(id).replaceChildren(line("th", headings), ...rows.map((cells) => line("td", cells)));
}

function showThresholds(view) {
  const { thresholds = [], calibration = [] } = view.summary.published;
  const fine = (share) => `${+(100 * share).toPrecision(2)}%`;
  showTable("thresholds", ["score from", "alerts", "of events", "precision", "recall"], thresholds.map((row) => [
    +row.threshold.toPrecision(3), count(row.alerts), fine(row.alert_rate), percent(row.precision), percent(row.recall),
  ]));
  showTable("calibration", ["score", "events", "mean score", "proved positive"], calibration.map((row) => [
    `${row.from} to ${row.to}`, count(row.events), fine(row.mean_score), fine(row.positive_share),
  ]));
}

function showModels(view) {
  const cards = Object.entries(view.models).map(([name, { summary, findings, rules }]) => {
    const heading = make("h2", "", name, " ", make("small", "", summary));
    if (rules.length) return make("section", "", heading, make("ul", "rules", ...rules.map((rule) => make("li", "", rule))));
    const hasRules = findings.some((finding) => finding.error !== null);
    const largest = Math.max(...findings.map((finding) => Math.abs(finding.weight)));
    const headings = hasRules ? ["if", "then", "alpha", "error"] : ["feature", "speaks for", "weight"];
    const rows = findings.map(({ condition, label, weight, error }) => {
      const figures = (hasRules ? [weight.toFixed(2), percent(error ?? 0)] : [weight.toFixed(2)]);
      const bar = meter(weight, largest);
      bar.firstChild.style.background = colorOf(view, name);
      return make("tr", "", make("td", "", condition), make("td", "words", label), ...figures.map((text) => make("td", "", text)), bar);
    });
    const head = make("tr", "", ...headings.map((text, n) => make("th", n === 1 ? "words" : "", text)));
    return make("section", "", heading, make("table", "", head, ...rows));
  });
  byId("models").replaceChildren(...cards);
}

function showLetters(letters) {
  const items = letters.map(({ position, reason, raw, raw_base64: encoded }) =>
    make("li", "", make("b", "", position), " ", reason, make("code", "", raw ?? `base64: ${encoded}`)),
  );
  byId("letters").replaceChildren(...(items.length ? items : [make("li", "quiet", "None in this run.")]));
}

// Only adds, so that what the user is typing survives a refresh.
function showForm(view) {
  const present = new Set([...byId("fields").querySelectorAll("input")].map((input) => input.dataset.field));
  for (const [name, type] of view.fields.filter(([field]) => !present.has(field))) {
    const input = Object.assign(make("input", ""), { placeholder: type });
    input.dataset.field = name;
    byId("fields").append(Object.assign(make("label", "", name, input), { title: name }));
  }
  const select = byId("partition");
  select.hidden = !view.partitions.length;
  if ([...select.options].map((option) => option.value).join() !== view.partitions.join()) {
    select.replaceChildren(...view.partitions.map((n) => new Option(`partition ${n}`, n, false, n === view.partition)));
  }
}

function show(view) {
  byId("subject").textContent = `predicting ${view.label}`;
  if (!view.summary) return;
  document.body.classList.toggle("regression", view.is_regression);
  byId("curve-title").textContent = view.is_regression ? "Mean absolute error" : "Accuracy";
  byId("curve-note").textContent = `over the last ${count(view.curves.span)} records`;
  byId("confusion-card").hidden = view.is_regression;
  byId("confusion-note").textContent = view.confusion.hidden ? "of the commonest classes" : "of what was published";
  for (const part of [showTiles, showScores, showThresholds, showModels, showForm, drawCurves]) part(view);
  showLetters(view.dead_letters);
  if (!view.is_regression) drawConfusion(view.confusion);
  if (view.pulse) drawPulse(view.pulse);
}

// Built from the origin, since fetch refuses a relative address on a page opened with a password.
const address = (route) =>
  `${location.origin}${location.pathname}${route}${route.includes("?") ? "&" : "?"}partition=${byId("partition").value}`;

async function refresh() {
  try {
    if (!document.hidden) {
      const response = await fetch(address("view"));
      if (!response.ok) throw new Error(response.statusText);
      const view = await response.json();
      showStatus(view.problem ?? "running", view.problem);
      show(view);
    }
  } catch (error) {
    showStatus("not reachable", true);
  }
  setTimeout(refresh, REFRESH_MS);
}

async function tryRecord(event) {
  event.preventDefault();
  const filled = [...byId("fields").querySelectorAll("input")].filter((input) => input.value);
  const body = JSON.stringify(Object.fromEntries(filled.map((input) => [input.dataset.field, input.value])));
  const found = await fetch(address("predict?explain=5"), { method: "POST", body })
    .then((response) => response.json())
    .catch(() => ({ error: "The server is not reachable." }));
  if (found.error || found.prediction === null) {
    byId("answer").replaceChildren(make("p", "bad", found.error ?? "The model has no answer yet."));
    return;
  }
  const chance = found.probability === null ? "" : ` with probability ${percent(found.probability)}`;
  const largest = Math.max(...found.explain.map((reason) => Math.abs(reason.contribution)));
  const rows = found.explain.map(({ feature, contribution: push }) =>
    make("tr", "", make("td", "", feature), make("td", "", `${push > 0 ? "+" : ""}${push.toFixed(2)}`), meter(push, largest)),
  );
  byId("answer").replaceChildren(
    make("p", "", make("b", "", String(found.prediction)), `${chance}, from ${found.learner}`),
    make("table", "", ...rows),
  );
}

if (byId("report")) {
  document.body.classList.add("report");
  showStatus("finished", false);
  show(JSON.parse(byId("report").textContent));
} else {
  byId("try").addEventListener("submit", tryRecord);
  refresh();
}

"use strict";
// The cards that need labels: scores, classes, thresholds, and what the models have learned.

const SCORES = {
  accuracy: ["accuracy", percent], kappa: ["kappa", ratio], f1: ["F1", ratio],
  log_loss: ["log loss", ratio], roc_auc: ["ROC AUC", ratio], average_precision: ["average precision", ratio],
  pinball: ["pinball loss", amount], below: ["labels below", percent],
  rmse: ["RMSE", amount], mae: ["mean error", amount], bias: ["bias", amount], r2: ["R²", ratio],
};
const METRICS = { ...SCORES, precision: ["precision", percent], recall: ["recall", percent], alert_rate: ["alert rate", percent], reward: ["reward", amount] };
const BASELINES = {
  majority: "always guesses the commonest label so far",
  no_change: "repeats the last label that it saw",
  mean: "always guesses the mean so far",
  median: "always guesses the recent median",
  quantile: "always guesses that quantile of the recent labels",
  last_value: "repeats the last value that it saw",
  random: "draws evenly among the actions on offer",
  best_fixed: "takes the action that has looked best on average so far, whatever the event",
  greedy: "takes the champion's best action, and never explores",
  logged: "is the policy that made the log",
};
const LISTED_CLASSES = 200;
const WIDEST_HEADING = 8;

function showScores(view) {
  const { learners, baselines, published } = view.summary;
  const names = nameElements(view.learners, 24);
  const entry = (name, card, color) => ({ name, color, card });
  const entries = [
    ...view.learners.map((name, place) => entry(names[place], learners[name], colorOf(view, name))),
    ...(view.learners.length > 1 ? [entry("published", published, theme("--ink"))] : []),
    ...Object.entries(baselines).map(([name, card]) => entry(name.replace("_", " "), card, GREY)),
  ];
  if (view.task === "bandit") return showRewards(entries, view.summary);
  const columns = Object.entries(SCORES).filter(([key]) => entries.some(({ card }) => card[key] != null));
  if (new Set(entries.map(({ card }) => card.scored)).size > 1) columns.push(["scored", ["events", count]]);
  showTable("scores", ["", ...columns.map(([, [heading]]) => heading)], entries.map(({ name, color, card }) => [
    make("span", "", dot(color), name), ...columns.map(([key, [, shown]]) => orDash(card[key], shown)),
  ]));
  const guesses = Object.keys(baselines).map((name) => `“${name.replace("_", " ")}” ${BASELINES[name]}`);
  const early = view.early_events ? ` ${counted(view.early_events, "event")} predicted before any label was known are left out.` : "";
  fill("scores-note", `The grey rows are baselines, which a useful model must beat: ${guesses.join(", and ")}.${early}`);
}

function showConfusion({ confusion: { classes, counts, others, hidden } }) {
  const isNumbered = classes.some((name) => letters(name).length > WIDEST_HEADING);
  const names = nameElements(classes);
  const rows = counts.map((own, place) => {
    const cells = hidden ? [...own, others[place]] : own;
    const total = cells.reduce((sum, value) => sum + value, 0);
    const shaded = (value) => {
      const style = `background: color-mix(in srgb, var(--accent) ${(45 * value) / (total || 1)}%, transparent)`;
      return make("td", { style }, count(value), make("small", "", value ? percent(value / total) : ""));
    };
    return [make("span", "", isNumbered ? make("b", "", `${place + 1} `) : "", names[place]), ...cells.map(shaded)];
  });
  const headings = classes.map((name, place) => (isNumbered ? String(place + 1) : name));
  showTable("confusion", ["actual ↓ predicted →", ...headings, ...(hidden ? [`the other ${count(hidden)}`] : [])], rows);
  byId("confusion").closest("section").classList.toggle("wide", classes.length > 5);
}

function showClasses({ classes }) {
  const listed = classes.toSorted((one, other) => other.support - one.support).slice(0, LISTED_CLASSES);
  const names = nameElements(listed.map(({ name }) => name));
  showTable("classes", ["", "precision", "recall", "F1", "events"], listed.map((own, place) => [
    names[place], percent(own.precision), percent(own.recall), ratio(own.f1), count(own.support),
  ]));
  fill("classes-note", listed.length < classes.length ? `the commonest ${listed.length} of ${count(classes.length)}` : `all ${classes.length}`);
}

function showThresholds(view) {
  const { thresholds = [], calibration = [] } = view.summary.published;
  const aDay = view.summary.alerts?.events_a_day;
  const rows = (view.summary.recent[0].value === null ? [] : thresholds).map((row) => [
    row.is_in_force ? make("b", "", `${score(row.threshold)} (in force)`) : score(row.threshold),
    aDay ? amount(Number((row.alert_rate * aDay).toPrecision(3))) : count(row.alerts),
    percent(row.alert_rate), orDash(row.precision, percent), percent(row.recall),
  ]);
  showTable("thresholds", ["score from", aDay ? "alerts a day" : "alerts", "of events", "precision", "recall"], rows);
  fill("thresholds-note", view.thresholds_note ?? "");
  // An anomaly's score is a rank, and does not claim to be a probability.
  showTable("calibration", ["score", "events", "mean score", "proved positive"], (view.task === "anomaly" ? [] : calibration).map((row) => [
    `${row.from} to ${row.to}`, count(row.events), percent(row.mean_score), percent(row.positive_share),
  ]));
}

function findingsTable(view, learner, findings) {
  const hasRules = findings.some((finding) => finding.error !== null);
  const largest = Math.max(...findings.map((finding) => Math.abs(finding.weight)));
  const conditions = [...new Set(findings.map(({ condition }) => condition))];
  const labels = [...new Set(findings.map(({ label }) => label))];
  const rows = findings.map(({ condition, label, weight, error }) => [
    nameElements(conditions, 60)[conditions.indexOf(condition)],
    make("td", "words", nameElements(labels)[labels.indexOf(label)]),
    amount(weight),
    ...(hasRules ? [orDash(error, percent)] : []),
    meter(bar(weight, largest, colorOf(view, learner))),
  ]);
  return table(learner, hasRules ? ["if", "then", "alpha", "error", ""] : ["feature", "speaks for", "weight", ""], rows);
}

function showModels(view) {
  const cards = view.learners.filter((name) => Object.hasOwn(view.models, name)).map((name) => {
    const { summary, findings, rules } = view.models[name];
    const heading = make("h2", "", name, " ", make("small", "", summary));
    if (rules.length) return make("section", "", heading, make("ul", "", ...rules.map((rule) => make("li", "", rule))));
    return make("section", "", heading, findings.length ? findingsTable(view, name, findings) : make("p", "quiet", "No rule or weight stands out."));
  });
  fill("models", ...cards);
}

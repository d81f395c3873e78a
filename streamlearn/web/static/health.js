"use strict";
// The cards that need no label: the inputs, the spread of scores, rejections and warnings.

const NAMED_CHANGES = 4;
const NOTABLE_DRIFT = 0.3;

function changeInWords({ missing, missing_before: missingBefore, mean, mean_before: meanBefore }) {
  const moved = Math.abs(missing - missingBefore) / (1 - Math.min(missing, missingBefore));
  if (moved > NOTABLE_DRIFT) return `its share of missing values went from ${percent(missingBefore)} to ${percent(missing)}`;
  return mean === null ? "its values changed" : `its mean went from ${amount(meanBefore)} to ${amount(mean)}`;
}

// Each column of the input, then those derived from it. One of several inputs goes under a changed one.
function withTheirDerived(view) {
  const { features } = view.summary.health;
  const groups = new Map(features.filter((feature) => !feature.is_derived).map((feature) => [feature.name, [feature]]));
  const others = [];
  features.forEach((feature, place) => {
    if (!feature.is_derived) return;
    const inputs = view.inputs[place].map((name) => groups.get(name));
    const group = inputs.find(([input]) => isChanging(input)) ?? inputs[0];
    if (group) group.push(feature);
    else others.push([feature]);
  });
  return [...groups.values(), ...others];
}

const isChanging = (feature) => Boolean(feature.last_change?.is_ongoing);

function showChanges(view) {
  const changed = withTheirDerived(view).flatMap(([first, ...derived]) => (isChanging(first) ? [[first, ...derived]] : derived.filter(isChanging).map((feature) => [feature])));
  const order = ([one], [other]) => one.is_derived - other.is_derived || other.last_change.predicted - one.last_change.predicted;
  const named = changed.toSorted(order).slice(0, NAMED_CHANGES);
  const names = nameElements(named.map(([{ name }]) => name), 60);
  const items = named.map(([{ last_change: change }, ...derived], place) => {
    const when = `by event ${count(change.predicted)} of ${count(view.summary.predicted)}`;
    const listed = shortNames(derived.slice(0, NAMED_CHANGES).map(({ name }) => name), 60).join(", ");
    const more = derived.length > NAMED_CHANGES ? `, and ${count(derived.length - NAMED_CHANGES)} more` : "";
    const beneath = derived.length ? make("small", "beneath", `Derived from it: ${listed}${more}.`) : "";
    return make("li", "", make("b", "", names[place]), `: ${changeInWords(change)}, ${when}.`, beneath);
  });
  if (changed.length > named.length) items.push(make("li", "quiet", `The table of features has ${count(changed.length - named.length)} more.`));
  byId("changes").closest("section").hidden = !items.length;
  fill("changes", ...items);
}

function showFeatures(view) {
  const { events, features_up_to: last } = view.summary.health;
  const groups = withTheirDerived(view).toSorted(([one], [other]) => isChanging(other) - isChanging(one));
  const listed = groups.flatMap((group) => group.map((feature) => ({ feature, first: group[0] })));
  const names = nameElements(listed.map(({ feature }) => feature.name));
  showTable("features", ["", "drift", "missing", "before", "changed by event"], listed.map(({ feature, first }, place) => [
    feature === first ? names[place] : make("span", "beneath", names[place]),
    make("td", isChanging(feature) && (feature === first || !isChanging(first)) ? "bad" : "", orDash(feature.drift, (drift) => drift.toFixed(2))),
    percent(feature.missing),
    orDash(feature.missing_before, percent),
    orDash(feature.last_change?.predicted, count),
  ]));
  const unwatched = view.unwatched_columns ? ` Past the limit, and not watched: ${counted(view.unwatched_columns, "column")}.` : "";
  fill("features-note", `Drift runs from 0, when the ${counted(events, "event")} up to number ${count(last)} look like those before, to 1, when nothing is alike. Red is a sudden change that has not ended.${unwatched}`);
}

function showAlerts({ summary: { alerts } }) {
  const latest = alerts?.latest ?? [];
  const hasTimes = latest.some(({ time }) => time !== null);
  const ids = nameElements(latest.map(({ id }) => String(id ?? "–")));
  showTable("alerts", ["id", ...(hasTimes ? ["time (UTC)"] : []), "event", "score"], latest.map((alert, place) => [
    ids[place], ...(hasTimes ? [orDash(alert.time, date)] : []), count(alert.event), score(alert.score),
  ]));
  if (alerts) fill("alerts-note", latest.length < alerts.count ? `the newest ${count(latest.length)} of ${count(alerts.count)}` : `all ${count(alerts.count)}, newest first`);
}

function showSpread(view) {
  const { scores, events } = view.summary.health;
  const used = scores.filter((row) => row.share || row.share_before);
  const largest = Math.max(...used.flatMap((row) => [row.share, row.share_before]));
  const subject = view.task === "bandit" ? "expected reward" : view.is_regression ? "prediction" : view.has_positive ? "score" : "confidence";
  showTable("spread", [subject, `last ${count(events)}`, "before", ""], used.map((row) => [
    `${amount(row.from)} to ${amount(row.to)}`,
    percent(row.share),
    orDash(row.share_before, percent),
    meter(bar(row.share, largest), bar(-row.share_before, largest)),
  ]));
}

function showRejections({ summary, dead_letters: deadLetters }) {
  const rows = summary.rejections.map((own) => [make("span", "", own.reason, make("code", "", own.example)), count(own.count)]);
  const unexplained = summary.rejected - summary.rejections.reduce((sum, own) => sum + own.count, 0);
  if (unexplained > 0) rows.push(["Rejected by a release that kept no reasons", count(unexplained)]);
  byId("reasons").closest("section").hidden = !rows.length && !deadLetters.length;
  fill("reasons", rows.length ? table("Reasons", ["reason, and the first case", "records"], rows) : "");
  byId("letters").closest("details").hidden = !deadLetters.length;
  fill("letters", ...deadLetters.map(({ position, reason }) => make("li", "", make("b", "", position), " ", reason)));
}

function showWarnings({ warnings }) {
  byId("warnings").closest("section").hidden = !warnings.length;
  fill("warnings", ...warnings.map((own) =>
    make("li", "", own.message, " ", make("small", "", `${own.count > 1 ? `${count(own.count)} times, last ` : ""}at ${moment(own.time)}`)),
  ));
}

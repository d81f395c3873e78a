"use strict";
// The cards that need no label: the inputs, the spread of scores, rejections and warnings.

const NAMED_CHANGES = 4;
const NOTABLE_DRIFT = 0.3;

function changeInWords({ missing, missing_before: missingBefore, mean, mean_before: meanBefore }) {
  const moved = Math.abs(missing - missingBefore) / (1 - Math.min(missing, missingBefore));
  if (moved > NOTABLE_DRIFT) return `its share of missing values went from ${percent(missingBefore)} to ${percent(missing)}`;
  return mean === null ? "its values changed" : `its mean went from ${amount(meanBefore)} to ${amount(mean)}`;
}

function showChanges({ summary }) {
  const changed = summary.health.features.filter((own) => own.last_change);
  const newest = changed.toSorted((one, other) => other.last_change.predicted - one.last_change.predicted).slice(0, NAMED_CHANGES);
  const names = nameElements(newest.map(({ name }) => name), 60);
  const items = newest.map(({ last_change: change }, place) => {
    const when = `by event ${count(change.predicted)} of ${count(summary.predicted)}`;
    return make("li", "", make("b", "", names[place]), `: ${changeInWords(change)}, ${when}.`);
  });
  if (changed.length > newest.length) items.push(make("li", "quiet", `The table of features has ${count(changed.length - newest.length)} more.`));
  byId("changes").closest("section").hidden = !items.length;
  fill("changes", ...items);
}

function showFeatures(view) {
  const { features, events, features_up_to: last } = view.summary.health;
  const names = nameElements(features.map(({ name }) => name));
  showTable("features", ["", "drift", "missing", "before", "changed by event"], features.map((own, place) => [
    names[place],
    make("td", own.drift > NOTABLE_DRIFT ? "bad" : "", orDash(own.drift, (drift) => drift.toFixed(2))),
    percent(own.missing),
    orDash(own.missing_before, percent),
    orDash(own.last_change?.predicted, count),
  ]));
  const unwatched = view.unwatched_columns ? ` Past the limit, and not watched: ${counted(view.unwatched_columns, "column")}.` : "";
  fill("features-note", `Drift runs from 0, when the ${counted(events, "event")} up to number ${count(last)} look like those before, to 1, when nothing is alike.${unwatched}`);
}

function showSpread(view) {
  const { scores, events } = view.summary.health;
  const used = scores.filter((row) => row.share || row.share_before);
  const largest = Math.max(...used.flatMap((row) => [row.share, row.share_before]));
  const subject = view.is_regression ? "prediction" : view.has_positive ? "score" : "confidence";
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

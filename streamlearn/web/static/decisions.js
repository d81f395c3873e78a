"use strict";
// The cards for the rules, the tables and the windows.

function showDecisions({ summary: { decide }, hidden_outcomes: hiddenOutcomes }) {
  const rowsOf = (group, word) => Object.entries(decide?.[group] ?? {}).map(([name, figures]) => [
    make("span", "", make("span", "quiet", `${word} `), name),
    count(figures.events), count(figures.let_through), count(figures.outcomes), orDash(figures.precision, percent),
  ]);
  showTable("decisions", ["", "events", "let through", "outcomes known", "precision"], [...rowsOf("rules", "rule"), ...rowsOf("decisions", "decision")]);
  if (decide?.hidden) byId("decisions").closest("section").hidden = false;
  fill("decisions-note", decide?.hidden ? hiddenOutcomes : "");
}

function transformInWords({ hit_share: hitShare, full, keys }) {
  if (hitShare !== undefined) return `${percent(hitShare)} of the lookups found a row`;
  if (keys === undefined) return null;
  const held = counted(keys, "key");
  return full < 1 ? make("span", "bad", `${held}; not yet full, at ${percent(full)} of its span`) : held;
}

function showTransforms({ summary: { tables = {}, transforms = [] } }) {
  const ofTables = Object.entries(tables).map(([name, { rows, read, rejected }]) => [
    `table ${name}`, `${rows === undefined ? "" : `${counted(rows, "row")}, `}${count(read)} read, ${count(rejected)} rejected`,
  ]);
  const ofTransforms = transforms.map((counts, place) => [`transforms[${place}]: ${counts.type}`, transformInWords(counts)]);
  const rows = [...ofTables, ...ofTransforms].filter(([, words]) => words);
  showTable("transforms", ["", ""], rows.map(([name, words]) => [name, make("td", "words", words)]));
}

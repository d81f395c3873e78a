"use strict";
// What only the live dashboard does: ask the server, and say so when it does not answer.

const REFRESH_MS = 2000;
const PATIENCE_MS = 4000;
const REFUSALS = { 401: "Not logged in: reload the page, and give the token as the password" };
const contact = { lastHeard: null, isLost: false };

// Built from the origin, since fetch refuses a relative address on a page opened with a password.
const address = (route) =>
  `${location.origin}${location.pathname}${route}${route.includes("?") ? "&" : "?"}partition=${byId("partition").value}`;

// Gives the server's JSON, or throws an error that says what is wrong in the reader's words.
async function ask(route, options) {
  let response, body;
  try {
    response = await fetch(address(route), { ...options, headers: { "X-Requested-With": "fetch" }, signal: AbortSignal.timeout(PATIENCE_MS) });
    body = await response.json();
  } catch (error) {
    if (error.name === "TypeError") throw new Error("Out of touch: the server cannot be reached");
    if (error.name !== "SyntaxError") throw new Error("Out of touch: the server does not answer");
  }
  if (response.ok && body) return body;
  throw new Error(REFUSALS[response.status] ?? body?.error ?? `The server answered with status ${response.status}`);
}

async function refresh() {
  let view;
  try {
    view = await ask("view");
  } catch (error) {
    contact.isLost = true;
    document.body.classList.add("stale");
    showStatus(error.message + (contact.lastHeard ? `. The figures are from ${clock(contact.lastHeard)}` : ""), "bad");
    return;
  }
  if (contact.isLost) fill("answer");
  Object.assign(contact, { lastHeard: Date.now() / 1000, isLost: false });
  document.body.classList.remove("stale");
  const running = view.is_paused ? "Running, with learning paused" : "Running";
  if (view.problem) showStatus(view.problem[0].toUpperCase() + view.problem.slice(1), "bad");
  else showStatus(view.summary ? running : "Waiting to start, or for a partition", view.summary ? "good" : "quiet");
  show(view, view.throughput.at(-1)?.[1]);
  if (!view.summary) return;
  showForm(view);
  drawThroughput(view.throughput);
}

async function keepRefreshing() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepRefreshing, REFRESH_MS);
  }
}

// Only adds, so that what the user is typing survives a refresh.
function showForm(view) {
  const present = new Set([...byId("fields").querySelectorAll("input")].map((input) => input.dataset.field));
  const names = nameElements(view.fields.map(([name]) => name));
  view.fields.forEach(([name, type], place) => {
    if (!present.has(name)) byId("fields").append(make("label", "", names[place], make("input", { placeholder: type, "data-field": name })));
  });
}

function showAnswer(found, task) {
  const chance = found.probability === null ? "" : ` with probability ${percent(found.probability)}`;
  const headline = task === "anomaly" ? `Anomaly score ${orDash(found.score, amount)}` : task === "regression" ? amount(found.prediction) : String(found.prediction);
  const pushes = found.explain.map((reason) => reason.toward_positive ?? reason.contribution);
  const largest = Math.max(...pushes.map(Math.abs));
  const names = nameElements(found.explain.map(({ feature }) => feature.replace(/\\([\\=:<>])/g, "$1")), 60);
  const rows = pushes.map((push, place) => [names[place], `${push > 0 ? "+" : ""}${amount(push)}`, meter(bar(push, largest))]);
  fill(
    "answer",
    make("p", "", make("b", "", headline), `${task === "anomaly" ? "" : chance}, from ${found.learner}`),
    found.actions ? chancesTable(found.actions) : "",
    rows.length ? table("Reasons", ["because of", found.score === null ? "push" : "push on the score", ""], rows) : "",
  );
}

async function tryRecord(event) {
  event.preventDefault();
  const filled = [...byId("fields").querySelectorAll("input")].filter((input) => input.value);
  const body = JSON.stringify(Object.fromEntries(filled.map((input) => [input.dataset.field, input.value])));
  try {
    const found = await ask("predict?explain=5", { method: "POST", body });
    if (found.prediction === null) fill("answer", make("p", "bad", "The model has no answer yet."));
    else showAnswer(found, document.body.dataset.task);
  } catch (error) {
    fill("answer", make("p", "bad", error.message));
  }
}

function goLive() {
  byId("try").addEventListener("submit", tryRecord);
  byId("try").addEventListener("input", () => fill("answer"));
  byId("partition").addEventListener("change", refresh);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  keepRefreshing();
}

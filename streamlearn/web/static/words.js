"use strict";
// Numbers, times and names as a person would write them.

const SIGNIFICANT = new Intl.NumberFormat("en", { maximumSignificantDigits: 4, signDisplay: "negative" });
const THREE_PLACES = new Intl.NumberFormat("en", { minimumFractionDigits: 3, maximumFractionDigits: 3, signDisplay: "negative" });

const count = (value) => Math.round(value).toLocaleString("en");
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const amount = (value) => (Math.abs(value) < 1e15 ? SIGNIFICANT.format(value) : value.toPrecision(3));
const ratio = (value) => (Math.abs(value) < 100 ? THREE_PLACES.format(value) : amount(value));
const orDash = (value, shown) => (value === null || value === undefined ? "–" : shown(value));
const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");
const moment = (seconds) => new Date(seconds * 1000).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" });

// Event times are shown in UTC, as they are in the data unless it names a zone.
const date = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ");

// To three digits of its distance from 0 or from 1, whichever is nearer.
function score(value) {
  const distance = Math.min(value, 1 - value);
  return distance > 0 ? String(Number(value.toFixed(Math.min(15, 2 - Math.floor(Math.log10(distance)))))) : String(value);
}

// It says 0% or 100% only if that is so.
function percent(share) {
  const toTheEdge = 100 * Math.min(share, 1 - share);
  if (toTheEdge < 1e-7) return `${Math.round(100 * share)}%`;
  return `${(100 * share).toFixed(toTheEdge < 1 ? Math.min(6, 1 - Math.floor(Math.log10(toTheEdge))) : 1)}%`;
}

const letters = (text) => Array.from(new Intl.Segmenter().segment(text), (part) => part.segment);

// Cuts long names in the middle, but keeps the place where each differs from its nearest neighbour.
function shortNames(names, length = 36) {
  const spelled = names.map(letters);
  const edge = Math.floor(length / 3);
  const short = spelled.map((own, place) => {
    if (own.length <= length) return names[place];
    const differences = spelled.map((other) => (other === own ? 0 : own.findIndex((letter, n) => letter !== other[n])));
    const from = Math.max(...differences) - Math.floor(edge / 2);
    const middle = from > edge / 2 && from < own.length - 1.5 * edge ? [own.slice(from, from + edge)] : [];
    return [own.slice(0, edge), ...middle, own.slice(-edge)].map((part) => part.join("")).join("…");
  });
  return short.map((name, place) => (short.indexOf(name) === short.lastIndexOf(name) ? name : `${name} (${place + 1})`));
}

"use strict";
// Builds and updates elements. Users' text only ever becomes text nodes and attribute values.

const byId = (id) => document.getElementById(id);

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  const pairs = Object.entries(typeof attributes === "string" ? { class: attributes } : attributes);
  for (const [name, value] of pairs.filter(([, value]) => value)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Changes only what differs, so that focus, scrolling and selected text outlast a refresh.
function fill(target, ...children) {
  const parent = typeof target === "string" ? byId(target) : target;
  const wanted = children.map((child) => (typeof child === "string" ? new Text(child) : child));
  wanted.forEach((next, place) => {
    const present = parent.childNodes[place];
    if (!present) parent.append(next);
    else if (present.nodeName !== next.nodeName) present.replaceWith(next);
    else if (present instanceof Text) updateText(present, next.data);
    else updateElement(present, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function updateText(node, text) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(node, true);
  if (node.data !== text && !isSelected) node.data = text;
}

function updateElement(present, next) {
  for (const name of present.getAttributeNames()) if (!next.hasAttribute(name)) present.removeAttribute(name);
  for (const { name, value } of next.attributes) if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  fill(present, ...next.childNodes);
}

const cell = (content) => (content instanceof HTMLTableCellElement ? content : make("td", "", content));
const tableRow = ([first, ...others]) => make("tr", "", make("th", { scope: "row" }, first), ...others.map(cell));

// A wide table scrolls inside its card, by the keyboard too.
function table(name, headings, rows) {
  const head = make("tr", "", ...headings.map((text) => make("th", { scope: "col" }, text)));
  const body = make("tbody", "", ...rows.map(tableRow));
  return make("div", { class: "scroll", tabindex: "0", role: "group", "aria-label": name }, make("table", "", make("thead", "", head), body));
}

function showTable(id, headings, rows) {
  const card = byId(id).closest("section");
  card.hidden = !rows.length;
  fill(id, table(card.querySelector("h2").textContent, headings, rows));
}

function bar(value, largest, color = "") {
  const style = `width: ${(100 * Math.abs(value)) / (largest || 1)}%; ${color && `background: ${color}`}`;
  return make("div", { class: value < 0 ? "bar against" : "bar", style });
}

const meter = (...bars) => make("td", "meter", ...bars);
const dot = (color) => make("span", { class: "dot", style: `background: ${color}` });

// Short forms, each of which shows its whole name under the pointer.
function nameElements(names, length) {
  return shortNames(names, length).map((text, place) => make("span", { title: text !== names[place] && names[place] }, text));
}

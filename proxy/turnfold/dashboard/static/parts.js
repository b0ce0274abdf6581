// Builds elements and formats figures. A string only ever becomes a text node, so nothing in a request can be markup.
"use strict";

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A string in place of the attributes is the class. A function is a listener, and `false` leaves a thing out. */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value !== "") element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

const formatter = (options) => new Intl.NumberFormat("en-US", options).format;
/** With a true minus sign, and none for a figure that rounds to zero. */
const signed = (options) => (value) => formatter({ ...options, signDisplay: "negative" })(value).replace("-", "−");
const exact = formatter({});
const percent = signed({ style: "percent" });
const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const short = (tokens) => compact(tokens).replace("K", "k");
const counted = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;
const capitalised = (text) => text.replace(/^./, (first) => first.toUpperCase());
const duration = (ms) => (ms < 1000 ? `${ms < 10 ? ms.toFixed(1) : Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

function decimalsFor(amount) {
  const size = Math.abs(amount);
  return size === 0 || size >= 0.1 ? 2 : size >= 0.01 ? 3 : 4;
}

const dollars = (amount, decimals = decimalsFor(amount)) =>
  signed({ style: "currency", currency: "USD", minimumFractionDigits: decimals })(amount);

function clock(seconds) {
  const time = new Date(seconds * 1000);
  const isToday = time.toDateString() === new Date().toDateString();
  return time.toLocaleString([], { ...(isToday ? {} : { month: "short", day: "numeric" }), hour: "numeric", minute: "2-digit" });
}

const WINDOW_PARTS = {
  head: ["Head", "system prompt and task"],
  offer: ["Offer", "tool definitions"],
  ledger: ["Ledger", "stands in for folded rounds"],
  recent: ["Recent rounds", "the rest of the history"],
};

/** The parts of a request side by side. The full width is the budget, or the request if that is larger. */
function windowBar(parts, budget) {
  const total = Object.values(parts).reduce((sum, tokens) => sum + tokens);
  const segments = Object.keys(WINDOW_PARTS).filter((name) => parts[name] > 0).map((name) => {
    const segment = html("span", name);
    segment.style.width = `${(100 * parts[name]) / Math.max(total, budget ?? 0)}%`;
    return segment;
  });
  return html("span", { class: "bar", "aria-hidden": "true" }, segments);
}

/** Rows of a name and a value, with an optional class. */
const facts = (rows, style = "") =>
  html("dl", `facts ${style}`, rows.filter(Boolean).map(([name, value, rowStyle = ""]) =>
    html("div", rowStyle, html("dt", {}, name), html("dd", {}, value))));

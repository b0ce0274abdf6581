// The list of conversations. Its rows outlast a redraw, and hold still while the reader is among them.
"use strict";

const FILTERS = {
  all: () => true,
  failed: ({ counts }) => counts.failed > 0,
  over: ({ counts }) => counts.over_budget > 0,
};

function filterButtons(sizes, chosen, shadow, choose) {
  const labels = { all: "All", failed: "Failed", over: shadow ? "Would not fit" : "Over budget" };
  return Object.entries(sizes).map(([name, size]) =>
    html("button", { "data-key": name, "aria-pressed": String(name === chosen), click: () => choose(name) },
      `${labels[name]} `, html("b", name !== "all" && size ? "bad" : "", exact(size))));
}

/** `view` holds the `filter` and the `search`, and `isFresh` if the reader has just changed one. */
function drawRows(list, { conversations, selected, shadow }, view) {
  const matches = (each) => FILTERS[view.filter](each) && `${each.id} ${each.model}`.toLowerCase().includes(view.search);
  const known = new Map(conversations.map((each) => [each.id, each]));
  const rows = new Map([...list.children].map((row) => [row.dataset.id, row]));
  const wanted = conversations.filter(matches).map(({ id }) => id);
  const order = view.isFresh ? wanted : steadyOrder(list, wanted);
  view.isFresh = false;

  for (const id of order) {
    if (!rows.has(id)) rows.set(id, html("li", { "data-id": id }, html("a", { href: `#${id}` })));
    const link = rows.get(id).firstChild;
    link.ariaCurrent = id === selected?.id ? "true" : null;
    if (known.has(id)) fillRow(link, known.get(id), shadow, view.filter);
    else markGone(link);
  }
  if (String(order) === String(shownIds(list))) return;
  const focused = list.querySelector(":focus");
  list.replaceChildren(...order.map((id) => rows.get(id)));
  focused?.focus({ preventScroll: true });
}

const shownIds = (list) => [...list.children].map((row) => row.dataset.id);

/** Under the pointer or the keyboard no row moves, and new ones go last. A row that was clicked keeps its place. */
function steadyOrder(list, wanted) {
  const shown = shownIds(list);
  if (list.matches(":hover") || list.querySelector(":focus-visible")) {
    return [...new Set([...shown, ...wanted])].slice(0, Math.max(shown.length, wanted.length));
  }
  const focused = list.querySelector("li:focus-within")?.dataset.id;
  const order = wanted.filter((id) => id !== focused);
  if (focused) order.splice(shown.indexOf(focused), 0, focused);
  return order;
}

function fillRow(link, conversation, shadow, filter) {
  const { model, run, latest, counts } = conversation;
  const folds = shadow ? `would fold ${exact(counts.folds)}×` : counted(counts.folds, "fold");
  link.className = latest.failure || !latest.fits ? "troubled" : "";
  link.replaceChildren(
    html("span", "line",
      html("b", "cut name", model || "no model"),
      html("span", "muted", run > 1 && `run ${run} · `, clock(latest.time))),
    html("span", "line muted", html("code", {}, shortId(conversation)), `round ${latest.round} · ${folds}`),
    windowBar(latest.window, latest.budget),
    html("span", "line", lastLine(conversation, shadow, filter)));
}

/** A row that is held in its place can outlast its conversation. */
function markGone(link) {
  link.className = "gone";
  link.lastChild.replaceChildren("gone");
}

/** The most pressing thing to know of a conversation. It takes one line, so that every row keeps its height. */
function lastLine({ latest, counts, money, last_failure }, shadow, filter) {
  if (latest.failure) return html("b", "cut bad", failureTitle(latest.failure));
  if (last_failure && filter === "failed") return html("span", "cut bad", `Earlier: ${failureTitle(last_failure)}`);
  if (latest.fits && counts.over_budget && filter === "over") {
    return html("span", "cut bad", `Earlier: ${exact(counts.over_budget)} ${shadow ? "would not fit" : "over budget"}`);
  }
  const net = !shadow && money.savings?.net;
  const aside = counts.failed ? html("span", "bad", `${exact(counts.failed)} failed`)
    : latest.client_left ? html("span", "muted", "client hung up")
    : net && html("span", tone(net), dollars(net));
  return [html("span", `cut ${latest.fits ? "muted" : "bad"}`, shadow && "would send ", fullness(latest, short)), aside];
}

// Asks the proxy for its figures, and redraws the sections whose figures have changed.
"use strict";

const POLL_MS = 2000;
const PATIENCE_MS = 6000;

const byId = (id) => document.getElementById(id);
const askedId = () => location.hash.slice(1).toLowerCase();
const drawnFrom = new Map();
const chartView = { zoomed: false, cursor: null };
const listView = { filter: "all", search: "", isFresh: false };
let data = null;
let heardAt = null;
let timer = null;
let polls = 0;

/** Redraws a section if its inputs changed, and keeps what the reader has opened and focused. */
function show(id, view, ...inputs) {
  const state = JSON.stringify(inputs);
  if (drawnFrom.get(id) === state) return;
  drawnFrom.set(id, state);

  const section = byId(id);
  const keysOf = (selector) => [...section.querySelectorAll(selector)].map((element) => element.dataset.key);
  const [opened, focused] = [keysOf("details[open]"), keysOf(":focus")];
  section.replaceChildren(...present([view(...inputs)]));
  for (const element of section.querySelectorAll("[data-key]")) {
    if (opened.includes(element.dataset.key)) element.open = true;
    if (focused.includes(element.dataset.key)) element.focus({ preventScroll: true });
  }
}

function draw() {
  if (!data) return;
  const { shadow, sample, selected, conversations, skipped } = data;
  const isEmpty = conversations.length === 0;
  const hasChat = conversations.some(({ latest }) => latest.dialect === "chat");
  const putBack = rememberRow();
  show("notices", notices, { shadow, sample, skipped });
  show("empty", (isShown) => isShown && emptyState(), isEmpty && !askedId());
  show("totals", (figures) => figures && totals(figures, shadow, hasChat), !isEmpty && data.totals, hasChat, shadow);
  show("gone", (name, since) => name && gone(name, since), !selected && askedId(), data.since);
  byId("columns").hidden = isEmpty && !askedId();
  byId("selected").hidden = !selected;
  drawList();
  if (selected) drawSelected();
  putBack();
}

/** Returns a function that scrolls the row under the pointer or the focus back, should what is above it have grown. */
function rememberRow() {
  const row = document.querySelector("#rows a:hover") ?? document.querySelector("#rows a:focus");
  const top = row?.getBoundingClientRect().top;
  return () => row?.isConnected && scrollBy(0, row.getBoundingClientRect().top - top);
}

function drawList() {
  const sizes = Object.fromEntries(Object.entries(FILTERS).map(([name, test]) => [name, data.conversations.filter(test).length]));
  const buttons = (...inputs) => filterButtons(...inputs, (filter) => changeList({ filter }));
  show("filters", buttons, sizes, listView.filter, data.shadow);
  drawRows(byId("rows"), data, listView);
  const listed = data.conversations.reduce((sum, { counts }) => sum + counts.requests, 0);
  byId("forgotten").hidden = listed === data.totals.counts.requests;
}

function changeList(change) {
  Object.assign(listView, change, { isFresh: true });
  byId("rows").scrollTop = 0;
  drawList();
}

function drawSelected() {
  const { shadow, sample, selected } = data;
  const conversation = data.conversations.find(({ id }) => id === selected.id);
  const drawChart = (points, width) => chart(points, { width, shadow, view: chartView, redraw: draw });
  show("heading", heading, conversation, selected.points.length);
  show("trouble", trouble, conversation, selected.failures, selected.blocked_by, shadow);
  show("breakdown", breakdown, conversation, shadow);
  // Not the whole conversation: a redraw at each request would swallow clicks, and drop the text that is selected.
  const about = { id: shortId(conversation), total: conversation.counts.folds, whyNone: whyNoFold(conversation.latest) };
  show("folds", folds, selected.folds, about, { shadow, sample });
  show("chart", drawChart, selected.points, Math.max(byId("chart").clientWidth, 200), chartView.zoomed, shadow);
}

/** `problem` says why the last poll brought no figures, if it did not. */
function drawStatus(problem) {
  const isLive = !problem;
  const stale = data ? `These figures are stale, from ${clock(heardAt)}. ` : "";
  const text = isLive ? `Live · since ${clock(data.since)}` : `${problem} ${stale}Trying again…`;
  show("status", () => html("span", isLive ? "key live" : "", text), text);
  document.body.classList.toggle("stale", !isLive);
  document.title = isLive ? "turnfold" : "turnfold (stale)";
}

/** Returns the `figures`, or the `problem` with an answer that has none. */
async function fetchData() {
  // From `origin`, because fetch refuses an address with a password in it, and the page's own may have one.
  const url = new URL("data.json", location.origin + location.pathname);
  // The conversation on show stays there, or two busy agents, or two runs, would take the page from each other.
  const shown = data?.selected?.id ?? "";
  url.searchParams.set("conversation", data?.hash === location.hash && shown ? shown : askedId());
  const { hash } = location;
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if ([401, 403].includes(response.status)) return { problem: "Access was refused. Check the admin token, and reload." };
  if (!response.ok) return { problem: `The proxy or a gateway answered with status ${response.status}.` };
  return { figures: { ...(await response.json()), hash } };
}

async function poll() {
  clearTimeout(timer);
  const number = ++polls;
  const { figures, problem } = await fetchData().catch(() => ({ problem: "No answer from the proxy." }));
  if (number !== polls) return;
  if (!document.hidden) timer = setTimeout(poll, POLL_MS);
  if (figures) [data, heardAt] = [figures, Date.now() / 1000];
  drawStatus(problem);
  if (figures) draw();
}

addEventListener("hashchange", () => {
  chartView.cursor = null;
  poll();
});
byId("search").addEventListener("input", ({ target }) => changeList({ search: target.value.trim().toLowerCase() }));
byId("skip").addEventListener("click", () => document.querySelector(".plot")?.focus());
new ResizeObserver(() => requestAnimationFrame(draw)).observe(byId("chart"));
document.addEventListener("visibilitychange", poll);
poll();

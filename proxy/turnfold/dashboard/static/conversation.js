// The selected conversation: its name, its trouble, what fills its window and what it saves.
"use strict";

function gone(name, since) {
  return html("section", "card",
    html("h2", "title", "This conversation is gone"),
    html("p", "muted", "The page has none with the id ", html("code", {}, name.slice(0, 40)),
      `. It knows only the most recently active ones, since the proxy started at ${clock(since)}. `,
      "A conversation is listed again with its next request."),
    html("p", {}, html("a", { href: "#", "data-key": "newest" }, "Show the newest conversation")));
}

function heading(conversation, charted) {
  const { model, run, upstream, latest, counts } = conversation;
  const tags = [
    `strategy ${latest.strategy}`,
    `${capitalised(latest.dialect)} API`,
    upstream !== "default" && `upstream ${upstream}`,
    latest.budget && (latest.budget_source ? `budget from ${latest.budget_source}` : "working budget"),
    charted < counts.requests ? `newest ${exact(charted)} of ${counted(counts.requests, "request")}` : counted(counts.requests, "request"),
    counts.abandoned && `client hung up on ${exact(counts.abandoned)}`,
    counts.billed && `${percent(counts.cached / counts.billed)} cache hits`,
  ];
  return [
    html("h2", "title", model || "no model", " ", html("code", "muted", shortId(conversation), run > 1 && `, run ${run}`)),
    html("ul", "tags", present(tags).map((tag) => html("li", {}, tag))),
  ];
}

/** What has gone wrong, and what helps. Trouble that the newest request did not have is shown as past. */
function trouble({ latest, counts }, failures, blockedBy, shadow) {
  const notice = (isCurrent, title, when, remedy) => html("div", `notice ${isCurrent ? "trouble" : ""}`,
    html("p", "line", html("b", "bad", isCurrent ? title : `Earlier: ${title}`), html("span", "muted", when)),
    html("p", {}, remedy));
  return [
    failures.map((failure, index) => notice(index === 0 && latest.failure, failureTitle(failure),
      `${counted(failure.requests, "request")}, last in round ${failure.round} at ${clock(failure.time)}`, failure.remedy)),
    counts.over_budget && notice(!latest.fits, shadow ? "Would stay over budget" : "Over budget",
      counted(counts.over_budget, "request"), blockedBy && `${capitalised(blockedBy)}.`),
  ];
}

function breakdown(conversation, shadow) {
  const { latest } = conversation;
  const changes = {
    offer: latest.offer_received > latest.window.offer && `shrunk from ${exact(latest.offer_received)}`,
    recent: latest.recalled && `with ${exact(latest.recalled)} recalled`,
  };
  const part = ([name, [label, meaning]]) => [
    [html("span", `key ${name}`, label), " ", html("small", "muted", present([meaning, changes[name]]).join(", "))],
    exact(latest.window[name]),
  ];
  return [
    html("section", { id: "window", class: "card" },
      html("div", "line",
        html("h2", {}, shadow ? "What would fill the window" : "What fills the window"),
        html("span", latest.fits ? "muted" : "bad", fullness(latest, exact))),
      windowBar(latest.window, latest.budget),
      facts(Object.entries(WINDOW_PARTS).map(part))),
    html("section", { id: "money", class: "card" },
      html("div", "line", html("h2", {}, shadow ? "What it would save" : "What it saves"), html("span", "muted", "an estimate")),
      savingsDetail(conversation, shadow)),
  ];
}

function savingsDetail({ money, counts, latest }, shadow) {
  const { savings, share } = money;
  const note = share === null
    ? `No estimate. ${whyNoUsage(counts, latest.dialect === "chat")}`
    : [baseline(latest, counts, shadow), "The cost includes cache misses and calls for summaries. ",
      savings ? coverage(money, counts) : savingsShare(money)];
  return [
    facts([
      counts.direct && ["Prompt tokens without turnfold", exact(counts.direct)],
      counts.direct && ["Prompt tokens with it", exact(counts.sent)],
      ...(savings ? prices(savings, shadow) : []),
    ]),
    html("p", "muted small", note),
  ];
}

/** Both prices and their difference. They have the same decimals, so that the reader can subtract them. */
function prices({ net, without_folds }, shadow) {
  const decimals = Math.max(decimalsFor(net), decimalsFor(without_folds));
  const [lost, saved] = shadow ? ["Money it would lose", "Money it would save"] : ["Money lost", "Money saved"];
  return [
    ["List price without turnfold", dollars(without_folds, decimals)],
    ["List price with it", dollars(without_folds - net, decimals)],
    [net < 0 ? lost : saved, html("span", tone(net), dollars(Math.abs(net), decimals)), "sum"],
  ];
}

/** What the savings are measured against. */
function baseline({ own_threshold }, { sent, direct }, shadow) {
  if (shadow) return "Compared with what the client really sent. ";
  if (!own_threshold) return "Compared with the whole history, since the model's window is not known. ";
  const why = sent > direct ? "turnfold keeps more of the history than that, so its prompts are longer. " : "";
  return `Compared with a client that summarises by itself at ${short(own_threshold)} tokens. ${why}`;
}

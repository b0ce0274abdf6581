// The top of the page: its notices, the totals, and what it says before the first request.
"use strict";

function notices({ shadow, sample, skipped }) {
  return [
    sample && html("p", "notice mode", html("b", {}, "Sample data. "),
      "These are the demo's scripted conversations, and nothing was paid. When a history outgrows its budget, turnfold ",
      "makes a ", html("b", {}, "fold"), ": it sends a short record of the old rounds in their place. Each drop in the chart is one. ",
      "Without turnfold the demo's agent stops at a full window, so savings are measured against one that summarises by itself."),
    shadow && html("p", "notice mode", html("b", {}, "Shadow mode. "),
      "Every request goes upstream untouched. The folds and savings here are hypothetical."),
    skipped.map(({ reason, requests, failed, last_failure }) =>
      html("p", "notice", html("b", {}, counted(requests, "request")), ` went upstream untouched, because ${reason}. `,
        failed && html("b", "bad", `${exact(failed)} of these failed, the last with ${failureTitle(last_failure)}.`))),
  ];
}

function emptyState() {
  const origin = location.origin + location.pathname.replace(/\/turnfold\/[^/]*$/, "");
  const option = (title, command) => html("li", {}, html("h3", {}, title), html("pre", {}, command));
  return html("section", "card empty",
    html("h2", {}, "No conversations yet"),
    html("p", "muted", "Point an agent at this proxy, with its usual key. Its first request shows up here by itself."),
    html("ul", {},
      option("If the upstream is OpenAI-compatible", `export OPENAI_BASE_URL=${origin}/v1`),
      option("If the upstream is Anthropic", `export ANTHROPIC_BASE_URL=${origin}`),
      option("No agent at hand? See it on sample data", "turnfold demo --serve")));
}

function totals({ counts, money }, shadow, hasChat) {
  const tile = (id, name, value, note, style = "") => html("div", { id, class: "card tile" },
    html("h2", {}, name), html("p", `figure ${value ? style : "muted"}`, value || "—"), html("p", "muted", note));
  const { savings, share } = money;
  return [
    tile("saved", shadow ? "Would save, estimated" : "Saved, estimated",
      savings ? dollars(savings.net) : share !== null && percent(share),
      share === null ? whyNoUsage(counts, hasChat) : present([savingsShare(money), savings && coverage(money, counts)]).join(" "),
      tone(share)),
    tile("tokens", shadow ? "Tokens it would fold away" : "Tokens folded away",
      counts.received && percent(1 - counts.sent / counts.received),
      counts.received && tokensSent(counts, shadow)),
    tile("cache", shadow ? "Cache hit rate, without folds" : "Cache hit rate",
      counts.billed && percent(counts.cached / counts.billed),
      counts.billed && `${short(counts.cached)} of ${short(counts.billed)} in the provider's usage.`),
    tile("fold-count", shadow ? "Folds it would make" : "Folds", exact(counts.folds),
      `${counted(counts.received_over_budget, "request")} ${shadow ? "went upstream" : "came in"} over budget.`),
    tile("requests", "Requests", exact(counts.requests), outcomes(counts, shadow)),
  ];
}

/** What is folded away is not all saved, since the client would have compacted too. So both figures are given. */
function tokensSent({ received, sent, direct }, shadow) {
  const alone = direct < received ? ` A client that summarises would send ${short(direct)}.` : "";
  return `${short(sent)} ${shadow ? "would be sent" : "sent"} of ${short(received)} received.${alone}`;
}

function outcomes({ failed, over_budget, abandoned }, shadow) {
  const count = (number, what) => (number ? html("b", "bad", `${exact(number)} ${what}`) : `none ${what}`);
  return html("span", "sentence",
    count(failed, "failed"), ", ", count(over_budget, shadow ? "would stay over budget" : "stayed over budget"), ".",
    abandoned && ` Clients hung up on ${exact(abandoned)}.`);
}

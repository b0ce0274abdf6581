// A conversation's folds, each as a card that says in words what it did.
"use strict";

const BUILT_IN_STRATEGIES = ["auto", "summarize", "trim", "structural"];

/** What each pass does: a verb, what it counts, and the rest of the sentence. */
const PASSES = {
  "ledger": ["replace", "old round", "with a ledger: a short record of what was said, done and found"],
  "trimmed-rounds": ["remove", "old round", "without a record"],
  "superseded-reads": ["drop", "file read", "that the agent repeated later"],
  "stale-commands": ["shorten", "command output", "whose command ran again later"],
  "dead-searches": ["shorten", "search result", "that the agent has followed up"],
  "giant-results": ["shorten", "long tool result", "in the middle"],
  "receipts": ["replace", "tool result", "with a line that names the call"],
  "cut-to-fit": ["shorten", "recent text", "to fit the budget"],
};
const PAST = { replace: "Replaced", remove: "Removed", drop: "Dropped", shorten: "Shortened", keep: "Kept" };

function folds(cards, { id, total, whyNone }, { shadow, sample }) {
  const title = html("h2", {}, shadow ? "Folds it would make " : "Folds ",
    html("span", "muted", cards.length < total ? `newest ${cards.length} of ${exact(total)}` : exact(total)));
  if (!cards.length) return [title, html("p", "muted", whyNone)];
  const hint = !shadow && html("p", "muted small", "To read what the model got: ",
    sample ? html("code", {}, "turnfold demo --show-fold")
      : [html("code", {}, `turnfold show ${id}`), ". With serve, that needs --allow-show."]);
  return [title, cards.map((card) => fold(card, shadow)), hint];
}

function whyNoFold({ fits, budget }) {
  if (!fits) return "None, since no fold would make this request fit. The reason is above the chart.";
  if (!budget) return "None yet. No budget is known for this model, so a fold comes only when the provider refuses a request as too long.";
  return "None yet. A fold comes when the history outgrows its budget.";
}

function fold(card, shadow) {
  const flag = card.fits ? card.notes.length > 0 && counted(card.notes.length, "warning") : "still over budget";
  const change = `${percent(Math.abs(1 - card.after / card.before))} ${card.after > card.before ? "larger" : "smaller"}`;
  return html("details", { "data-key": `fold-${card.fold_point}` },
    html("summary", { "data-key": `summary-${card.fold_point}` },
      html("b", {}, `Round ${card.round}`),
      html("span", {}, `${exact(card.before)} → ${exact(card.after)} tokens`),
      windowBar(card.window, card.budget),
      html("span", "how muted", flag && html("span", "bad", `${flag} · `),
        `${shadow ? "would be " : ""}${change} · ${card.time ? clock(card.time) : "made earlier"}`)),
    card.notes.map((note) => html("p", "notice", `${capitalised(note)}.`)),
    html("ul", "sentences", present([whatItDid(card, shadow), howItWasMade(card)]).map((text) => html("li", {}, text))),
    !BUILT_IN_STRATEGIES.includes(card.strategy) && facts(ownFigures(card.stats), "grid"),
    card.rewrites.length > 0 && rewrites(card.rewrites));
}

function whatItDid({ passes, stats, messages_before, messages_after }, shadow) {
  const sentence = (count, [verb, noun, rest]) =>
    count && `${shadow ? `Would ${verb}` : PAST[verb]} ${counted(count, noun)} ${rest}.`;
  return [
    Object.entries(passes).map(([name, count]) =>
      count && (Object.hasOwn(PASSES, name) ? sentence(count, PASSES[name]) : `Its pass “${name}” counted ${exact(count)}.`)),
    sentence(stats.rounds_kept, ["keep", "recent round", "in place"]),
    sentence(stats.turns_shortened, ["shorten", "message", "that the person wrote"]),
    messages_after < messages_before &&
      `The model ${shadow ? "would get" : "got"} ${counted(messages_after, "message")} in place of ${exact(messages_before)}.`,
  ];
}

function howItWasMade({ strategy, made_here, elapsed_ms, recoveries, summariser }) {
  return [
    recoveries && `It came after the provider had refused the request ${counted(recoveries, "time")}.`,
    // The usage includes calls that failed, so it does not say that a summary was written.
    summariser && `Asking ${summariser.model} for a summary took ${duration(summariser.elapsed_ms)}: ` +
      `${exact(summariser.input_tokens)} tokens in, ${exact(summariser.output_tokens)} out, ` +
      `${summariser.cost_usd === null ? "at no known price" : `for about ${dollars(summariser.cost_usd)}`}.`,
    made_here
      ? `The ${strategy} strategy made it in ${duration(elapsed_ms)}.`
      : `The ${strategy} strategy made it earlier: before a restart, on another replica or in another run.`,
  ];
}

/** A custom strategy's figures, which the page has no words for. */
const ownFigures = (stats) => Object.entries(stats).map(([name, value]) => [
  capitalised(name.replaceAll("_", " ")),
  typeof value === "boolean" ? (value ? "yes" : "no") : exact(value),
]);

function rewrites(rows) {
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  const kind = (pass) => (Object.hasOwn(PASSES, pass) ? `${capitalised(PASSES[pass][1])}s` : pass);
  return html("table", {},
    html("thead", {}, line("th", ["What", "Tool", "Number", "Characters"])),
    html("tbody", {}, rows.map((row) =>
      line("td", [kind(row.pass), row.tool, exact(row.results), `${short(row.before_chars)} → ${short(row.after_chars)}`]))));
}

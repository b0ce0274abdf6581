// The phrases that more than one section of the page uses.
"use strict";

const shortId = ({ id }) => id.slice(0, 8);
const failureTitle = ({ status, cause }) => (status === 200 ? `${cause} (after 200)` : `${status} ${cause}`);
const tone = (amount) => (amount < 0 ? "bad" : amount > 0 ? "good" : "");
const answered = (counts) => counts.requests - counts.failed - counts.abandoned;

function fullness({ sent, budget, fits }, format) {
  const size = format(sent);
  return budget ? `${size} of ${format(budget)}${fits ? "" : ", over budget"}` : `${size}, no budget known`;
}

function whyNoUsage(counts, isChat) {
  if (!answered(counts)) return "No request has been answered yet.";
  const advice = isChat ? " In a chat stream, the client has to ask for it with stream_options.include_usage." : "";
  return `The provider has reported no usage.${advice}`;
}

function savingsShare({ savings, share }) {
  const size = percent(Math.abs(share));
  const change = size === "0%" ? "About the same as" : `${size} ${share < 0 ? "more" : "less"} than`;
  return `${change} without turnfold${savings ? "." : ", at the usual rates. No list price is known for this model."}`;
}

/** What an estimate leaves out, if anything. */
function coverage(money, counts) {
  const missing = answered(counts) - money.requests;
  const gaps = present([
    missing > 0 && `${counted(missing, "request")} without usage or a price`,
    money.unpriced_summaries && `${counted(money.unpriced_summaries, "summariser call")} without a price`,
  ]);
  return gaps.length > 0 && `Leaves out ${gaps.join(" and ")}.`;
}

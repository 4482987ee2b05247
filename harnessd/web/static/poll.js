// A poll or a quiz, as one voter sees it.

import { count, facts, h } from "./dom.js";
import { action } from "./notices.js";

export function poll({ media, message_id, chosen = [] }, user) {
  const { options, is_closed, allows_multiple_answers: takesMany, allows_revoting, correct_option_ids = [] } = media;
  const hasVoted = chosen.length > 0;
  const isLocked = is_closed || (hasVoted && !allows_revoting);
  const showsResult = media.type === "quiz" && (hasVoted || is_closed);
  const vote = (picked) => action(() => user.vote(message_id, picked()));
  const ticked = () => [...element.querySelectorAll("input:checked")].map(({ value }) => Number(value));

  function option({ text, voter_count }, index) {
    const isChosen = chosen.includes(index);
    const verdict = showsResult && (correct_option_ids.includes(index) ? h("i.right", "✓") : isChosen && h("i.wrong", "✕"));
    const label = [h("span", text), verdict, h("span.muted", `${voter_count}`)];
    if (takesMany) return h("label", h("input", { type: "checkbox", value: index, checked: isChosen, disabled: isLocked }), label);
    return h("button", { disabled: isLocked, "aria-pressed": `${isChosen}`, onclick: vote(() => [index]) }, label);
  }

  const isRight = `${chosen}` === `${correct_option_ids.toSorted((one, other) => one - other)}`;
  const element = h(
    "div.poll",
    h("b", media.question),
    h("span.muted", facts(media.type === "quiz" ? "Quiz" : "Poll", count(media.total_voter_count, "voter"), is_closed && "closed")),
    options.map(option),
    takesMany && !isLocked && h("button.inline", { onclick: vote(ticked) }, "Vote"),
    hasVoted && !isLocked && h("button.inline", { onclick: vote(() => []) }, "Retract vote"),
    showsResult && hasVoted && h(isRight ? "b.right" : "b.wrong", isRight ? "Right answer" : "Wrong answer"),
    showsResult && media.explanation && h("p.quoted", media.explanation),
  );
  return element;
}

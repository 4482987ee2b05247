// A pending prompt, as the operator answers it.

import { call } from "./api.js";
import { h } from "./dom.js";
import { action } from "./notices.js";
import { acting } from "./participant.js";

export const act = (method, parameters) => call(`conductor/${method}`, { ...parameters, ...acting() });

export function ask({ prompt, turn, participant, kind, text, code, options, grants }) {
  const decide = (approve, grant) => ({ onclick: action(() => act("Decide", { prompt, approve, ...grant })) });
  const answer = (text) => act("Answer", { prompt, text });
  const input = h("input", { required: true, placeholder: "Another answer", "aria-label": "Answer" });
  const choices =
    kind === "question"
      ? [
          options.map((option) => h("button", { onclick: action(() => answer(option)) }, option)),
          h("form", { onsubmit: action(() => answer(input.value)) }, input, h("button", "Answer")),
        ]
      : [
          h("button.primary", decide(true), "Approve"),
          h("button", decide(false), "Reject"),
          Object.entries(grants).map(([name, label]) => h("button", decide(true, { [name]: true }), label)),
        ];
  return h(
    "article.entry.prompt.open",
    h("p.muted", h("a", { href: `#turn/${turn}` }, `Turn ${turn}`), ` of ${participant}`),
    h("p.text", text.replace(`Turn ${turn}, `, "")),
    code && h("pre", code),
    h("div.choices.guarded", h("div", choices)),
  );
}

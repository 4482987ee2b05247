// One entry of a chat.

import { count, h, moment, showList } from "./dom.js";
import { sentFile } from "./files.js";
import { action } from "./notices.js";
import { linkified, markdown } from "./text.js";

const CALLS_UNFOLDED = 4;
const CHOICE_KEYS = { y: "yes", n: "no", a: "always" };
const MARKS = { done: "✓", failed: "✕", denied: "⊘", interrupted: "…" };

/** Changes `element` in place, since a live reply brings only its last blocks. */
export function reply(entry, element = h("article.entry.reply", h("div.calls"), h("div.markdown"), h("p.doing"))) {
  const [calls, text, doing] = element.children;
  while (text.children.length > entry.kept) text.lastChild.remove();
  for (const block of entry.blocks) text.append(markdown(block));
  showList(calls, entry.tools.length ? [entry.tools] : [], toolCalls);
  doing.textContent = entry.activity;
  element.ariaBusy = entry.state === "live";
  return element;
}

function toolCalls(tools) {
  const lines = tools.map(({ tool, text, state }) =>
    h("p.call", { title: `${state}: ${text}` }, h(`i.${state}`, MARKS[state]), h("b", tool), h("span", text)),
  );
  return tools.length > CALLS_UNFOLDED ? h("details", h("summary", count(tools.length, "tool call")), lines) : h("div", lines);
}

/** Any other entry. `press(data, entry)` is what its buttons do. */
export function plain(entry, press) {
  const buttons = entry.buttons.flat();
  const element = h(
    `article.entry.${entry.kind}`,
    entry.text !== `📎 ${entry.file?.name}` && h("p.text", linkified(entry.text)),
    entry.file && sentFile(entry.file),
    entry.code && h("pre", entry.code),
    entry.kind === "user" && h("footer.muted", entry.participant, " · ", moment(entry.time)),
  );
  if (!buttons.length) return element;
  const choose = action((event) => press(event.currentTarget.value, entry.id));
  const choice = ({ label, data }) => h(data.endsWith(":yes") ? "button.primary" : "button", { value: data, onclick: choose }, label);
  const rows = entry.kind === "prompt" ? [buttons] : entry.buttons;
  const choices = h("div.choices.guarded", rows.map((row) => h("div", row.map(choice))));
  choices.addEventListener("keydown", ({ key, ctrlKey, metaKey, altKey }) => {
    const all = [...choices.querySelectorAll("button")];
    if (ctrlKey || metaKey || altKey) return;
    (all.find(({ value }) => value.endsWith(`:${CHOICE_KEYS[key]}`)) ?? all[Number(key) - 1])?.click();
  });
  element.classList.add("open");
  element.append(choices);
  return element;
}

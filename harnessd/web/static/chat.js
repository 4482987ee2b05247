// Shows a chat's entries, and passes on what is said and pressed.

import { call, watcher } from "./api.js";
import { Composer } from "./composer.js";
import { action, count, followEnd, h, iconButton, linkified, markdown, moment, showList } from "./dom.js";
import { acting, nameForm, participant } from "./participant.js";

const HISTORY = 200;
const ENTRIES_PAST_HISTORY = 800;
const MOST_CONVERSATIONS = 9;
const CALLS_UNFOLDED = 4;
const CHOICE_KEYS = { y: "yes", n: "no", a: "always" };
const MARKS = { done: "✓", failed: "✕", denied: "⊘", interrupted: "…" };

const say = (text, files) => call("conductor/Say", { text, files, ...acting() });
const press = (data, entry) => call("conductor/Press", { data, entry, ...acting() });

export function chatView() {
  if (!participant()) return { element: h("section.welcome", h("h2", "Who are you?"), nameForm()), follow() {} };

  const shown = new Map(); // elements by entry id
  const log = h("div.log", { role: "log" });
  const empty = h("div.empty", { hidden: true }, h("h2", `Hello, ${participant()}`), h("p.muted", "Write a message, or / for the commands."));
  const earlier = h("button.earlier", { hidden: true, onclick: showEarlier }, "Show earlier messages");
  const scroller = h("div.scroller", empty, earlier, log);
  const toEnd = followEnd(scroller, log);
  const conversations = h("div.conversations");
  const add = h("button.add", { onclick: action(() => press("sess:new")) }, "+ New");
  const stop = iconButton("stop", "Stop the turn", { hidden: true, onclick: action(() => say("/stop")) });
  const composer = new Composer(`draft:${participant()}`, "Message the agent", (...said) => say(...said).then(toEnd), stop);
  const roster = h("aside.roster", { "aria-label": "Conversations" }, h("h2", "Conversations"), conversations, add);
  const element = h("section.chat", roster, h("div.talk", scroller, composer.element));
  let history = HISTORY;
  const follow = watcher("conductor/WatchChat", () => ({ participant: participant(), history }), show);

  composer.input.addEventListener("keydown", (event) => {
    const choice = log.querySelector(".prompt .choices button");
    if (event.key === "Tab" && !event.shiftKey && !event.defaultPrevented && choice) {
      event.preventDefault();
      choice.focus();
    }
  });

  function showEarlier() {
    history = 2 * shown.size;
    follow();
  }

  function showEntry(entry) {
    const old = shown.get(entry.id);
    if (entry.state === "withdrawn") return drop(entry.id);
    if (old?.dataset.revision === `${entry.revision}` && entry.kind !== "reply") return;
    const fresh = entry.kind === "reply" ? reply(entry, old) : plain(entry);
    Object.assign(fresh.dataset, { id: entry.id, revision: entry.revision });
    shown.set(entry.id, fresh);
    if (!old) return insertInOrder(log, fresh);
    if (old === fresh) return;
    if (old.contains(document.activeElement)) composer.focus();
    old.replaceWith(fresh);
  }

  function drop(id) {
    shown.get(id)?.remove();
    shown.delete(id);
  }

  /** What the reader is looking at stays where it is. */
  function replaceEntries(entries) {
    const ids = new Set(entries.map((entry) => entry.id));
    for (const id of [...shown.keys()]) if (!ids.has(id)) drop(id);
    const first = log.firstChild;
    const top = first?.getBoundingClientRect().top;
    entries.forEach(showEntry);
    earlier.hidden = entries.length < history;
    if (first?.isConnected) scroller.scrollTop += first.getBoundingClientRect().top - top;
  }

  function show(update, isFirst) {
    if (isFirst) replaceEntries(update.entries);
    else update.entries.forEach(showEntry);
    while (shown.size > history + ENTRIES_PAST_HISTORY) {
      drop(Number(log.firstChild.dataset.id));
      earlier.hidden = false;
    }
    empty.hidden = shown.size > 0;
    showList(conversations, update.sessions, conversation);
    add.hidden = update.sessions.length >= MOST_CONVERSATIONS;
    stop.hidden = !update.sessions.some((each) => each.foreground && each.busy);
    composer.commands = update.commands;
  }

  return {
    element,
    shown() {
      composer.focus();
      toEnd();
    },
    follow,
  };
}

function insertInOrder(log, element) {
  let [low, high] = [0, log.children.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (Number(log.children[middle].dataset.id) < Number(element.dataset.id)) low = middle + 1;
    else high = middle;
  }
  log.insertBefore(element, log.children[low] ?? null);
}

function conversation({ slot, foreground, busy, waiting, mode, directory }) {
  const standing = waiting ? "waiting" : busy ? "working" : "idle";
  const facts = [waiting ? "waiting on you" : standing, mode !== "default" && mode, directory.split("/").at(-1)];
  const onclick = action(() => foreground || press(`sess:sw:${slot}`));
  return h(
    "div.conversation",
    { "aria-current": foreground && "true" },
    h("button", { onclick }, h(`i.dot.${standing}`), h("b", `#${slot}`), h("span.muted", facts.filter(Boolean).join(" · "))),
    slot > 1 && iconButton("close", `End #${slot}`, { onclick: action(() => press(`sess:k:${slot}`)) }),
  );
}

/** Changes `element` in place, since a live reply brings only its last blocks. */
function reply(entry, element = h("article.entry.reply", h("div.calls"), h("div.markdown"), h("p.doing"))) {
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

function plain(entry) {
  const buttons = entry.buttons.flat();
  const element = h(
    `article.entry.${entry.kind}`,
    h("p.text", linkified(entry.text)),
    entry.code && h("pre", entry.code),
    entry.kind === "user" && h("footer.muted", entry.participant, " · ", moment(entry.time)),
  );
  if (!buttons.length) return element;
  const choose = action((event) => press(event.currentTarget.value, entry.id));
  const choice = ({ label, data }) => h(data.endsWith(":yes") ? "button.primary" : "button", { value: data, onclick: choose }, label);
  const rows = entry.kind === "prompt" ? [buttons] : entry.buttons;
  const choices = h("div.choices", rows.map((row) => h("div", row.map(choice))));
  choices.addEventListener("keydown", ({ key, ctrlKey, metaKey, altKey }) => {
    const all = [...choices.querySelectorAll("button")];
    if (ctrlKey || metaKey || altKey) return;
    (all.find(({ value }) => value.endsWith(`:${CHOICE_KEYS[key]}`)) ?? all[Number(key) - 1])?.click();
  });
  element.classList.add("open");
  element.append(choices);
  return element;
}

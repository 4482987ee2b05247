// The fake Telegram: a chat as its user sees it, beside the calls that the bot makes.

import { call, watcher } from "./api.js";
import { bubble, formatted } from "./bubble.js";
import { Composer } from "./composer.js";
import { action, codeBlock, count, dialog, fill, followEnd, h, moment, showList, toast } from "./dom.js";

const MESSAGES = 100;
const MOST_CALLS = 500;
const ANSWER_SECONDS = 10;
const PHOTO_TYPES = ["image/jpeg", "image/png"];

export function fakeView() {
  const who = {}; // the chosen bot and chat; the fake's defaults until then
  const user = userOf(who);
  const [title, subtitle, messages, draft, keyboard] = [h("b"), h("span.muted"), h("div"), h("div"), h("div.keyboard")];
  const history = h("div.messages", messages, draft);
  const wall = h("div.wall", history);
  const toEnd = followEnd(wall, history);
  const composer = new Composer("draft:fake", "Message", (...said) => user.send(...said).then(toEnd));
  const bots = h("select", { "aria-label": "Bot", hidden: true, onchange: () => choose({ bot: Number(bots.value) }) });
  const chats = h("select", { "aria-label": "Chat", hidden: true, onchange: () => choose({ bot: who.bot, chat: Number(chats.value) }) });
  const heading = h("header", h("i.avatar", "🤖"), h("div", title, subtitle), bots, chats);
  const [calls, tally] = [h("div.timeline-calls"), h("span.muted")];
  const callScroller = h("div.scroller", calls);
  const toLastCall = followEnd(callScroller, calls);
  const onlyRefused = h("label", h("input", { type: "checkbox" }), "Refused only");
  const timeline = h("div.timeline", h("header", h("div", h("b", "Timeline"), tally), onlyRefused), callScroller);
  const element = h("section.fake", h("div.phone", heading, wall, keyboard, composer.element), timeline);
  const follow = watcher("fake/WatchState", () => ({ limit: MESSAGES, ...who }), show);
  let [idle, listedAt] = ["", 0];

  function choose({ bot, chat }) {
    // A private chat's id is its user's.
    Object.assign(who, { bot, chat, user: chat > 0 ? chat : undefined });
    follow();
  }

  async function listChoices(state) {
    listedAt = Date.now();
    const [info, known] = await Promise.all([call("fake/Info"), call("fake/Chats", { bot: who.bot })]);
    const bot = info.bots.find(({ id }) => id === state.bot);
    title.textContent = state.chat.title ?? bot?.first_name ?? "No bot has called yet";
    subtitle.textContent = idle = bot ? `@${bot.username}` : `Point one at ${info.url}`;
    offer(bots, info.bots.map(({ id, username }) => [id, `@${username}`]), state.bot);
    offer(chats, known.chats.map(({ id, title }) => [id, `${title} (${id})`]), state.chat.id);
  }

  function show(state, isFirst) {
    if (state.fresh || Date.now() - listedAt > 2000) listChoices(state).catch(() => (listedAt = 0));
    subtitle.textContent = state.action ? `${state.action.replaceAll("_", " ")}…` : idle;
    const texts = new Map(state.messages.map(({ message_id, text }) => [message_id, text?.slice(0, 80)]));
    const showsSender = state.chat.type !== "private";
    const listed = state.messages.map((message) => ({ ...message, showsSender, quoted: texts.get(message.reply_to) }));
    showList(messages, listed, (message) => bubble(message, user));
    const { text, entities } = state.draft ?? {};
    fill(draft, state.draft && h("article.message.from-bot", h("div.bubble", formatted(text || "…", entities, user))));
    const key = (button) => h("button", { onclick: action(() => user.press(button.text)) }, button.text);
    showList(keyboard, (state.keyboard?.rows ?? []).map((row, index) => ({ row, index })), ({ row }) => h("div", row.map(key)));
    composer.commands = state.commands.map(({ command, description }) => ({ name: command, description }));
    tally.textContent = `${count(state.calls, "call")}, ${state.api_errors.toLocaleString()} refused`;
    if (isFirst || state.fresh) fill(calls);
    calls.append(...state.timeline.map(callRow));
    while (calls.children.length > MOST_CALLS) calls.firstChild.remove();
  }

  function shown() {
    composer.focus();
    toEnd();
    toLastCall();
  }

  return { element, follow, shown };
}

function offer(select, choices, chosen) {
  showList(select, choices, ([value, label]) => h("option", { value }, label));
  select.value = chosen;
  select.hidden = !choices.some(([value]) => value !== chosen);
}

function userOf(who) {
  const act = (method, parameters) => call(`fake/${method}`, { ...parameters, ...who });
  return {
    press: (label) => act("Press", { label }),
    vote: (message_id, options) => act("Vote", { message_id, options }),

    async send(text, files = []) {
      if (!files.length) await act("Send", { text: text.trim() });
      for (const [index, { name, mime_type, data }] of files.entries()) {
        const kind = PHOTO_TYPES.includes(mime_type) ? "photo" : "document";
        await act("SendFile", { name, data, kind, caption: index ? "" : text });
      }
    },

    async tap(message_id, button, element) {
      element.ariaBusy = true;
      try {
        const { query_id } = await act("Tap", { message_id, button: button.callback_data ?? button.text });
        const { answer } = await call("fake/Answer", { query_id, timeout: ANSWER_SECONDS });
        if (!answer) toast("The bot has not answered the tap.");
        else if (answer.show_alert) dialog("The bot says", h("p.text", answer.text));
        else if (answer.text) toast(answer.text);
      } finally {
        element.ariaBusy = false;
      }
    },

    async download(file_id) {
      const { data } = await call("fake/Download", { file_id });
      // Never the type that the bot gave: HTML or SVG would be a page of this origin.
      const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
      return URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
    },
  };
}

function callRow({ time, method, params, status, result, error, fault }) {
  const gist = error ?? params.text ?? params.caption ?? params.action ?? "";
  const summary = h(
    "summary",
    moment(time, "seconds"),
    h("b", method),
    status !== 200 && h("span.badge", { "data-state": "failed" }, `${status}`),
    fault && h("span.badge", { "data-state": "waiting", title: fault }, "fault"),
    h("span.gist", `${gist}`.slice(0, 200)),
  );
  const ontoggle = () => fill(body, codeBlock(JSON.stringify({ params, result, error, fault }, null, 2)));
  const body = h("div");
  return h(status === 200 ? "details" : "details.refused", { ontoggle }, summary, body);
}

// The fake Telegram: a chat as one of its users sees it, beside the calls that the bot makes.

import { address, redirect } from "./address.js";
import { watcher } from "./api.js";
import { bubble, formatted } from "./bubble.js";
import { Composer } from "./composer.js";
import { userOf } from "./fake-user.js";
import { fill, followEnd, h, showList } from "./dom.js";
import { action, toast } from "./notices.js";
import { chosen, pickers } from "./pickers.js";
import { timeline } from "./timeline.js";

const MESSAGES = 100;
const PHOTO_TYPES = ["image/jpeg", "image/png"];

export function fakeView() {
  const user = userOf(chosen);
  const [title, subtitle, messages, draft, keyboard] = [h("b"), h("span.muted"), h("div"), h("div"), h("div.keyboard")];
  const history = h("div.messages", messages, draft);
  const wall = h("div.wall", history);
  const toEnd = followEnd(wall, history);
  const send = (message) => user.send(message).then(toEnd);
  const composer = new Composer({ draftKey: "draft:fake", placeholder: "Message", send, photoTypes: PHOTO_TYPES });
  const [choices, calls] = [pickers(), timeline()];
  const heading = h("header", h("i.avatar", "🤖"), h("div", title, subtitle));
  const element = h("section.fake", h("div.phone", heading, choices.element, wall, keyboard, composer.element), calls.element);
  const parameters = () => ({ limit: MESSAGES, errors: Boolean(address().parameters.refused), ...chosen() });
  let known = null;
  composer.takeDropsOn(element);

  function show(state, isFirst) {
    const who = chosen();
    known = state.directory ?? known;
    // The fake's default bot is whichever called last, so it would change under the user's hands.
    if (!who.bot && state.bot) return redirect({ ...who, bot: state.bot });
    if (state.chat.id < 0 && !state.chat.title) {
      toast(`The fake has no chat ${state.chat.id}, so this is the private chat.`);
      return redirect({ chat: who.user });
    }
    const bot = known.bots.find(({ id }) => id === state.bot);
    const idle = state.chat.title ? state.chat.type : bot ? `@${bot.username}` : `Point one at ${known.url}`;
    title.textContent = state.chat.title ?? bot?.first_name ?? (who.bot ? `Bot ${who.bot} has not called yet` : "No bot has called yet");
    subtitle.textContent = state.action ? `${state.action.replaceAll("_", " ")}…` : idle;
    choices.show(known);
    showMessages(state, who);
    const key = (button) => h("button", { onclick: action(() => user.press(button), { repeats: true }) }, button.text);
    showList(keyboard, (state.keyboard?.rows ?? []).map((row, index) => ({ row, index })), ({ row }) => h("div", row.map(key)));
    composer.commands = state.commands.map(({ command, description }) => ({ name: command, description }));
    calls.show(state);
    if (isFirst) toEnd();
  }

  function showMessages(state, who) {
    const texts = new Map(state.messages.map(({ message_id, text, entities }) => [message_id, { text, entities }]));
    const showsSender = state.chat.type !== "private";
    const isOwn = (message) => message.from === "user" && message.sender_id === who.user;
    const listed = state.messages.map((message) => ({ ...message, showsSender, isOwn: isOwn(message), quoted: texts.get(message.reply_to) }));
    showList(messages, listed, (message) => bubble(message, user));
    const { text, entities } = state.draft ?? {};
    fill(draft, state.draft && h("article.message.from-bot", h("div.bubble", formatted(text || "…", entities, user))));
  }

  function shown() {
    composer.focus();
    toEnd();
    calls.toEnd();
  }

  return { element, follow: watcher("fake/WatchState", parameters, show), shown };
}

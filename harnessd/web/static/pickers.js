// Chooses the bot, the chat and the user of the fake's view, and adds users and groups.

import { address, go, integer } from "./address.js";
import { call } from "./api.js";
import { h, iconButton, showList } from "./dom.js";
import { field, formDialog } from "./notices.js";

const DEFAULT_USER = 1000;
const GROUP_TYPES = ["group", "supergroup", "forum", "channel"];

/** From the address. A private chat's id is its user's. */
export function chosen() {
  const { bot, chat, user } = address().parameters;
  const person = integer(chat) > 0 ? integer(chat) : (integer(user) ?? DEFAULT_USER);
  return { bot: integer(bot), chat: integer(chat) ?? person, user: person };
}

const asUser = (user) => go({ user, chat: chosen().chat < 0 ? chosen().chat : user });

export function pickers() {
  const select = (label, choose) => h("select", { "aria-label": label, onchange: ({ target }) => choose(target.value) });
  const bots = select("Bot", (bot) => go({ bot, chat: chosen().user }));
  const chats = select("Chat", (chat) => go({ chat }));
  const users = select("User", asUser);
  const element = h(
    "div.pickers",
    bots,
    h("span", chats, iconButton("add", "Add a group", { onclick: addGroup })),
    h("span", users, iconButton("add", "Add a user", { onclick: addUser })),
  );

  function show(known) {
    const { bot, chat, user } = chosen();
    const groups = known.chats.filter(({ id }) => id < 0).map(({ id, title }) => [id, title]);
    offer(bots, known.bots.map(({ id, username }) => [id, `@${username}`]), bot, bot ? `Bot ${bot}` : "No bot");
    offer(chats, [[user, "Private chat"], ...groups], chat, `Chat ${chat}`);
    offer(users, known.users.map(({ id, first_name }) => [id, `${first_name} (${id})`]), user, `User ${user}`);
  }

  return { element, show };
}

/** `otherwise` labels the current value while it is not among the choices. */
function offer(select, choices, current = "", otherwise) {
  const all = choices.some(([value]) => value === current) ? choices : [[current, otherwise], ...choices];
  showList(select, all, ([value, label]) => h("option", { value }, label));
  if (select.value !== `${current}`) select.value = current;
}

function addUser() {
  const fields = [field("First name", h("input", { name: "first_name", required: true })), field("Username", h("input", { name: "username" }))];
  formDialog("Add a user", fields, "Add", async (form) => {
    const taken = new Set((await call("fake/Users")).users.map(({ id }) => id));
    let user = DEFAULT_USER + 1;
    while (taken.has(user)) user++;
    await call("fake/SetUser", { user, first_name: form.get("first_name"), username: form.get("username") || undefined });
    asUser(user);
  });
}

function addGroup() {
  const type = h("select", { name: "type" }, GROUP_TYPES.map((each) => h("option", each)));
  formDialog("Add a group", [field("Title", h("input", { name: "title", required: true })), field("Type", type)], "Add", async (form) => {
    const { bot, user } = chosen();
    go({ chat: (await call("fake/CreateChat", { ...Object.fromEntries(form), bot, user })).chat_id });
  });
}

// A client for the fake's control calls over HTTP. index.d.ts describes each method.
"use strict";

const { randomInt } = require("node:crypto");
const ACTIONS = require("./actions.js");

const DEFAULT_USER = 1000;
const MISSES_SHOWN = 5;

class ControlError extends Error {
  name = "ControlError";
}

class ExpectationFailed extends Error {
  name = "ExpectationFailed";
}

const holds = (text, wanted = "") => (typeof wanted === "string" ? text.includes(wanted) : text.search(wanted) >= 0);
const describe = (wanted = "") => (typeof wanted === "string" ? `containing "${wanted}"` : `matching ${wanted}`);
const isRefused = (call) => call.status !== 200 && [undefined, "delay"].includes(call.fault);
const listed = (title, lines) => (lines.length ? [`${title}:`, ...lines.slice(-MISSES_SHOWN)].join("\n  ") : "");

function isCalled(button, name) {
  return [button.callback_data, button.text, button.text.replace(/^[^\p{L}\p{N}_]+/u, "")].includes(name);
}

function messageOf(view) {
  const { message_id: id, text, buttons, entities = [], thread_id: thread, silent = false } = view;
  return { id, fromBot: view.from === "bot", text, buttons, entities, thread, silent };
}

function encode(parameters) {
  const entries = Object.entries(parameters).map(([name, value]) => {
    if (value instanceof Uint8Array) return [name, Buffer.from(value).toString("base64")];
    return [name, ["message_id", "reply_to"].includes(name) ? (value?.id ?? value) : value];
  });
  return JSON.stringify(Object.fromEntries(entries));
}

/** What all the users of one test share. */
class Connection {
  timeout = 10;
  exchanges = new Map();

  constructor(url, token, bot) {
    Object.assign(this, { url, token, bot });
  }

  async post(method, parameters, signal) {
    const headers = { Authorization: `Bearer ${this.token}`, "Content-Type": "application/json" };
    const response = await fetch(`${this.url}/${method}`, { method: "POST", headers, body: encode(parameters), signal });
    if (!response.ok) throw new ControlError(`${method}: ${(await response.json()).message}`);
    return response;
  }

  async call(method, parameters = {}) {
    return (await this.post(method, parameters)).json();
  }

  async lastSeq() {
    return (await this.call("Calls", { limit: 0 })).seq;
  }

  /** A stream's replies, until the time is up. The first comes whatever the timeout. */
  async *watch(method, parameters, seconds = this.timeout) {
    const stop = new AbortController();
    const response = await this.post(method, { bot: this.bot, ...parameters }, stop.signal);
    let timer;
    let rest = "";
    try {
      for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
        const lines = (rest + chunk).split("\n");
        rest = lines.pop();
        for (const reply of lines.map((line) => JSON.parse(line))) {
          if (reply.error) throw new ControlError(`${method}: ${reply.message}`);
          yield reply;
          timer ??= setTimeout(() => stop.abort(), seconds * 1000);
        }
      }
      throw new ControlError("the fake has stopped");
    } catch (error) {
      if (!stop.signal.aborted) throw error;
    } finally {
      clearTimeout(timer);
      stop.abort();
    }
  }

  async *follow(parameters, seconds) {
    for await (const page of this.watch("Follow", parameters, seconds)) yield* page.calls;
  }

  async calls(since, filters = {}) {
    const page = await this.call("Calls", { since, bot: this.bot, ...filters });
    return page.more ? [...page.calls, ...(await this.calls(page.calls.at(-1).seq, filters))] : page.calls;
  }

  async gaveUp(what, seconds = this.timeout, instead = "") {
    const refused = (await this.calls(this.start, { errors: true })).filter(isRefused);
    const { listening } = await this.call("WaitForBot", { timeout: 0, bot: this.bot });
    const lines = [
      `waited ${seconds} s for ${what}`,
      instead,
      listed("Telegram refused", refused.map((call) => `${call.method} -> ${call.status} ${call.error}`)),
      listening ? "" : "The bot has neither polled nor set a webhook. Does it use this `url` and `token`?",
    ];
    return new ExpectationFailed(lines.filter(Boolean).join("\n"));
  }
}

class User {
  constructor(connection, userId, chatId) {
    Object.assign(this, { userId, chatId });
    Object.defineProperty(this, "connection", { value: connection });
    // How far the test has read in this chat, as sequence numbers on the fake's timeline.
    if (!connection.exchanges.has(chatId)) {
      connection.exchanges.set(chatId, { start: connection.start, answered: false, matched: new Set() });
    }
  }

  get _exchange() {
    return this.connection.exchanges.get(this.chatId);
  }

  get _who() {
    return { chat: this.chatId, user: this.userId, bot: this.connection.bot };
  }

  async _act(method, parameters) {
    // Actions with no wait between them form one turn, so `expect` still finds the reply to the first.
    if (this._exchange.answered) {
      Object.assign(this._exchange, { start: await this.connection.lastSeq(), answered: false });
    }
    const sent = await this.connection.call(method, { ...parameters, ...this._who });
    this._lastQuery = sent.query_id ?? this._lastQuery;
    return sent;
  }

  async _answer(what, timeout = this.connection.timeout) {
    if (!this._lastQuery) throw new ControlError("the user has done nothing that the bot would answer");
    const { answer } = await this.connection.call("Answer", { query_id: this._lastQuery, timeout });
    if (!answer) throw await this.connection.gaveUp(what, timeout);
    return answer;
  }

  async *_written(timeout) {
    const wanted = { since: this._exchange.start, chat: this.chatId };
    for await (const call of this.connection.follow(wanted, timeout)) {
      // The edit of an inline or an ephemeral message gives only true.
      const isBare = call.result === true && call.method.startsWith("edit");
      for (const sent of call.fault === "result" ? [] : [isBare ? { message_id: call.message_id } : call.result].flat()) {
        const id = sent?.ephemeral_message_id ?? sent?.message_id;
        const key = `${call.seq} ${id}`;
        const message = id && !this._exchange.matched.has(key) && (await this._read(id, sent, call.params));
        if (message) yield [key, message];
      }
    }
  }

  /** False for a message that only another user sees. */
  async _read(message_id, sent, params) {
    const { text = sent.caption, entities = sent.caption_entities, message_thread_id: thread_id } = sent;
    const buttons = sent.reply_markup?.inline_keyboard.flat() ?? [];
    const only_for = (sent.receiver_user ?? sent.direct_messages_topic?.user)?.id;
    const silent = /^(true|yes|1)$/i.test(params.disable_notification);
    // A copy's result is only an id, and a rich message has no plain text. Either may be deleted by now.
    const asked = text === undefined && this.connection.call("Message", { message_id, ...this._who });
    const shown = asked && (await asked.catch(() => null));
    const view = shown ? shown.message : { message_id, from: "bot", text: text ?? "", entities, buttons, thread_id, only_for, silent };
    return (view.only_for ?? this.userId) === this.userId && { ...messageOf(view), raw: shown ? shown.raw : sent };
  }

  async _withButton(name, timeout) {
    const find = (state) => state.messages.findLast((view) => view.buttons.some((button) => isCalled(button, name)));
    return (await this.waitUntil(find, `a message with [${name}]`, { timeout })).message_id;
  }

  async state() {
    return this.connection.call("State", this._who);
  }

  async profile() {
    return (await this.connection.call("Profile", { user: this.userId })).profile;
  }

  async messages() {
    return (await this.state()).messages.map(messageOf);
  }

  async expect(text, { buttons = [], timeout } = {}) {
    const misses = [];
    for await (const [key, message] of this._written(timeout)) {
      if (holds(message.text, text) && buttons.every((name) => message.buttons.some((each) => isCalled(each, name)))) {
        this._exchange.matched.add(key);
        this._exchange.answered = true;
        return message;
      }
      misses.push([JSON.stringify(message.text), ...message.buttons.map((button) => `[${button.text}]`)].join(" "));
    }
    const what = [`a message ${describe(text)}`, ...buttons.map((name) => `[${name}]`)].join(" ");
    throw await this.connection.gaveUp(what, timeout, listed("The bot wrote instead", misses));
  }

  async expectAnswer(text, { timeout } = {}) {
    const answer = await this._answer("an answer to the tap", timeout);
    if (holds(answer.text ?? "", text)) return answer;
    throw new ExpectationFailed(`expected an answer ${describe(text)}, but it was "${answer.text}"`);
  }

  async waitUntil(condition, what, { timeout } = {}) {
    for await (const state of this.connection.watch("WatchState", this._who, timeout)) {
      const value = condition(state);
      if (value === undefined || value === null || value === false) continue;
      this._exchange.answered = true;
      return value;
    }
    throw await this.connection.gaveUp(what, timeout);
  }

  async tap(button, { on, timeout } = {}) {
    return this._act("Tap", { message_id: on ?? (await this._withButton(button, timeout)), button });
  }

  async press(label, value, { timeout } = {}) {
    const isOffered = (state) => state.keyboard?.rows.flat().some((button) => isCalled(button, label));
    await this.waitUntil(isOffered, `a reply keyboard with [${label}]`, { timeout });
    return (await this._act("Press", { label, value })).message_id;
  }

  async openApp(button, { on, link, timeout } = {}) {
    const has = (buttons) => buttons.some((each) => isCalled(each, button));
    // The newest message with the button, or 0 for the reply keyboard.
    const place = (state) =>
      state.messages.findLast((view) => has(view.buttons))?.message_id ?? (has(state.keyboard?.rows.flat() ?? []) && 0);
    const message_id = on ?? (button && (await this.waitUntil(place, `a button [${button}]`, { timeout })));
    return (await this._act("OpenApp", { button, message_id, link })).app;
  }

  async inlineQuery(query, { offset, timeout } = {}) {
    await this._act("InlineQuery", { query, offset });
    return (await this._answer("an answer to the inline query", timeout)).results;
  }

  async choose(resultId) {
    return this.chooseResult(this._lastQuery, resultId);
  }

  async pay(invoice, { timeout, ...options } = {}) {
    await this._act("Pay", { [typeof invoice === "string" ? "link" : "message_id"]: invoice, ...options });
    const outcome = await this._answer("an answer to the checkout", timeout);
    return outcome.ok ? null : outcome.error_message;
  }
}

for (const [name, { method, positional, who, gives }] of Object.entries(ACTIONS)) {
  User.prototype[name] = async function (...values) {
    const parameters = { ...values[positional.length] };
    positional.forEach((key, index) => (parameters[key] = values[index]));
    // A call that sets the scene names no chat: a fault then hits all of this bot's chats.
    const named = Object.fromEntries(who.filter((key) => key !== "chat").map((key) => [key, this._who[key]]));
    const isUsers = who.length === 3;
    const reply = await (isUsers ? this._act(method, parameters) : this.connection.call(method, { ...parameters, ...named }));
    return gives ? reply[gives] : reply;
  };
}

class FakeTelegram extends User {
  #expectedCalls = new Set();

  static async connect(options = {}) {
    const { controlUrl = process.env.HARNESSD_CONTROL_URL, controlToken = process.env.HARNESSD_CONTROL_TOKEN } = options;
    if (!controlUrl || !controlToken) {
      throw new ControlError("HARNESSD_CONTROL_URL or its token is not set. Run: harnessd with-fake -- npm test");
    }
    const token = options.token ?? `${randomInt(2e9, 9e9)}:${"fake".repeat(8)}bot`;
    const connection = new Connection(controlUrl.replace(/\/$/, ""), controlToken, Number.parseInt(token));
    connection.timeout = options.timeout ?? connection.timeout;
    connection.start = await connection.lastSeq();
    const url = options.url ?? process.env.TELEGRAM_API_URL ?? (await connection.call("Info")).url;
    return Object.assign(new FakeTelegram(connection, DEFAULT_USER, DEFAULT_USER), { url, token });
  }

  async control(method, parameters) {
    return this.connection.call(method, parameters);
  }

  user(userId, chatId = userId) {
    return new User(this.connection, userId, chatId);
  }

  async group(title = "Group", type = "supergroup", options = {}) {
    return this.user(DEFAULT_USER, (await this.createChat(type, title, options)).chat_id);
  }

  async waitForBot({ timeout = this.connection.timeout } = {}) {
    const { listening } = await this.control("WaitForBot", { timeout, bot: this.connection.bot });
    if (!listening) throw await this.connection.gaveUp(`a bot to listen to ${this.url}`, timeout);
  }

  async calls(method) {
    return (await this.connection.calls(this.connection.start)).filter((call) => !method || call.method === method);
  }

  async errors() {
    return (await this.connection.calls(this.connection.start, { errors: true })).filter(isRefused);
  }

  async expectCall(method, { status, timeout } = {}) {
    for await (const call of this.connection.follow({ since: this.connection.start }, timeout)) {
      if (call.method !== method || this.#expectedCalls.has(call.seq) || (status && call.status !== status)) continue;
      this.#expectedCalls.add(call.seq);
      return call;
    }
    throw await this.connection.gaveUp(`a call of ${method}${status ? ` answered with ${status}` : ""}`, timeout);
  }
}

module.exports = { ControlError, ExpectationFailed, FakeTelegram, User };

import type { Actions } from "./actions";

export type Json = { [name: string]: any };
/** A string is looked for anywhere in the text. */
export type Text = string | RegExp;
export type MessageRef = Message | number;

export interface Waiting {
  /** In seconds. The default is that of `connect`. */
  timeout?: number;
}

export interface Button extends Json {
  text: string;
  callback_data?: string | null;
  url?: string;
}

export interface Message {
  id: number;
  fromBot: boolean;
  /** The text or the caption, with markup already parsed. */
  text: string;
  buttons: Button[];
  entities: Json[];
  thread?: number;
  /** It came without a sound. */
  silent: boolean;
  /** The Bot API's Message. Only `expect` gives it. */
  raw?: Json;
}

export interface MiniApp {
  /** With the launch parameters; null for a link, whose address only BotFather knows. */
  url: string | null;
  init_data: string;
  query_id: string | null;
}

/** A Bot API call on the fake's timeline. */
export interface Call {
  seq: number;
  method: string;
  params: Json;
  status: number;
  result?: any;
  error?: string;
  fault?: string;
}

/** The fake refused a control call, usually because no real user could have done that. */
export class ControlError extends Error {}
/** The bot did not do what the test waited for. */
export class ExpectationFailed extends Error {}

export interface User extends Actions {}
/** One person in one chat. */
export class User {
  protected constructor();
  readonly userId: number;
  readonly chatId: number;
  /** All that the user sees: also the reply keyboard, the chat action, the draft and the commands. */
  state(): Promise<Json>;
  /** What the user's profile shows: bio, gifts, music and stories. */
  profile(): Promise<Json>;
  /** The chat as it stands, oldest first; of a long one, the newest 1,000. */
  messages(): Promise<Message[]>;
  /** Waits for the bot to send such a message, or to edit one into it. Each satisfies one `expect`. */
  expect(text?: Text, options?: Waiting & { buttons?: string[] }): Promise<Message>;
  /** Waits for the bot to answer the last tap. */
  expectAnswer(text?: Text, options?: Waiting): Promise<{ text: string; show_alert: boolean; url: string }>;
  /** The first value other than undefined, null or false that `condition` gives for the chat's state. */
  waitUntil<T>(condition: (state: Json) => T | undefined | null | false, what: string, options?: Waiting): Promise<T>;
  /** Taps an inline button, by label or callback data; by default on the newest message to have it. */
  tap(button: string, options?: Waiting & { on?: MessageRef }): Promise<Json>;
  /** Presses a button of the reply keyboard, once there is one. `value` is what the button asks for. */
  press(label: string, value?: string, options?: Waiting): Promise<number>;
  /** Opens the Mini App of a button, once there is one, or of a link; else that of the menu button. */
  openApp(button?: string, options?: Waiting & { on?: MessageRef; link?: string }): Promise<MiniApp>;
  /** Types an inline query, and waits for the bot's results. */
  inlineQuery(query: string, options?: Waiting & { offset?: string }): Promise<Json[]>;
  /** Sends one of the last inline query's results to the chat. */
  choose(resultId: string): Promise<number>;
  /** Checks out an invoice or its link. Gives null once paid, or the bot's reason for declining. */
  pay(invoice: MessageRef | string, options?: Waiting & { shipping_option?: string; tip?: number }): Promise<string | null>;
}

export interface ConnectOptions extends Waiting {
  /** The bot's token. By default a new bot's, so that tests that share a fake do not meet. */
  token?: string;
  /** Default: TELEGRAM_API_URL, else what the fake says. */
  url?: string;
  /** Default: HARNESSD_CONTROL_URL. */
  controlUrl?: string;
  /** Default: HARNESSD_CONTROL_TOKEN. */
  controlToken?: string;
}

/** The fake as one bot meets it, and user 1000 in a private chat with that bot. It sees calls from now on. */
export class FakeTelegram extends User {
  static connect(options?: ConnectOptions): Promise<FakeTelegram>;
  /** What stands in for https://api.telegram.org. */
  readonly url: string;
  readonly token: string;
  /** Any control call. */
  control(method: string, parameters?: Json): Promise<Json>;
  /** Another person, in their private chat or in a group. */
  user(userId: number, chatId?: number): User;
  /** User 1000 in a new chat of theirs, with the bot. */
  group(...args: Partial<[title: string, type: Parameters<Actions["createChat"]>[0], options: Parameters<Actions["createChat"]>[2]]>): Promise<User>;
  /** Waits until the bot polls or has a webhook. Many drop the updates that came before. */
  waitForBot(options?: Waiting): Promise<void>;
  /** What the bot has sent, oldest first and without its polls. */
  calls(method?: string): Promise<Call[]>;
  /** The calls that Telegram refused, leaving out those that a fault made fail. */
  errors(): Promise<Call[]>;
  /** Waits for a call of this method. Each satisfies one `expectCall`. */
  expectCall(method: string, options?: Waiting & { status?: number }): Promise<Call>;
}

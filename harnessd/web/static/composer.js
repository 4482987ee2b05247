// The box in which to write, with files and a menu of slash commands.

import { action, fill, h, iconButton, toast } from "./dom.js";

const MAX_FILES_BYTES = 20 * 1024 * 1024;
const hasKeyboard = matchMedia("(hover: hover)").matches;

export class Composer {
  commands = []; // {name, description}
  #files = [];
  #offered = [];
  #chosen = 0;

  /** `send(text, files)` may throw, and what was written then stays. */
  constructor(draftKey, placeholder, send, ...buttons) {
    this.draftKey = draftKey;
    this.send = action(() => this.#submit(send));
    this.input = h("textarea", {
      rows: 1,
      placeholder,
      "aria-label": "Message",
      oninput: () => this.#changed(),
      onkeydown: (event) => this.#onKey(event),
      onpaste: (event) => this.#attach(event.clipboardData.files, event),
    });
    this.input.value = sessionStorage[draftKey] ?? "";
    this.menu = h("div.menu", { role: "listbox", "aria-label": "Commands", hidden: true });
    this.chips = h("div.files");
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    picker.addEventListener("change", () => {
      this.#attach(picker.files);
      picker.value = "";
    });
    const attach = iconButton("clip", "Attach files", { onclick: () => picker.click() });
    const box = h("div.box", picker, attach, this.input, buttons, iconButton("send", "Send", { onclick: this.send }));
    const dropping = {
      ondragover: (event) => event.preventDefault(),
      ondrop: (event) => this.#attach(event.dataTransfer.files, event),
    };
    this.element = h("div.composer", dropping, this.menu, this.chips, box);
  }

  /** On a phone, focus would cover half the page with a keyboard. */
  focus() {
    if (hasKeyboard) this.input.focus();
    this.#changed();
  }

  async #submit(send) {
    const [text, files] = [this.input.value, this.#files];
    if (!text.trim() && !files.length) return;
    await send(text, await Promise.all(files.map(encoded)));
    // What was typed meanwhile stays.
    if (this.input.value.startsWith(text)) this.input.value = this.input.value.slice(text.length);
    this.#files = this.#files.filter((file) => !files.includes(file));
    this.#changed();
  }

  #attach(files, event) {
    if (!files.length) return;
    event?.preventDefault();
    const all = [...this.#files, ...files];
    if (all.reduce((sum, file) => sum + file.size, 0) > MAX_FILES_BYTES) return toast("Files may be 20 MiB in all.");
    this.#files = all;
    this.#changed();
  }

  #changed(chosen = 0) {
    const text = this.input.value;
    sessionStorage[this.draftKey] = text.slice(0, 200_000);
    this.input.style.height = "auto";
    if (text) this.input.style.height = `${this.input.scrollHeight}px`;
    this.#offered = /^\/\w*$/.test(text) ? this.commands.filter(({ name }) => `/${name}`.startsWith(text)) : [];
    this.#chosen = chosen;
    this.menu.hidden = !this.#offered.length;
    const option = ({ name, description }, index) =>
      h(
        "button",
        { role: "option", "aria-selected": `${index === chosen}`, tabindex: -1, onclick: () => this.#complete(name) },
        h("b", `/${name}`),
        h("span.muted", description),
      );
    fill(this.menu, this.#offered.map(option)).children[chosen]?.scrollIntoView({ block: "nearest" });
    const remove = (file) => {
      this.#files = this.#files.filter((other) => other !== file);
      this.#changed();
    };
    fill(this.chips, this.#files.map((file) => h("button", { onclick: () => remove(file) }, `${file.name} ✕`)));
  }

  #complete(name) {
    this.input.value = `/${name} `;
    this.input.focus();
    this.#changed();
  }

  #onKey(event) {
    if (event.isComposing || event.shiftKey) return;
    const command = this.#offered[this.#chosen];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const isTyped = command && this.input.value === `/${command.name}`;
    if (command && step) this.#changed((this.#chosen + step + this.#offered.length) % this.#offered.length);
    else if (command && (event.key === "Tab" || (event.key === "Enter" && !isTyped))) this.#complete(command.name);
    else if (event.key === "Enter" && hasKeyboard) this.send();
    else return;
    event.preventDefault();
  }
}

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, mime_type: file.type, data: reader.result.split(",").at(-1) });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}

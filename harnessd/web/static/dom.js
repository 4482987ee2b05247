// Builds elements. Strings only ever become text nodes; the page's policy forbids parsing HTML.

const SAFE_LINK = /^(https?:\/\/|mailto:)/i;
const BARE_LINK = /(https?:\/\/[^\s<>"]*[^\s<>".,;:!?')\]])/;
const SVG_TAGS = new Set(["svg", "path", "rect", "line", "text", "g"]);
const NEAR_END_PIXELS = 60;
const TOAST_MILLISECONDS = 6000;
const ICONS = {
  send: "M12 19V5M5 12l7-7 7 7",
  stop: "M7 7h10v10H7z",
  clip: "M20 11.5l-8.3 8.3a5 5 0 0 1-7-7L13.5 4a3.3 3.3 0 0 1 4.7 4.7l-8.8 8.8a1.7 1.7 0 0 1-2.4-2.4l8-8",
  close: "M6 6l12 12M18 6L6 18",
};

/** h("button.primary", {onclick}, "Save"). The attributes may be left out; false and null children are dropped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

export function iconButton(name, label, attributes = {}) {
  const icon = h("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));
  return h(`button.icon.${name}`, { type: "button", title: label, "aria-label": label, ...attributes }, icon);
}

/** A link, unless its scheme could run something. */
export function link(href, ...children) {
  if (!SAFE_LINK.test(href)) return h("span.dead-link", { title: href }, children);
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
}

export function linkified(text) {
  return text.split(BARE_LINK).map((piece, index) => (index % 2 ? link(piece, piece) : piece));
}

/** Markdown, as the server has parsed it. */
export function markdown(node, inLink = false) {
  if (typeof node === "string") return inLink ? node : linkified(node);
  const [tag, attributes, ...children] = node;
  if (tag === "pre") return codeBlock(children[0]);
  if (tag === "code") return h("code", children);
  const inner = children.map((child) => markdown(child, inLink || tag === "a"));
  if (tag === "a") return link(attributes.href, inner);
  const element = h(tag, { start: attributes.start }, inner);
  element.style.textAlign = attributes.style?.split(":")[1] ?? "";
  return tag === "table" ? h("div.scrolls", element) : element;
}

export function codeBlock(text) {
  const copy = async ({ target }) => {
    await navigator.clipboard.writeText(text);
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  };
  return h("div.code", h("pre", text), navigator.clipboard && h("button.copy", { onclick: copy }, "Copy"));
}

export function toast(text) {
  const note = h("p.toast", { onclick: () => note.remove() }, text);
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), TOAST_MILLISECONDS);
}

/** An event handler that shows a refusal, and that a double click does not run twice. */
export function action(work) {
  let busy = false;
  return async (event) => {
    event?.preventDefault();
    if (busy) return;
    busy = true;
    try {
      await work(event);
    } catch (error) {
      toast(error.message);
    } finally {
      busy = false;
    }
  };
}

export function dialog(title, ...children) {
  const close = iconButton("close", "Close", { onclick: () => box.close() });
  const box = h("dialog", { onclose: () => box.remove() }, h("header", h("h2", title), close), children);
  box.addEventListener("mousedown", ({ target }) => target === box && box.close());
  document.body.append(box);
  box.showModal();
  return box;
}

/** Keeps `scroller` at its end as it or `content` changes size, unless the reader has scrolled up. */
export function followEnd(scroller, content) {
  let [following, lastTop] = [true, 0];
  const follow = () => following && (lastTop = scroller.scrollTop = scroller.scrollHeight - scroller.clientHeight);
  scroller.addEventListener("scroll", () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PIXELS;
    following = atEnd || (following && scroller.scrollTop >= lastTop);
    lastTop = scroller.scrollTop;
  });
  const observer = new ResizeObserver(follow);
  for (const element of [scroller, content]) observer.observe(element);
  return () => {
    following = true;
    follow();
  };
}

/** Shows `items` in `parent`. One that has not changed keeps its element, and so its focus and selection. */
export function showList(parent, items, render) {
  const before = new Map([...parent.children].map((element) => [element.shows, element]));
  const elements = items.map((item) => {
    const shows = JSON.stringify(item);
    return before.get(shows) ?? Object.assign(render(item), { shows });
  });
  const wanted = new Set(elements);
  for (const element of [...parent.children]) if (!wanted.has(element)) element.remove();
  let next = parent.firstElementChild;
  for (const element of elements) {
    if (element === next) next = next.nextElementSibling;
    else parent.insertBefore(element, next);
  }
}

const formats = {
  time: new Intl.DateTimeFormat(undefined, { timeStyle: "short" }),
  seconds: new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" }),
  day: new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" }),
};

export function moment(seconds, format) {
  const date = new Date(seconds * 1000);
  format ??= date.toDateString() === new Date().toDateString() ? "time" : "day";
  return h("time", { datetime: date.toISOString() }, formats[format].format(date));
}

export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

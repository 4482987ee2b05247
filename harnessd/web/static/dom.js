// Builds elements. Strings only ever become text nodes; the page's policy forbids parsing HTML.

const SVG_TAGS = new Set(["svg", "path", "rect", "line", "text", "g"]);
const NEAR_END_PIXELS = 60;
const ICONS = {
  send: "M12 19V5M5 12l7-7 7 7",
  stop: "M7 7h10v10H7z",
  clip: "M20 11.5l-8.3 8.3a5 5 0 0 1-7-7L13.5 4a3.3 3.3 0 0 1 4.7 4.7l-8.8 8.8a1.7 1.7 0 0 1-2.4-2.4l8-8",
  microphone: "M9 6a3 3 0 0 1 6 0v6a3 3 0 0 1-6 0zM5.5 11.5a6.5 6.5 0 0 0 13 0M12 18v3",
  add: "M12 5v14M5 12h14",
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

/** Tells guard.js that it was not the reader who scrolled. */
export function noteJump(scroller) {
  scroller.jumps = (scroller.jumps ?? 0) + 1;
}

/** Keeps `scroller` at its end as it or `content` changes size, unless the reader has scrolled up. */
export function followEnd(scroller, content) {
  let [following, lastTop] = [true, 0];
  function follow() {
    if (!following) return;
    lastTop = scroller.scrollTop = scroller.scrollHeight - scroller.clientHeight;
    noteJump(scroller);
  }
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

function written(date, format) {
  return formats[format ?? (date.toDateString() === new Date().toDateString() ? "time" : "day")].format(date);
}

export function moment(seconds, format) {
  const date = new Date(seconds * 1000);
  return h(format ? "time" : "time.relative", { datetime: date.toISOString() }, written(date, format));
}

/** A time of today shows no date, so it must gain one after midnight. */
export function renewMoments() {
  for (const element of document.querySelectorAll("time.relative")) {
    const text = written(new Date(element.dateTime));
    if (element.textContent !== text) element.textContent = text;
  }
}

export const badge = (state) => h("span.badge", { "data-state": state }, state.replaceAll("_", " "));
/** Its truthy arguments, with dots between them. */
export const facts = (...all) => all.filter(Boolean).map((fact, index) => [index > 0 && " · ", fact]);
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

// Links, Markdown and code.

import { h } from "./dom.js";

const SAFE_LINK = /^(https?:\/\/|mailto:)/i;
// A bracket belongs to a link only as one of a pair, and punctuation does not end one.
const BARE_LINK = /(https?:\/\/(?:[^\s<>"()[\]]|\([^\s<>"()]*\)|\[[^\s<>"[\]]*\])+(?<![.,;:!?']))/;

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

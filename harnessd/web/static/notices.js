// Toasts, dialogs, and actions that report their failure.

import { h, iconButton } from "./dom.js";

const TOAST_MILLISECONDS = 6000;

export function toast(text) {
  const toasts = document.getElementById("toasts");
  const note = h("p.toast", { onclick: () => note.remove() }, text);
  toasts.append(note);
  // The popover that was opened last lies on top, also of a dialog.
  toasts.togglePopover(false);
  toasts.showPopover();
  setTimeout(() => note.remove(), TOAST_MILLISECONDS);
}

/** An event handler that shows a refusal. Unless it `repeats`, the second click of a double click does not run it. */
export function action(work, { repeats = false } = {}) {
  let busy = false;
  return async (event) => {
    event?.preventDefault();
    if (busy || (event?.detail > 1 && !repeats)) return;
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
  box.addEventListener("mousedown", ({ target, detail }) => target === box && detail < 2 && box.close());
  document.body.append(box);
  box.showModal();
  return box;
}

/** `submit` gets the FormData. If it throws, the dialog stays open. */
export function formDialog(title, fields, label, submit) {
  const onsubmit = action(async ({ target }) => {
    await submit(new FormData(target));
    box.close();
  });
  const box = dialog(title, h("form.fields", { onsubmit }, fields, h("button.primary", label)));
  box.querySelector("input, select")?.focus();
}

export const field = (label, control) => h("label", h("span.muted", label), control);

// Who is at this page. There is no default: the address names someone, or the visitor does.

import { dialog, h } from "./dom.js";

const VALID = "[ -~]*[!-~][ -~]*";

/** The id in the address, else the one last used in this browser; null if there is no usable one. */
export function participant() {
  const id = new URL(location).searchParams.get("participant") ?? localStorage.participant ?? "";
  return new RegExp(`^${VALID}$`).test(id) && id.length <= 128 ? id.trim() : null;
}

/** For an action. Only acting makes an id stick, so a link from elsewhere cannot rename the visitor. */
export function acting() {
  const id = participant();
  if (id) return { participant: (localStorage.participant = id) };
  askWho();
  throw new Error("Name yourself first.");
}

export function nameForm() {
  const input = h("input", {
    name: "participant",
    value: participant(),
    required: true,
    autofocus: true,
    pattern: VALID,
    maxlength: 128,
    autocapitalize: "none",
    title: "Printable ASCII",
    "aria-label": "Participant",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    localStorage.participant = input.value.trim();
    location.search = new URLSearchParams({ participant: input.value.trim() });
  };
  const why = "Your messages and approvals are recorded under this name. Use your login name to share a chat with the TUI.";
  return h("form.name", { onsubmit }, h("p.muted", why), input, h("button.primary", "Continue"));
}

export const askWho = () => dialog("Who are you?", nameForm());

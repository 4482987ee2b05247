// Who is at this page. There is no default: the address names someone, or the visitor does.

import { h } from "./dom.js";
import { dialog } from "./notices.js";

const page = new URL(location);
const offered = (page.searchParams.get("participant") ?? localStorage.participant ?? "").trim();

function problemWith(id) {
  const foreign = /[^ -~]/u.exec(id);
  if (foreign) return `A name may have only printable ASCII characters, and “${foreign[0]}” is not one.`;
  return id.length > 128 ? "A name may have at most 128 characters." : "";
}

/** Null if there is no usable id. It is read once and kept in the address, so no other tab can change it. */
export const participant = offered && !problemWith(offered) ? offered : null;
if (participant) {
  page.searchParams.set("participant", participant);
  history.replaceState(null, "", page);
}

/** For an action. Only acting makes an id stick, so a link from elsewhere cannot rename the visitor. */
export function acting() {
  if (participant) return { participant: (localStorage.participant = participant) };
  askWho();
  throw new Error("Name yourself first.");
}

export function nameForm() {
  const reason = h("p.invalid", { role: "alert" }, problemWith(offered));
  const oninput = () => (reason.textContent = problemWith(input.value.trim()));
  const input = h("input", { value: offered, autofocus: true, autocapitalize: "none", "aria-label": "Participant", oninput });
  const onsubmit = (event) => {
    event.preventDefault();
    const id = input.value.trim();
    reason.textContent = id ? problemWith(id) : "Write a name.";
    if (reason.textContent) return;
    localStorage.participant = id;
    if (id === participant) location.reload();
    else location.search = new URLSearchParams({ participant: id });
  };
  const why = "Your messages and approvals are recorded under this name. Use your login name to share a chat with the TUI.";
  return h("form.fields", { onsubmit }, h("p.muted", why), input, reason, h("button.primary", "Continue"));
}

export const askWho = () => dialog("Who are you?", nameForm());

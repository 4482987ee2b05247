// A turn, an event or a refused delivery, as a row of a list.

import { compact } from "./chart.js";
import { badge, count, facts, h, moment } from "./dom.js";
import { link } from "./text.js";

const CITED = /\b((?:event|turn) \d+)\b/;

export function dollars(cost) {
  if (cost == null) return "cost unknown";
  return cost > 0 && cost < 0.0001 ? "under $0.0001" : `$${cost.toFixed(cost > 0 && cost < 1 ? 4 : 2)}`;
}

/** "event 17" and "turn 3" become links. */
export function cited(text) {
  return text.split(CITED).map((piece, index) => {
    if (index % 2 === 0) return piece;
    const [kind, id] = piece.split(" ");
    return h("a", { href: kind === "turn" ? `#turn/${id}` : `#activity?event=${id}` }, piece);
  });
}

/** The repository and number: a search for it, and a link to it. */
export function subject({ subject, repo, url }) {
  if (!subject) return null;
  const [source] = subject.split(":");
  const number = /#\d+$/.exec(subject)?.[0] ?? "";
  const name = repo ? `${repo}${number}` : `${source} ${number}`.trim();
  const search = h("a", { href: `#activity?${new URLSearchParams({ subject: name })}`, title: `All about ${subject}` }, name);
  return h("span.subject", search, url && link(url, h("span", { role: "img", "aria-label": `Open ${name}` }, "↗")));
}

function row(title, state, time, about, note, attributes = {}) {
  return h("div.row", attributes, title, badge(state), h("p.muted", about), moment(time), note && h("p.muted.note", note));
}

export function turnRow(turn) {
  const title = h("a.title", { href: `#turn/${turn.id}`, title: turn.title }, turn.title || `Turn ${turn.id}`);
  const spent = turn.tokens > 0 && facts(`${compact(turn.tokens)} tokens`, dollars(turn.cost));
  const about = facts(`turn ${turn.id}`, subject(turn), turn.participant, spent, turn.denials && count(turn.denials, "denial"));
  return row(title, turn.state, turn.time, about, turn.detail && cited(turn.detail));
}

export function eventRow(event) {
  const title = h(event.turn ? "a.title" : "span.title", { href: event.turn && `#turn/${event.turn}` }, event.title || event.kind);
  const about = facts(`event ${event.id}`, subject(event), event.kind, event.actor, event.turn && cited(`turn ${event.turn}`));
  return row(title, event.action, event.time, about, event.reason && cited(event.reason), { "aria-current": event.isCited && "true" });
}

export function refusalRow({ source, status, cause, time, deliveries }) {
  const title = h("span.title", `${deliveries.toLocaleString()} ${deliveries === 1 ? "delivery" : "deliveries"} to /hooks/${source}`);
  return row(title, "refused", time, facts(`status ${status}`, cause));
}

// The operator's view: everything that the harness has heard and done.

import { call, watcher } from "./api.js";
import { chart, compact } from "./chart.js";
import { action, codeBlock, count, dialog, fill, h, markdown, moment, showList, toast } from "./dom.js";
import { acting } from "./participant.js";

const UNFINISHED = ["queued", "running", "waiting"];
const act = (method, parameters) => call(`conductor/${method}`, { ...parameters, ...acting() });
const badge = (state) => h("span.badge", { "data-state": state }, state.replaceAll("_", " "));
const facts = (...all) => all.filter(Boolean).join(" · ");
const card = (title, ...children) => h("section.card", h("h2", title), children);

export function activityView() {
  const [problems, figures, asks, spend] = [h("div.problems"), h("div.figures"), h("div.asks"), h("div")];
  const turns = h("div.rows", { "data-empty": "No turns yet." });
  const events = h("div.rows", { "data-empty": "No events yet." });
  const lists = h("div.pair", card("Turns", turns), card("Events", events));
  const element = h("section.activity", h("div", problems, figures, asks, card("Tokens per day", spend), lists));
  let opened = null;

  function open(turn) {
    const body = h("div.detail");
    const box = dialog(`Turn ${turn}`, body);
    box.classList.add("wide");
    opened = () => box.open && showDetail(body, turn).catch((error) => toast(error.message));
    opened();
  }

  function show({ status, ...update }) {
    showList(problems, status.problems, (text) => h("p.problem", text));
    showList(figures, numbers(status), ([name, value, note]) =>
      h("div.card", h("h2", name), h("p", h("b", `${value}`), " ", h("span.muted", note))),
    );
    showList(asks, update.asks, ask);
    showList(spend, [status.tokens_by_day], chart);
    showList(turns, update.turns.toReversed(), (turn) => turnRow(turn, open));
    showList(events, update.events.toReversed(), (event) => eventRow(event, open));
    opened?.();
  }

  return { element, follow: watcher("conductor/WatchActivity", () => ({}), show) };
}

function numbers(status) {
  return [
    ["Running", status.running],
    ["Queued", status.queued, status.set_aside && `and ${status.set_aside} set aside`],
    ["Waiting on you", status.approvals],
    ["Tokens today", compact(status.tokens_today), `of ${compact(status.max_tokens_per_day)}`],
  ];
}

function ask({ prompt, turn, participant, kind, text, code, options, can_allow_always }) {
  const decide = (approve, always) => ({ onclick: action(() => act("Decide", { prompt, approve, always })) });
  const answer = (text) => act("Answer", { prompt, text });
  const input = h("input", { required: true, placeholder: "Another answer", "aria-label": "Answer" });
  const choices =
    kind === "question"
      ? [
          options.map((option) => h("button", { onclick: action(() => answer(option)) }, option)),
          h("form", { onsubmit: action(() => answer(input.value)) }, input, h("button", "Answer")),
        ]
      : [
          h("button.primary", decide(true), "Approve"),
          h("button", decide(false), "Reject"),
          can_allow_always && h("button", decide(true, true), "Allow for this conversation"),
        ];
  return h(
    "article.entry.prompt.open",
    h("p.text", text, !text.startsWith("Turn ") && h("span.muted", ` · turn ${turn} of ${participant}`)),
    code && h("pre", code),
    h("div.choices", h("div", choices)),
  );
}

function turnRow(turn, open) {
  const denials = turn.denials && count(turn.denials, "denial");
  return h(
    "button.row",
    { onclick: () => open(turn.id) },
    h("b", turn.title || `Turn ${turn.id}`),
    badge(turn.state),
    h("span.muted", facts(`#${turn.id}`, turn.origin, turn.participant, count(turn.tokens, "token"), denials)),
    moment(turn.time),
  );
}

function eventRow(event, open) {
  // A narrow row cuts off the end, so what says most comes first.
  const about = facts(event.reason, event.kind, event.actor, event.subject || event.source);
  return h(
    event.turn ? "button.row" : "div.row",
    { onclick: () => event.turn && open(event.turn), title: about },
    h("b", event.title || event.subject || event.kind),
    badge(event.action),
    h("span.muted", about),
    moment(event.time),
  );
}

async function showDetail(body, id) {
  const { turn, prompt, blocks, tools } = await call("conductor/TurnDetail", { turn: id });
  const parts = [["head", turn], ["asked", prompt], ...tools.map((use) => ["tool", use])];
  if (blocks.length) parts.push(["answered", blocks]);
  if (turn.report) parts.push(["report", id]);
  showList(body, parts, ([kind, value]) => ({ head, asked, tool, answered, report })[kind](value));
}

const asked = (text) => h("div", h("h3", "Task"), h("p.text", text));
const answered = (blocks) => h("div", h("h3", "Answer"), h("div.markdown", blocks.map((block) => markdown(block))));

function head(turn) {
  const again = action(async () => toast(`Queued as turn ${(await act("Replay", { turn: turn.id })).turn.id}.`));
  const work = [count(turn.rounds, "round"), count(turn.tokens, "token"), `${turn.seconds.toFixed(1)} s`];
  return h(
    "div.head",
    badge(turn.state),
    h("span.muted", facts(turn.participant, turn.model, `${turn.mode} mode`, ...work, turn.detail)),
    UNFINISHED.includes(turn.state)
      ? h("button", { onclick: action(() => act("Stop", { turn: turn.id })) }, "Stop")
      : h("button", { onclick: again }, "Run again"),
  );
}

function tool(use) {
  const summary = h("summary", badge(use.state), h("b", use.tool), h("code", use.text.split("\n")[0]));
  const reason = use.reason && h("p.muted", use.reason);
  return h("details.tool", summary, reason, codeBlock(use.text), use.result && codeBlock(use.result));
}

function report(turn) {
  const text = h("div.markdown");
  const load = action(async () => {
    const { path, blocks } = await call("conductor/Report", { turn });
    fill(text, h("p.muted", path), blocks.map((block) => markdown(block)));
  });
  return h("details.tool", { ontoggle: load }, h("summary", h("b", "Report")), text);
}

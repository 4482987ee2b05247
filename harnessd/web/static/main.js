import { activityView } from "./activity.js";
import { chatView } from "./chat.js";
import { fill } from "./dom.js";
import { fakeView } from "./fake.js";
import { askWho, participant } from "./participant.js";

// Each gives {element, follow(signal)}, and keeps its drafts while another is shown.
const builders = { "#chat": chatView, "#activity": activityView, "#fake": fakeView };
const views = {};
let following = new AbortController();

function show() {
  const name = location.hash in builders ? location.hash : "#chat";
  const view = (views[name] ??= builders[name]());
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === name ? "page" : null;
  const main = document.getElementById("view");
  if (main.firstChild !== view.element) {
    fill(main, view.element);
    view.shown?.();
  }
  document.getElementById("connection").hidden = true;
  following.abort();
  following = new AbortController();
  // A hidden tab holds no stream: a browser allows only six per host, and an open one prevents the idle exit.
  if (!document.hidden) view.follow(following.signal);
}

const who = document.getElementById("who");
who.textContent = participant() ?? "Name yourself";
who.addEventListener("click", askWho);
addEventListener("hashchange", show);
document.addEventListener("visibilitychange", show);
show();

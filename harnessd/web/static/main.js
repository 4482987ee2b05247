import { activityView } from "./activity.js";
import { address } from "./address.js";
import { call } from "./api.js";
import { chatView } from "./chat.js";
import { fill, renewMoments } from "./dom.js";
import { fakeView } from "./fake.js";
import { startGuard } from "./guard.js";
import { askWho, participant } from "./participant.js";
import { turnView } from "./turn.js";

// Each gives {element, follow(signal)}, and keeps its drafts while another is shown.
const builders = { chat: chatView, activity: activityView, turn: turnView, fake: fakeView };
const views = {};
let following = new AbortController();

function show() {
  const name = Object.hasOwn(builders, address().view) ? address().view : "chat";
  const view = (views[name] ??= builders[name]());
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.dataset.view === (name === "turn" ? "activity" : name) ? "page" : null;
    // A tab leads back to where its view was left.
    if (tab.dataset.view === address().view) tab.hash = location.hash;
  }
  const main = document.getElementById("view");
  if (main.firstChild !== view.element) {
    fill(main, view.element);
    view.shown?.();
  }
  renewMoments();
  document.getElementById("connection").hidden = true;
  following.abort();
  following = new AbortController();
  // A hidden tab holds no stream: a browser allows only six per host, and an open one prevents the idle exit.
  if (!document.hidden) view.follow(following.signal);
}

async function openFakeIfAlone() {
  const answers = (path) => call(path).then(() => true, () => false);
  if (!(await answers("conductor/Status")) && (await answers("fake/Info")) && !location.hash) location.replace("#fake");
}

const who = document.getElementById("who");
who.textContent = participant ?? "Name yourself";
who.addEventListener("click", askWho);
addEventListener("hashchange", show);
document.addEventListener("visibilitychange", show);
setInterval(renewMoments, 10_000);
startGuard();
show();
if (!location.hash) openFakeIfAlone();

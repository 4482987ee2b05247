// Calls and streams. The token lives in this origin's storage, and leaves it only in a header.

const RETRY_MILLISECONDS = [200, 500, 1000, 2000];
// The server sends something every two seconds.
const SILENCE_MILLISECONDS = 15000;
// Long enough to upload the largest message on a slow line.
const CALL_MILLISECONDS = 300_000;
const UNREACHABLE = 503;
const LOST = { error: "harnessd web cannot be reached", status: UNREACHABLE };

const address = new URL(location);
if (address.searchParams.has("token")) {
  localStorage.token = address.searchParams.get("token").trim();
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

const failure = ({ error, status }) => Object.assign(new Error(error[0].toUpperCase() + error.slice(1)), { status });

async function post(path, parameters, signal) {
  const headers = { Authorization: `Bearer ${localStorage.token}`, "Content-Type": "application/json" };
  const body = JSON.stringify(parameters, (_, value) => value?.toWellFormed?.() ?? value);
  const response = await fetch(`api/${path}`, { method: "POST", headers, body, signal }).catch(() => {
    throw failure(LOST);
  });
  if (response.ok) return response;
  if (response.status === 401) {
    const signIn = new URL(location);
    signIn.searchParams.set("token", "");
    location.replace(signIn);
  }
  throw failure(await response.json().then((refusal) => ({ ...refusal, status: response.status }), () => LOST));
}

/** Sent with a request, it lets the server tell a repeat from a new one. */
export const newId = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");

/** Whether the request may have taken effect all the same. */
export const isInDoubt = (error) => !(error.status < 500);

export async function call(path, parameters = {}) {
  const response = await post(path, parameters, AbortSignal.timeout(CALL_MILLISECONDS));
  return response.json().catch(() => Promise.reject(failure(LOST)));
}

async function* events(path, parameters, signal) {
  const silence = new AbortController();
  const response = await post(path, parameters, AbortSignal.any([signal, silence.signal]));
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  try {
    while (true) {
      const timer = setTimeout(() => silence.abort(), SILENCE_MILLISECONDS);
      const { value, done } = await reader.read().catch(() => ({ done: true }));
      clearTimeout(timer);
      if (done) throw failure({ error: "the connection was lost", status: UNREACHABLE });
      const lines = value.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop();
      for (const line of lines.filter((each) => each.startsWith("data: "))) {
        const event = JSON.parse(line.slice("data: ".length));
        if (event.error) throw failure(event);
        yield event;
      }
    }
  } finally {
    silence.abort();
  }
}

/** A view's `follow(signal)`. Called again without a signal, it starts over with the `parameters()` of the moment. */
export function watcher(path, parameters, show) {
  let [view, stream] = [null, new AbortController()];
  return (signal = view) => {
    stream.abort();
    [view, stream] = [signal, new AbortController()];
    watch(path, parameters(), AbortSignal.any([view, stream.signal]), show);
  };
}

/** Gives each update to `show`, with whether it is the first of a connection. Reconnects until `signal` ends it. */
async function watch(path, parameters, signal, show) {
  const banner = document.getElementById("connection");
  for (let failures = 0; !signal.aborted; failures++) {
    let isFirst = true;
    try {
      for await (const update of events(path, parameters, signal)) {
        if (signal.aborted) return;
        banner.hidden = true;
        show(update, isFirst);
        [isFirst, failures] = [false, 0];
      }
    } catch (error) {
      if (signal.aborted) return;
      banner.textContent = error.status === UNREACHABLE ? `${error.message}. Reconnecting…` : error.message;
      banner.hidden = false;
      if (error.status < 500) return;
    }
    await new Promise((resume) => setTimeout(resume, RETRY_MILLISECONDS[failures] ?? RETRY_MILLISECONDS.at(-1)));
  }
}

// The files that a chat was sent, and voice notes for it.

import { call } from "./api.js";
import { h, iconButton } from "./dom.js";
import { action } from "./notices.js";
import { acting } from "./participant.js";

/** Whatever it is called, a file is only bytes to the browser, so that it can never run as a page of this origin. */
export function blobAddress(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
}

export function sentFile({ id, name, mime_type, size }) {
  const fetched = async () => blobAddress((await call("conductor/GetFile", { file: id, ...acting() })).data);
  const onclick = action(async () => {
    const href = await fetched();
    h("a", { href, download: name }).click();
    URL.revokeObjectURL(href);
  });
  const label = [`📎 ${name} `, h("span.muted", `${Math.ceil(size / 1000).toLocaleString()} kB`)];
  const picture = mime_type.startsWith("image/") && h("img", { alt: name, onload: () => URL.revokeObjectURL(picture.src) });
  const element = h("div.sent", picture, h("button", { onclick, title: "Download" }, label));
  if (picture) {
    // A long history may hold many pictures.
    const observer = new IntersectionObserver((seen) => {
      if (!seen.some((each) => each.isIntersecting)) return;
      observer.disconnect();
      fetched().then((source) => (picture.src = source), () => picture.remove());
    });
    observer.observe(element);
  }
  return element;
}

/** One press begins a recording, and the next gives it to `take(file)`. */
export function recordButton(take) {
  let recorder = null;
  const button = iconButton("microphone", "Record a voice note", { hidden: true, "aria-pressed": "false", onclick: action(toggle) });

  async function toggle() {
    if (recorder) return recorder.stop();
    if (!navigator.mediaDevices) throw new Error("The browser allows a microphone only over HTTPS or on localhost.");
    const stream = await navigator.mediaDevices.getUserMedia({ audio: true });
    recorder = new MediaRecorder(stream);
    recorder.addEventListener("dataavailable", ({ data }) => {
      for (const track of stream.getTracks()) track.stop();
      [recorder, button.ariaPressed] = [null, "false"];
      const type = data.type.split(";")[0];
      take(new File([data], `voice.${type.split("/")[1]}`, { type }));
    });
    recorder.start();
    button.ariaPressed = "true";
  }

  return button;
}

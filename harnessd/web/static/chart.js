// Tokens per UTC day, as bars.

import { h } from "./dom.js";

const DAYS = 30;
const DAY_MILLISECONDS = 86_400_000;
export const compact = new Intl.NumberFormat(undefined, { notation: "compact" }).format;
const dayName = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" }).format;

export function chart({ today, tokens_by_day }) {
  const days = Array.from({ length: DAYS }, (_, index) => {
    const date = new Date(Date.parse(today) - (DAYS - 1 - index) * DAY_MILLISECONDS);
    return { name: dayName(date), tokens: tokens_by_day[date.toISOString().slice(0, 10)] ?? 0 };
  });
  const top = roundedUp(Math.max(10, ...days.map((day) => day.tokens)));
  const bar = ({ name, tokens }) => {
    const label = `${name}: ${tokens.toLocaleString()} tokens`;
    const filled = h("i");
    filled.style.height = tokens ? `max(2px, ${(100 * tokens) / top}%)` : "0";
    return h("div.bar", { title: label, role: "img", "aria-label": label }, filled);
  };
  return h(
    "figure.chart",
    h("div.scale.muted", [top, top / 2, 0].map((mark) => h("span", compact(mark)))),
    h("div.bars", days.map(bar)),
    h("div.days.muted", [days[0], days[DAYS / 2], days.at(-1)].map((day) => h("span", day.name))),
  );
}

function roundedUp(number) {
  const unit = 10 ** Math.floor(Math.log10(number));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= number);
}

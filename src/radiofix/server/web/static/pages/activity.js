import { get } from "../api.js";
import { $, card, facts, h, load, table } from "../ui.js";
import { count, number, percent, reason, source } from "../words.js";

const COLUMNS = 60;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const duration = (bound) => (bound === "+Inf" ? "slower" : bound < 1 ? `≤ ${bound * 1000} ms` : `≤ ${+bound} s`);
const clock = (time) => new Date(time).toLocaleTimeString([], { timeStyle: "short" });

function bars(pairs, total, none) {
  if (!pairs.length) return h("p.muted", none);
  const most = Math.max(...pairs.map(([, value]) => value));
  const bar = ([label, value]) => [h("span", label), h("span", h("i", { style: { width: `${(100 * value) / most}%` } })), h("b", { title: number(value) }, percent(value / total))];
  return h("div.bars", pairs.map(bar));
}

/** A column that spans several minutes shows the busiest, so that a peak is as high in every period. */
function chart(start, counts) {
  const minutes = counts.length / COLUMNS;
  const peaks = Array.from({ length: COLUMNS }, (_, at) => Math.max(...counts.slice(at * minutes, (at + 1) * minutes)));
  const most = Math.max(...peaks);
  const timeOf = (column) => clock(+new Date(start) + column * minutes * 60000);
  const title = (peak, at) => `${timeOf(at)}: ${minutes > 1 ? "up to " : ""}${number(peak)} a minute`;
  const column = (peak, at) => h("i", { title: title(peak, at), style: { height: `${(100 * peak) / (most || 1)}%` } });
  return [
    h("small", `Peak: ${count(most, "request")} a minute`, minutes > 1 && `. Each bar is the busiest of ${minutes} minutes.`),
    h("div.chart", { role: "img", "aria-label": "Requests in each minute" }, peaks.map(column)),
    h("small.row.apart", h("span", timeOf(0)), h("span", timeOf(COLUMNS / 2)), h("span", "now")),
  ];
}

const refresh = () =>
  load($("#activity"), async () => {
    const { start, requests, failures, rejected, latency, sources, refusals, unread } = await get(`/activity?minutes=${$("#minutes").value}`);
    const buckets = Object.entries(latency).sort(([a], [b]) => (a === "+Inf") - (b === "+Inf") || a - b);
    const [timed, fixes, refused] = [latency, sources, refusals].map((counts) => sum(Object.values(counts)));
    const quantile = (share) => (timed ? duration(buckets.find((_, at) => sum(buckets.slice(0, at + 1).map(([, n]) => n)) >= share * timed)[0]) : "–");
    const named = (counts, name) => Object.entries(counts).map(([code, value]) => [name(code), value]);
    const summary = {
      "Requests a second": number((requests.at(-2) + requests.at(-1)) / (60 + (Math.max(Date.now() - new Date(start), 0) / 1000) % 60), 1),
      "Median latency": quantile(0.5),
      "99% latency": quantile(0.99),
      "No fix": percent(fixes + refused ? refused / (fixes + refused) : null),
      "Rejected (4xx)": number(rejected),
      "Failed (5xx)": number(sum(failures)),
    };
    return h(
      "div.stack.wide",
      card("", facts(summary, "large")),
      card("Requests", chart(start, requests)),
      h(
        "div.columns.even",
        card("Source of fixes", bars(named(sources, source), fixes + refused, "Nothing was located in this period.")),
        card("Refusals", bars(named(refusals, reason), fixes + refused, "No scan went without a fix.")),
        card("Time to locate", bars(buckets.map(([bound, value]) => [duration(bound), value]), timed, "Nothing was located in this period.")),
      ),
      Object.keys(unread).length > 0 && card("Sent by other programs, but not used", table(Object.entries(unread), { What: ([what]) => what, "Count|right": ([, times]) => number(times) })),
    );
  });

$("#minutes").onchange = refresh;
setInterval(() => document.hidden || refresh(), 5000);
refresh();

// One chart's data, as the traces and layout that Plotly takes.
import { ticks } from "./time.js";

export const MARGIN = { l: 64, r: 24, t: 4, b: 22 };
const LOG_ABOVE = 12;
const LOG_FLOOR = 0.1;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Plotly reads text as a kind of HTML. */
const escape = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** The outline of each unbroken run: along its highs, and back along its lows if they differ. */
function outline({ first, last, low, high, breaks }, pixel, floor = -Infinity) {
  const [line, dots] = [{ x: [], y: [] }, { x: [], y: [] }];
  const thick = low.some((value, i) => value !== high[i]);
  const add = (to, time, value) => {
    to.x.push(time);
    to.y.push(value === null ? null : Math.max(value, floor));
  };
  const times = (i) => (last[i] - first[i] > 3 * pixel ? [first[i], last[i]] : [(first[i] + last[i]) / 2]);
  const bounds = first.length ? [0, ...breaks, first.length] : [];
  for (let run = 1; run < bounds.length; run++) {
    const [from, to] = [bounds[run - 1], bounds[run]];
    for (let i = from; i < to; i++) {
      for (const time of times(i)) add(line, time, high[i]);
      if (to - from === 1 || first.length < 60) add(dots, first[i], high[i]);
    }
    for (let i = to - 1; thick && i >= from; i--) {
      for (const time of times(i).reverse()) add(line, time, low[i]);
    }
    add(line, null, null);
  }
  return { line, dots, fill: thick ? "toself" : "none" };
}

/** One trace for all the spans of a kind, on an axis of their own from 0 to 1. */
function shading(spans, kind, bottom, top, fill, edge, dash) {
  const chosen = spans.filter((span) => span.kind === kind);
  return {
    x: chosen.flatMap(({ start, end }) => [start, start, end, end, start, null]),
    y: chosen.flatMap(() => [bottom, top, top, bottom, bottom, null]),
    mode: "lines",
    fill: "toself",
    fillcolor: colour(fill),
    line: { width: 1, color: colour(edge), dash, simplify: false },
  };
}

/** The names of as many spans as have room: labels first. */
function captions({ spans, start, end }, width) {
  const taken = [];
  const order = ["fault", "normal", "ignore", "change", "alarm", "baseline"];
  return order.flatMap((kind) => spans.filter((span) => span.kind === kind)).flatMap((span) => {
    const text = span.text.length > 40 ? `${span.text.slice(0, 39)}…` : span.text;
    const length = 6.2 * text.length + 10;
    const left = Math.min(((span.start - start) / (end - start)) * width, width - length);
    if (taken.some(([from, to]) => left < to && left + length > from)) return [];
    taken.push([left, left + length]);
    const place = { xref: "paper", x: left / width, xanchor: "left", yref: "paper", y: 1, yanchor: "bottom" };
    return [{ ...place, text: escape(text), showarrow: false, font: { color: colour("text") } }];
  });
}

/** A limit far from the readings would flatten them, so the caption alone has it. */
function nearLimits({ sensor, trace, forecast }) {
  const [low, high] = [Math.min(...trace.low), Math.max(...trace.high)];
  const near = (limit) => limit === forecast?.limit || (limit >= 2 * low - high && limit <= 2 * high - low);
  return [sensor.low, sensor.high].filter((limit) => limit !== null && near(limit));
}

/** From the newest readings to the limit: the likeliest way there, inside the range of ways. */
function ahead({ forecast, trace }, end) {
  if (!forecast || !trace.last.length || trace.last.at(-1) >= end) return [];
  const { limit, at, earliest, latest } = forecast;
  const recent = [...trace.low.slice(-5), ...trace.high.slice(-5)];
  const [now, level] = [trace.last.at(-1), recent.reduce((sum, value) => sum + value) / recent.length];
  return [
    { x: [now, earliest, latest, now], y: [level, limit, limit, level], fill: "toself", fillcolor: colour("band"), line: { width: 0 } },
    { x: [now, at], y: [level, limit], line: { width: 1.5, dash: "dot", color: colour("warning") } },
  ];
}

/** `row` is {trace, band?, sensor?, forecast?}; with no sensor it is the score. */
export function figure(row, data, width, height) {
  const { spans, start, end } = data;
  const inner = width - MARGIN.l - MARGIN.r;
  const pixel = (end - start) / inner;
  const isScore = !row.sensor;
  const peak = Math.max(1, ...row.trace.high);
  const log = isScore && peak > LOG_ABOVE;
  const { line, dots, fill } = outline(row.trace, pixel, log ? LOG_FLOOR : -Infinity);
  const ink = colour("trace");
  const limits = isScore ? [1] : nearLimits(row);
  const values = [
    row.band && { ...outline(row.band, pixel).line, fill: "toself", fillcolor: colour("band"), line: { width: 0 } },
    ...limits.map((y) => ({ x: [start, end], y: [y, y], line: { width: 1, dash: "4px,3px", color: colour("muted") } })),
    ...ahead(row, end),
    { ...line, fill, fillcolor: colour("envelope"), line: { width: fill === "none" ? 1.3 : 1, color: ink } },
    { ...dots, mode: "markers", marker: { size: 4, color: ink } },
  ];
  const traces = [
    shading(spans, "baseline", -1, 0.03, "baseline", "baseline"),
    shading(spans, "normal", -1, 2, "normal-shade", "muted", "dot"),
    shading(spans, "ignore", -1, 2, "normal-shade", "muted", "dot"),
    shading(spans, "alarm", -1, 2, "alarm-shade", "alarm-edge"),
    shading(spans, "fault", 0.94, 2, "fault", "fault"),
    shading(spans, "change", -1, 2, "muted", "text", "dash"),
    ...values.filter(Boolean).map((trace) => ({ mode: "lines", yaxis: "y2", ...trace })),
  ].filter((trace, i) => trace.x.length || i === 0);

  const { values: tickvals, texts: ticktext } = ticks(start, end, inner / 90);
  const axis = { gridcolor: colour("grid"), zeroline: false, fixedrange: true };
  const scale = log
    ? { type: "log", tickmode: "linear", range: [Math.log10(LOG_FLOOR), Math.log10(peak) + 0.3], dtick: Math.ceil(Math.log10(peak) / 3) }
    : { type: "linear", tickmode: "auto", nticks: 5, ...(isScore && { range: [0, 1.2 * peak] }) };
  const layout = {
    width,
    height,
    margin: { ...MARGIN, t: isScore ? 20 : MARGIN.t, pad: 4, autoexpand: false },
    showlegend: false,
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("muted") },
    xaxis: { ...axis, type: "linear", range: [start, end], tickvals, ticktext, tickangle: 0 },
    yaxis: { range: [0, 1], visible: false },
    yaxis2: { ...axis, ...scale, overlaying: "y", exponentformat: "SI", minexponent: 7, automargin: false, visible: line.x.length > 0 },
    annotations: isScore ? captions(data, inner) : [],
  };
  return { traces, layout };
}

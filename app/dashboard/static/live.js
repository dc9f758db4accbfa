// Keeping the page current, and saying so when that fails.
import { morph } from "./morph.js";
import { clock, localise, moment } from "./time.js";

const EVERY = 2000;
const PATIENCE = 8000;

const frame = document.getElementById("frame");
const banner = document.getElementById("lost");
let heard = Date.now();
let newest = 0;
let timer;

/** The server's time: a tablet's own clock may be far out. */
export const now = () => Number(frame.dataset.now) + Date.now() - heard;

export async function refresh() {
  const mine = ++newest;
  clearTimeout(timer);
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE) });
    const text = await response.text();
    if (mine !== newest) return;
    // Signed out, or the thing is gone: as a navigation, the server says which.
    if (response.status === 401 || response.status === 404) return location.reload();
    if (response.ok) show(new DOMParser().parseFromString(text, "text/html"));
    else lose(response.status === 503 ? "Faultwatch is unavailable" : `Faultwatch answers with error ${response.status}`);
  } catch {
    if (mine !== newest) return;
    lose("No connection to Faultwatch");
  }
  timer = setTimeout(refresh, EVERY);
}

function show(page) {
  const focused = document.activeElement;
  localise(page);
  morph(frame, page.getElementById("frame"));
  if (focused.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
  document.title = page.title;
  heard = Date.now();
  banner.hidden = true;
  tick();
  document.dispatchEvent(new Event("refreshed"));
}

function lose(what) {
  const text = `⚠ ${what}. This page shows ${moment(Number(frame.dataset.now))}, and new alarms will not appear. Trying again…`;
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = false;
  document.title = "⚠ Not live · Faultwatch";
  tick();
}

function tick() {
  document.getElementById("clock").textContent = banner.hidden ? `Live · ${clock(now())}` : "Not live";
}

function filter(event) {
  const form = event.target.closest("[data-filter]");
  if (!form) return;
  event.preventDefault();
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", `${location.pathname}?${query}`);
  refresh();
}

export function stayLive() {
  localise(document);
  tick();
  setInterval(tick, 1000);
  timer = setTimeout(refresh, EVERY);
  document.addEventListener("input", filter);
  document.addEventListener("submit", filter);
  // Typed before this script had loaded.
  const search = document.querySelector("[data-filter] [type=search]");
  if (search && search.value !== search.defaultValue) search.form.requestSubmit();
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
}

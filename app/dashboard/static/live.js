// Keeping the page current, and saying so when that fails.
import { morph } from "./morph.js";
import { request } from "./requests.js";
import { holdRows } from "./rows.js";
import { clock, localise, moment } from "./time.js";

const PATIENCE = 8000;

const frame = document.getElementById("frame");
const banner = document.getElementById("lost");
const every = 1000 * frame.dataset.every;
let heard = Date.now();
let newest = 0;
let timer;

/** The server's time: a tablet's own clock may be far out. */
export const now = () => Number(frame.dataset.now) + Date.now() - heard;

/** With `release`, lists take their new order even under the pointer. */
export async function refresh(release = false) {
  const mine = ++newest;
  clearTimeout(timer);
  try {
    const page = new DOMParser().parseFromString(await request("GET", location.href, undefined, PATIENCE), "text/html");
    if (mine !== newest) return;
    if (page.getElementById("frame")) show(page, release);
    else lose("Something on the way to Faultwatch answers in its place.");
  } catch (error) {
    if (mine !== newest) return;
    // Signed out, or the thing is gone: as a navigation, the server says which.
    if (error.status === 401 || error.status === 404) return location.reload();
    lose(error.message);
  }
  timer = setTimeout(refresh, banner.hidden ? every : 2000);
}

function show(page, release) {
  const focused = document.activeElement;
  localise(page);
  const settle = holdRows(page, release);
  morph(frame, page.getElementById("frame"));
  settle();
  if (focused.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
  document.title = page.title;
  heard = Date.now();
  banner.hidden = true;
  tick();
  document.dispatchEvent(new Event("refreshed"));
}

function lose(what) {
  const text = `⚠ ${what} This page shows ${moment(Number(frame.dataset.now))}, and new alarms will not appear. Trying again…`;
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
  if (!form.checkValidity()) return; // a year that is half typed
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", `${location.pathname}?${query}`);
  refresh(true);
}

export function stayLive() {
  // The server reads dates in this zone.
  const zone = `faultwatch_zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}`;
  const known = document.cookie.split("; ").includes(zone);
  document.cookie = `${zone}; path=/; max-age=31536000; samesite=lax`;
  localise(document);
  tick();
  setInterval(tick, 1000);
  timer = setTimeout(refresh, known ? every : 0);
  document.addEventListener("input", filter);
  document.addEventListener("submit", filter);
  // Typed before this script had loaded.
  const search = document.querySelector("[data-filter] [type=search]");
  if (search && search.value !== search.defaultValue) search.form.requestSubmit();
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  document.getElementById("moved").addEventListener("click", () => refresh(true));
  document.getElementById("print")?.addEventListener("click", () => print());
}

// Times in the reader's own zone. All arguments are Unix milliseconds.

const format = (options) => new Intl.DateTimeFormat(undefined, options).format;
const HOURS = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const SECONDS = { ...HOURS, second: "2-digit" };
const DAY = { day: "numeric", month: "short" };
const ZONE = { timeZoneName: "short" };

const thisYear = format({ ...DAY, ...SECONDS, ...ZONE });
const otherYear = format({ ...DAY, year: "numeric", ...SECONDS, ...ZONE });
export const clock = format({ ...SECONDS, ...ZONE });

const roughly = format({ ...DAY, year: "numeric", ...HOURS });

export function moment(time, rough = false) {
  if (rough) return roughly(time);
  return (new Date(time).getFullYear() === new Date().getFullYear() ? thisYear : otherYear)(time);
}

export function localise(root) {
  for (const element of root.querySelectorAll("time")) {
    element.textContent = moment(Date.parse(element.dateTime), "rough" in element.dataset);
  }
}

const offset = (time) => -60_000 * new Date(time).getTimezoneOffset();
export const iso = (time) => new Date(time).toISOString();

/** The value of a datetime-local input. */
export const forInput = (time) => iso(time + offset(time)).slice(0, 19);

/** The other way. In the hour that repeats when the clocks go back, it is the time nearer to `near`. */
export function fromInput(text, near) {
  if (!text) return NaN;
  const first = new Date(text).getTime();
  const second = first + offset(first) - offset(first + 3 * 3_600_000);
  const repeats = forInput(second) === forInput(first);
  return repeats && Math.abs(second - near) < Math.abs(first - near) ? second : first;
}

const [S, M, H, D] = [1000, 60_000, 3_600_000, 86_400_000];
const STEPS = [10, 50, 100, 250, 500, S, 2 * S, 5 * S, 10 * S, 15 * S, 30 * S, M, 2 * M, 5 * M, 10 * M]
  .concat([15 * M, 30 * M, H, 2 * H, 3 * H, 6 * H, 12 * H, D, 2 * D, 4 * D, 7 * D, 14 * D, 30 * D]);
const [minutes, seconds, day] = [format(HOURS), format(SECONDS), format(DAY)];
const fractions = format({ ...SECONDS, fractionalSecondDigits: 2 });
const date = format({ ...DAY, year: "numeric" });

/** Round local times for an axis. The axis itself is in UTC, so a change of clocks bends no line. */
export function ticks(start, end, most) {
  const least = (end - start) / Math.max(most, 1);
  const step = STEPS.find((length) => length >= least) ?? Math.ceil(least / (30 * D)) * 30 * D;
  const [values, texts] = [[], []];
  const first = Math.floor((start + offset(start)) / step) * step;
  for (let local = first; local <= end + offset(end); local += step) {
    const time = local - offset(local - offset(local));
    if (time < start || time > end || time <= values.at(-1)) continue;
    const dayOrTime = local % D === 0 ? day : minutes;
    values.push(time);
    texts.push((step < S ? fractions : step < M ? seconds : step < 14 * D ? dayOrTime : date)(time));
  }
  return { values, texts };
}

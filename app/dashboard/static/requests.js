// Every call to Faultwatch: it has a deadline, and fails with words that a person can act on.
import { moment } from "./time.js";

const PATIENCE = 20_000;

/** The address of one of our paths, under whatever sub-path the service has. */
export const rooted = (path) => (path.startsWith("/") ? document.documentElement.dataset.root + path : path);

export class Failure extends Error {
  /** `status` is that of Faultwatch's own answer, and is absent if there was none. */
  constructor(message, { status, field } = {}) {
    super(message);
    Object.assign(this, { status, field });
  }
}

/** The answer's text. `body` is a Blob, or anything that JSON can hold. */
export async function request(method, path, body, patience = PATIENCE) {
  const raw = body instanceof Blob;
  const headers = { "X-Requested-With": "fetch", "Content-Type": raw ? "application/octet-stream" : "application/json" };
  const unsure = method === "GET" ? "" : ", so this may not have been saved";
  let response, text;
  try {
    const signal = AbortSignal.timeout(patience);
    response = await fetch(rooted(path), { method, headers, signal, body: raw ? body : JSON.stringify(body) });
    text = await response.text();
  } catch (error) {
    throw new Failure(`${error.name === "TimeoutError" ? "No answer from" : "No connection to"} Faultwatch${unsure}.`);
  }
  if (response.ok) return text;
  if (response.headers.get("content-type") !== "application/problem+json") {
    throw new Failure(`Something on the way to Faultwatch answers with error ${response.status}${unsure}.`);
  }
  const problem = JSON.parse(text);
  throw new Failure(problem.status === 401 ? "You are signed out." : problem.detail, problem);
}

export async function call(...what) {
  const text = await request(...what);
  try {
    return JSON.parse(text || "{}");
  } catch {
    throw new Failure("Something on the way to Faultwatch answers in its place.");
  }
}

/** An error in the words of this form's own labels, with local times and no word of the API. */
export function plain({ message }, form) {
  const label = (name) => {
    const found = form?.elements?.[name]?.labels?.[0]?.firstChild.textContent.trim();
    return found ? `“${found}”` : name.replaceAll(/[_.]/g, " ");
  };
  const option = (name) => label(name.replace("month", "day").replaceAll("-", "_"));
  return message
    .split(/(?<=\.) (?=[A-Z`/])/)
    .filter((sentence, place) => !place || !/\b(GET|POST|PATCH)\b|\/docs|Its \/|`faultwatch /.test(sentence))
    .join(" ")
    .replaceAll(/`([\w.]+)`(: (Input|String|List) should)?/g, (_, name, should) => label(name) + (should ? " must" : ""))
    .replaceAll(/--day-first or --month-first|(?<=\s)--[a-z-]+/g, (text) => option(text.split(" ")[0].slice(2)))
    .replaceAll(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => moment(Date.parse(time)));
}

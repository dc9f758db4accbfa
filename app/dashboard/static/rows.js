// Lists with `data-rows` hold still under the pointer, so that a click lands where it was aimed.
// A row that has gone is greyed out, and a new one waits at the end, until the pointer leaves.

const SETTLING = 1000; // milliseconds in which a finger may still be on its way

const moved = new WeakMap();
const ids = (list) => [...list.children].map((row) => row.id);

/** A finger gives no warning, so a tap on a row that has only just come to this place does not count. */
export const hasJustMoved = (inside) => performance.now() - (moved.get(inside.closest("[data-rows] > *")) ?? -Infinity) < SETTLING;

/** Before a page is brought up to date: make the lists of `fresh` fit those that must hold still.
 *  Returns what to call afterwards. */
export function holdRows(fresh, release) {
  const pointed = release ? null : document.querySelector("[data-rows] > :hover");
  const top = pointed?.getBoundingClientRect().top;
  const before = new Map([...document.querySelectorAll("[data-rows]")].map((list) => [list, ids(list)]));
  let changed = false;
  for (const list of before.keys()) {
    const held = pointed?.parentElement === list && fresh.getElementById(list.id);
    const heights = [...list.children].map((row) => (held ? `${row.getBoundingClientRect().height}px` : ""));
    heights.forEach((height, place) => (list.children[place].style.height = height));
    if (held) changed = keepOrder(list, held);
  }
  return () => {
    document.getElementById("moved").hidden = !changed;
    if (pointed?.isConnected) scrollBy(0, pointed.getBoundingClientRect().top - top);
    for (const [list, earlier] of before) {
      earlier.forEach((id, place) => {
        const row = list.children[place];
        if (row && row.id !== id) moved.set(row, performance.now());
      });
    }
  };
}

/** Returns whether the list should now look different. */
function keepOrder(shown, fresh) {
  const changed = ids(shown).join() !== ids(fresh).join();
  const rows = new Map([...fresh.children].map((row) => [row.id, row]));
  const kept = [...shown.children].map((row) => rows.get(row.id) ?? gone(row));
  fresh.replaceChildren(...new Set([...kept, ...rows.values()]));
  return changed;
}

function gone(row) {
  const copy = row.cloneNode(true);
  copy.classList.add("gone");
  for (const control of copy.querySelectorAll("button, input")) control.disabled = true;
  return copy;
}

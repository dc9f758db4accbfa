// Bringing a page up to date in place, so that focus, selections and open menus survive.
import { isTouched } from "./forms.js";

// Attributes that the browser or our scripts set, and the server never does.
const OURS = ["open", "style", "aria-busy"];

/** Make `old` look like `fresh`. Children pair up by id, or else in order. `data-keep` is left alone,
 *  and so is a field that someone is editing. */
export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || isTouched(old)) return;
  const field = old.matches("form :is(input, select)") && fresh.value;
  if (!old.querySelector("form input, form select") && field === false && old.isEqualNode(fresh)) return;

  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !OURS.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "style" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }

  const key = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
  const unpaired = new Map();
  for (const node of old.childNodes) {
    if (!unpaired.has(key(node))) unpaired.set(key(node), []);
    unpaired.get(key(node)).push(node);
  }
  const children = [...fresh.childNodes].map((node) => {
    const partner = unpaired.get(key(node))?.shift();
    if (partner) morph(partner, node);
    return partner ?? node;
  });
  for (const node of [...unpaired.values()].flat()) node.remove();

  // Moving an element costs it its focus, so text is what gives way.
  let place = old.firstChild;
  for (const node of children) {
    if (node.nodeType === Node.ELEMENT_NODE) {
      while (place && place.nodeType !== Node.ELEMENT_NODE) {
        const text = place;
        place = place.nextSibling;
        text.remove();
      }
    }
    if (node === place) place = place.nextSibling;
    else old.insertBefore(node, place);
  }
  if (field !== false && old.value !== field) old.value = field;
}

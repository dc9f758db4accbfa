// Short messages in the corner, and the question before a weighty action.

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** `undo` has the attributes of a button that takes the action back. */
export function toast(text, undo) {
  const message = element("p", text);
  if (undo) Object.assign(message.appendChild(element("button", "Undo")).dataset, undo);
  message.appendChild(element("button", "✕")).ariaLabel = "Dismiss";
  message.addEventListener("click", ({ target }) => target.matches("button") && message.remove());
  const toasts = document.getElementById("toasts");
  while (toasts.children.length > 2) toasts.firstChild.remove();
  return toasts.appendChild(message);
}

export const fade = (message) => setTimeout(() => message.remove(), 10_000);

export function confirmed(action, text) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("h2").textContent = `${action}?`;
  dialog.querySelector("p").textContent = text;
  dialog.querySelector(".primary").textContent = action;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/** Show a secret that Faultwatch will never show again. */
export function reveal(secret) {
  const dialog = document.getElementById("secret");
  dialog.querySelector("pre").textContent = secret;
  dialog.onclose = () => (dialog.querySelector("pre").textContent = "");
  dialog.showModal();
}

// What every signed-in page does.
import { listenForActions } from "./actions.js";
import { watchForms } from "./forms.js";
import { stayLive } from "./live.js";

watchForms();
listenForActions();
stayLive();
// This event comes once every script of the page has run. Until then base.css hides its buttons.
document.addEventListener("DOMContentLoaded", () => document.documentElement.classList.add("ready"));

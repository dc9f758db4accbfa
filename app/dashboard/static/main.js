// What every signed-in page does.
import { listenForActions } from "./actions.js";
import { watchForms } from "./forms.js";
import { stayLive } from "./live.js";

watchForms();
listenForActions();
stayLive();

// What every signed-in page does.
import { listenForActions } from "./actions.js";
import { stayLive } from "./live.js";

listenForActions();
stayLive();

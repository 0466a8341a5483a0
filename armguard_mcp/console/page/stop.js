// The STOP button and the Esc key, on every page.

import { call } from "./api.js";
import { byId, reveal } from "./dom.js";
import { keepStopInSight } from "./sight.js";

const STOP_OVERDUE_MS = 1000;

export function wireStop(operatorName, onConfirmed = () => {}) {
  async function stop() {
    const warn = (why) => reveal(byId("stop-failure"), `THE STOP IS UNCONFIRMED. USE THE HARDWARE STOP. ${why}`);
    const overdue = setTimeout(warn, STOP_OVERDUE_MS, "The guard has not answered yet.");
    try {
      await call("estop", { operator: operatorName() }, { keepalive: true });
      reveal(byId("stop-failure"), null);
      onConfirmed();
    } catch (error) {
      warn(error.message);
    } finally {
      clearTimeout(overdue);
    }
  }

  // On the press, since a hurried finger slides off before the release. A keyboard's click has no press.
  byId("stop").addEventListener("pointerdown", stop);
  byId("stop").addEventListener("click", (event) => event.detail === 0 && stop());
  addEventListener("keydown", (event) => event.key === "Escape" && !event.repeat && stop(), { capture: true });
  keepStopInSight();
}

// Follows the guard, and wires the stop. Nothing here waits for the 3D view, which may never load.

import { call, pause } from "./api.js";
import { showRecords } from "./audit.js";
import { byId, reveal } from "./dom.js";
import { operatorName, showRequest } from "./request.js";
import { showStanding } from "./standing.js";
import { showLost, showStatus } from "./status.js";
import { wireStop } from "./stop.js";
import { showInView } from "./viewport.js";

const STALE_MS = 1500;
const RETRY_MS = 500;
const page = crypto.randomUUID();

let heardAt = null;
let whyLost = "Connecting to the guard.";

addEventListener("pagehide", () => call("leave", { page }, { keepalive: true }).catch(() => {}));

function checkAge() {
  const ageMs = heardAt === null ? null : Date.now() - heardAt;
  if (ageMs !== null && Math.abs(ageMs) < STALE_MS) return;
  showLost(whyLost, ageMs);
  showStanding(null);
  showInView(null, showRequest(null));
}

async function follow() {
  let after = 0;
  for (;;) {
    try {
      const askedAt = Date.now();
      const frame = await call("live", { page, after }, { timeoutMs: 3000 });
      showRecords(frame.audit);
      after = frame.audit.at(-1)?.number ?? after;
      whyLost = frame.lost ?? "The console's process does not answer.";
      // A frame is made after it is asked for, so this bounds its age however slow the way back was.
      if (!frame.lost && Date.now() - askedAt < STALE_MS) {
        if (frame.safety.estopped) reveal(byId("stop-failure"), null);
        showStatus(frame);
        showStanding(frame);
        showInView(frame, showRequest(frame));
        heardAt = askedAt;
      }
    } catch (error) {
      whyLost = error.message;
      await pause(RETRY_MS);
    }
  }
}

wireStop(operatorName);
setInterval(checkAge, 250);
document.addEventListener("visibilitychange", checkAge);
follow();

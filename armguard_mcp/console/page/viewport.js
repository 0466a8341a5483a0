// Fetches what the 3D view draws, and says plainly when the view is not to be trusted.

import { call, pause } from "./api.js";
import { byId, reveal, write } from "./dom.js";

const LOADING_MS = 60000;
const RETRY_MS = 3000;
const BEHIND_MS = 1500;

let view = null;
let failed = false;
import("./view.js")
  .then(({ View }) => (view = new View(byId("canvas"), byId("labels"))))
  .catch(() => (failed = true));

for (const button of byId("cameras").children) {
  button.addEventListener("click", () => view?.lookFrom(button.dataset.camera));
}

/** The reply for the key that was last wanted. A late reply for another key is dropped. */
class Fetched {
  #slot = { key: null };

  want(key, name, body) {
    if (key !== this.#slot.key) {
      const slot = (this.#slot = { key });
      if (key !== null) this.#fill(slot, name, body);
    }
    return this.#slot;
  }

  async #fill(slot, name, body) {
    while (slot === this.#slot && !slot.reply) {
      try {
        slot.reply = await call(name, body, { timeoutMs: LOADING_MS });
      } catch (error) {
        slot.error = error.message;
        await pause(RETRY_MS);
      }
    }
  }
}

const cells = new Fetched();
const plans = new Fetched();
const forms = new Fetched();

export function showInView(frame, pendingPlanId) {
  const notice = frame ? draw(frame, pendingPlanId) : "NOT LIVE. The arm may be somewhere else, and moving.";
  if (!frame) view?.showPlan(null);
  reveal(byId("view-notice"), notice);
  reveal(byId("playback"), notice ? null : view.caption ?? (pendingPlanId && "This plan is NOT drawn yet."));
}

/** The approved job's region, and that of the request on show. Only the guard writes the start of a prompt's line. */
function regionsOf({ job, prompts }) {
  const line = prompts[0]?.text.match(/^Region of the tool: \((.*?)\) to \((.*?)\) m/m);
  const asked = line?.slice(1).map((corner) => corner.split(",").map(Number));
  return [job && { name: "job", corners: job.region_m }, asked && { name: "requested", corners: asked }].filter(Boolean);
}

function draw(frame, pendingPlanId) {
  const cell = cells.want(frame.cell_id, "cell");
  if (failed || view?.failed) return "No 3D view, since WebGL 2 is not available. The controls still work.";
  if (!view) return "Loading the view.";
  if (!frame.cell_id) return "The guard has not connected to the robot yet.";
  if (!cell.reply) return cell.error ? `The cell cannot be drawn: ${cell.error}` : "Loading the cell.";
  view.showCell(cell.reply);
  const planId = pendingPlanId ?? frame.safety.executing_plan_id;
  view.showPlan(plans.want(planId, "plan", { plan_id: planId }).reply ?? null, Boolean(pendingPlanId));
  view.showMarks(regionsOf(frame), frame.hits);
  if (!frame.posture) return "NOT LIVE. The guard has no fresh joint states.";
  view.showPosture(frame.posture);
  const wanted = frame.posture.objects.map(({ form }) => form).filter(Boolean);
  const shapes = forms.want(wanted.length ? [...new Set(wanted)].sort().join() : null, "forms").reply;
  view.showObjects(frame.posture.objects, shapes);
  const undrawn = frame.objects_not_shown + wanted.filter((form) => !shapes?.[form]).length;
  const missing = undrawn ? ` (${undrawn} more are NOT drawn)` : "";
  write(byId("objects-key"), `objects${frame.objects_are_current ? "" : ", NOT CURRENT"}${missing}`);
  return view.behindMs > BEHIND_MS ? "NOT LIVE. This computer's graphics have fallen behind." : null;
}

// What outlasts a motion: the approved job, and the places at which the arm has hit something.

import { call } from "./api.js";
import { byId, element, reveal, write } from "./dom.js";
import { operatorName } from "./request.js";

const [checked, forget] = [byId("places-checked"), byId("forget")];
let seen = [];

const point = (corner) => `(${corner.map((metres) => metres.toFixed(2)).join(", ")})`;

function send(name, body, failure) {
  reveal(failure, null);
  call(name, { ...body, operator: operatorName() }).catch((error) => reveal(failure, `Not done. ${error.message}`));
}

byId("end-job").addEventListener("click", () => send("end_job", {}, byId("job-failure")));
forget.addEventListener("click", () => send("forget_collisions", { seen }, byId("forget-failure")));

/** With no frame both go, since they may no longer hold. */
export function showStanding(frame) {
  showJob(frame?.job);
  const collisions = frame?.safety.past_collisions ?? [];
  if (String(collisions) !== String(seen)) {
    seen = collisions;
    checked.checked = false; // that was said of other places
    byId("places").replaceChildren(...seen.map((text) => element("li", text)));
  }
  byId("collisions").hidden = !seen.length;
  forget.disabled = !(checked.checked && operatorName());
  write(byId("forget-hint"), operatorName() ? "" : "Enter your name above to clear them.");
}

function showJob(job) {
  byId("job").hidden = !job;
  if (!job) return reveal(byId("job-failure"), null);
  const skills = Object.entries(job.runs_left).map(([name, count]) => `${name}, ${count} more time(s)`);
  write(byId("job-time"), `A job is approved, for ${job.left_s} s more`);
  write(byId("job-region"), `${point(job.region_m[0])} to ${point(job.region_m[1])} m`);
  write(byId("job-skills"), skills.join("; ") || "none");
  write(byId("job-words"), `${JSON.stringify(job.summary)}, says ${JSON.stringify(job.client)}`);
}

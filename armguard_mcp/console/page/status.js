// The header, the gauges and the readings.

import { byId, clockTime, element, reveal, write } from "./dom.js";

const NEAR_LIMIT = 0.7;
const NO_VALUE = "unknown";
const READINGS = ["running", "controller", "hand", "scene", "tcp", "last-motion", "watched"];
const WHO = { agent: "the agent (unverified)", operator: "an operator", server: "the guard" };
// By the kind of what runs, most pressing first.
const AT_WORK = {
  foreign: ["held", "MOVED BY OTHERS"],
  stopping: ["moving", "STOPPING"],
  arm: ["moving", "MOVING"],
  fingers: ["moving", "FINGERS MOVING"],
  maintenance: ["moving", "RECONFIGURING"],
  controller: ["held", "HANDED OVER"],
};

export function showStatus(frame) {
  const { safety } = frame;
  write(byId("robot"), frame.robot);
  reveal(byId("reality"), safety.simulated ? "SIMULATED" : "REAL ROBOT");
  byId("reality").classList.toggle("real", !safety.simulated);
  byId("dry-run").hidden = !safety.dry_run;
  showState(...stateOf(frame), safety.executing_plan_id ? frame.progress : 0);
  showGauge("force", frame.force_n, frame.max_force_n, "N");
  showGauge("torque", frame.torque_nm, frame.max_torque_nm, "N·m");
  write(byId("tcp"), frame.posture ? `${frame.posture.tcp_m.map(millimetrePlaces).join(", ")} m` : NO_VALUE);
  write(byId("running"), safety.running.join("; ") || (frame.joints_fresh ? "nothing" : NO_VALUE));
  write(byId("controller"), `${frame.controller.name} is ${frame.controller.state}`);
  const opening = frame.opening_m === null ? "" : `, fingers ${Math.round(frame.opening_m * 1000)} mm apart`;
  write(byId("hand"), frame.hand === null ? "no gripper" : frame.hand + opening);
  write(byId("scene"), frame.scene);
  write(byId("watched"), safety.watched.join(", ") || "nothing");
  write(byId("last-motion"), frame.last_result ?? "none");
  showNotices([
    ...safety.problems,
    frame.recording_problem && `Not recorded: ${frame.recording_problem}.`,
    safety.overload && `Overload: ${safety.overload}. Only a move that yields to it will run.`,
    ...safety.not_watched.map((text) => `Not watched: ${text}.`),
    ...safety.outside_envelope.map((text) => `Outside the envelope. ${text}`),
    safety.uncommanded_motion_at && `Something else moved the arm, at ${clockTime(safety.uncommanded_motion_at)}.`,
    safety.speed_override < 1 && `The speed override is ${Math.round(safety.speed_override * 100)} %.`,
    safety.every_motion_asks && !frame.prompts.length && "A motion was denied, so every motion asks until one is approved.",
  ]);
}

/** Old values go, since they would look like present ones. */
export function showLost(why, ageMs) {
  const age = ageMs === null ? "" : ` No data for ${Math.round(ageMs / 1000)} s.`;
  showState("lost", "NO CONNECTION", `${why}${age} STOP may not work.`, 0);
  showGauge("force", null);
  showGauge("torque", null);
  for (const id of READINGS) write(byId(id), NO_VALUE);
  showNotices([]);
}

function stateOf({ safety, prompts, unused_approvals, running_kinds, stopped_by, controller, job }) {
  if (safety.estopped) {
    const source = safety.reason_source;
    const reason = source === "server" ? safety.reason : JSON.stringify(safety.reason);
    const order = stopped_by.length > 1 ? `Stopped by ${stopped_by.map((who) => WHO[who]).join(", then ")}. ` : "";
    const word = running_kinds.includes("foreign") ? "LATCHED, BUT MOVING" : "E-STOP LATCHED";
    return ["latched", word, `${order}By ${WHO[source]}: ${reason}`];
  }
  const kind = Object.keys(AT_WORK).find((each) => running_kinds.includes(each));
  if (kind) return [...AT_WORK[kind], capital(safety.running.join("; "))];
  if (safety.guard_state !== "active") {
    return ["held", safety.guard_state.toUpperCase(), "Only an active guard plans or moves."];
  }
  const noController = controller.state !== "active" && `The trajectory controller is ${controller.state}.`;
  const [word, trouble] =
    [
      ["PROBLEM", safety.problems[0]],
      ["OVERLOAD", safety.overload],
      [`CONTROLLER ${controller.state.toUpperCase()}`, noController],
      ["OUTSIDE THE ENVELOPE", safety.outside_envelope[0]],
    ].find(([, text]) => text) ?? [];
  const also = trouble ? ` ${capital(trouble)}` : "";
  if (prompts.length) return ["asking", "APPROVAL NEEDED", `The agent is waiting for an answer.${also}`];
  if (unused_approvals.length) return ["asking", "APPROVED", `The agent may act on it at any moment.${also}`];
  if (trouble) return ["held", word, trouble];
  const gaps = safety.not_watched.length ? ` Not watched: ${safety.not_watched.map(subject).join(", ")}.` : "";
  if (job) return ["asking", "JOB APPROVED", `The agent may make large motions in its region without asking.${gaps}`];
  return ["ready", "READY", (safety.dry_run ? "Nothing moves in a dry run." : "The agent may move the arm.") + gaps];
}

const capital = (text) => text[0].toUpperCase() + text.slice(1);
const subject = (gap) => gap.split(":")[0];

function showState(state, word, detail, progress) {
  if (document.body.dataset.state !== state) document.body.dataset.state = state;
  write(byId("state"), word);
  write(byId("state-detail"), detail);
  byId("progress").style.width = `${100 * progress}%`;
  const title = `${word} · ${byId("robot").textContent}`;
  if (document.title !== title) document.title = title;
}

function showGauge(id, value, limit, unit) {
  const gauge = byId(id);
  const share = value === null ? 0 : value / limit;
  write(gauge.querySelector("output"), value === null ? "NO READING" : `${value.toFixed(1)} of ${limit} ${unit}`);
  gauge.querySelector(".bar div").style.width = `${Math.round(100 * Math.min(share, 1))}%`;
  const level = value === null ? "none" : share >= 1 ? "over" : share >= NEAR_LIMIT ? "near" : "low";
  if (gauge.dataset.level !== level) gauge.dataset.level = level;
}

function showNotices(candidates) {
  const texts = candidates.filter(Boolean);
  const list = byId("notices");
  if (list.textContent !== texts.join("")) list.replaceChildren(...texts.map((text) => element("li", text)));
}

const millimetrePlaces = (metres) => (Math.round(metres * 1000) / 1000 + 0).toFixed(3);

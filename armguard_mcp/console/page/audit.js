// The audit stream. Every value is boxed apart from its name, so that an agent's text cannot pose as another field.

import { byId, clockTime, element } from "./dom.js";

const KEPT = 200;
const FIRST = ["tool", "outcome", "decision", "result", "source", "operator", "reason", "error", "plan_id", "args"];
const LEFT_OUT = new Set(["format", "text"]);
const ALARMS = new Set(["estop", "collision", "stop_escalated", "uncommanded_motion", "execution_interrupted", "recording_failed"]);
const REFUSALS = new Set(["denied", "declined", "rejected", "error", "aborted"]);

let lastSeq = null;

export function showRecords(records) {
  const list = byId("records");
  for (const record of records) {
    if (lastSeq !== null && record.seq > lastSeq + 1) {
      list.prepend(element("li", `${record.seq - lastSeq - 1} record(s) not shown: see armguard audit show`, "gap"));
    }
    lastSeq = record.seq;
    list.prepend(row(record));
  }
  while (list.children.length > KEPT) list.lastChild.remove();
}

function row({ seq, ts, event, fields }) {
  const refused = [fields.outcome, fields.decision, fields.verdict].some((word) => REFUSALS.has(word));
  const item = element("li", "", ALARMS.has(event) ? "alarm" : refused ? "refused" : "");
  const details = element("span", "", "fields");
  for (const name of new Set([...FIRST, ...Object.keys(fields)])) {
    if (name in fields && !LEFT_OUT.has(name)) details.append(`${name} `, element("bdi", fields[name]), " ");
  }
  const time = clockTime(ts);
  item.append(element("span", seq, "seq"), element("time", time), element("b", event), details);
  item.addEventListener("click", () => item.classList.toggle("whole"));
  return item;
}

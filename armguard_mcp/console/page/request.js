// One request at a time, or the reset. A yes counts only for the card that the operator has had time to see.

import { call } from "./api.js";
import { byId, element, write } from "./dom.js";
import { Reading } from "./sight.js";

const READING_MS = 1000;
const OUTCOME_MS = 8000;
const approve = byId("approve");
const deny = byId("deny");
const name = byId("operator");

let card = null;
let pressed = null;
let pointer = null;
let answered = null;
let outcome = { text: "", until: 0 };
let reset = { event: null, text: null };

name.value = sessionStorage.getItem("operator") ?? "";
name.addEventListener("input", () => sessionStorage.setItem("operator", name.value));
export const operatorName = () => name.value.trim();

for (const type of ["pointermove", "pointerdown"]) {
  addEventListener(type, (event) => {
    pointer = event.pointerType === "touch" ? null : { x: event.clientX, y: event.clientY };
    arm();
  });
}
approve.addEventListener("pointerdown", () => (pressed = approve.disabled ? null : card));
approve.addEventListener("click", (event) => (event.detail === 0 || pressed === card) && answer(true));
deny.addEventListener("click", () => answer(false));
addEventListener("scroll", arm, { capture: true, passive: true });
document.addEventListener("visibilitychange", () => card && (card.shownAt = performance.now()));

/** Shows what this frame asks of the operator, and returns the id of the plan in question. */
export function showRequest(frame) {
  const prompts = frame?.prompts.filter((prompt) => prompt.challenge_id !== answered) ?? [];
  const resetCard = followLatch(frame);
  const next = prompts.length && frame.operator_may_answer ? cardOf(prompts[0]) : resetCard;
  if (next?.key !== card?.key) {
    if (frame && card?.challengeId && !card.sent) report(`${card.name} is no longer open.`);
    else if (next && !next.challengeId) report("");
    replaceCard(next);
  }
  if (card?.challengeId) {
    const more = prompts.length > 1 ? `, ${prompts.length - 1} more waiting` : "";
    write(byId("card-timing"), `expires in ${prompts[0].expires_in_s} s${more}`);
  }
  write(byId("no-request"), idleText(frame));
  showUnused(frame?.unused_approvals ?? []);
  arm();
  return card?.planId ?? [...prompts, ...(frame?.unused_approvals ?? [])].find((each) => each.plan_id)?.plan_id ?? null;
}

/** Lists the approvals that the agent can still use. A row stays the same node, so that a press on it is not lost. */
function showUnused(approvals) {
  const list = byId("approved");
  const rows = new Map([...list.children].map((row) => [row.dataset.id, row]));
  for (const approval of approvals) {
    const row = rows.get(approval.challenge_id) ?? list.appendChild(unusedRow(approval));
    rows.delete(approval.challenge_id);
    write(row.querySelector("b"), `Request ${approval.number} is approved, and usable for ${approval.expires_in_s} s`);
  }
  for (const row of rows.values()) row.remove();
}

function unusedRow({ challenge_id, number, tool, text }) {
  const facts = element("details");
  facts.append(element("summary", tool), ...text.split("\n").slice(1).map(paragraph));
  const button = element("button", "Withdraw");
  button.addEventListener("click", () =>
    call("withdraw", { challenge_id, operator: operatorName() }).then(
      () => report(`The approval of request ${number} is withdrawn.`),
      (error) => report(`Not withdrawn: press STOP if need be. ${error.message}`),
    ),
  );
  const row = element("li");
  row.dataset.id = challenge_id;
  row.append(element("b"), button, facts);
  return row;
}

function idleText(frame) {
  if (!frame) return "Requests cannot be shown without a connection.";
  if (frame.safety.estopped) return "Waiting for the stop to end.";
  if (!frame.operator_may_answer) return "The policy's approval.channels leaves approvals to the client.";
  return "No request is waiting.";
}

function cardOf({ challenge_id, number, text, plan_id }) {
  return { key: challenge_id, challengeId: challenge_id, name: `Request ${number}`, text, planId: plan_id };
}

/** Fetches the reasons for each new e-stop event, and returns their card once they are here. */
function followLatch(frame) {
  const event = frame?.safety.estopped ? frame.safety.estop_event : null;
  if (event !== reset.event) {
    const asked = (reset = { event, text: null });
    if (event !== null) {
      call("reset_prompt").then(
        (reply) => (reply.estop_event === event ? (asked.text = reply.text) : (asked.event = null)),
        () => (asked.event = null),
      );
    }
  }
  return reset.text ? { key: reset.text, estopEvent: event, name: "E-stop", text: reset.text } : null;
}

function replaceCard(next) {
  card = next && { ...next, shownAt: performance.now(), pointerWasAway: false };
  approve.blur();
  byId("card").hidden = byId("buttons").hidden = !card;
  byId("no-request").hidden = Boolean(card);
  byId("request").dataset.kind = !card ? "" : card.challengeId ? "approval" : "reset";
  if (!card) return;
  const [title, ...lines] = card.text.split("\n");
  write(byId("card-name"), card.name);
  write(byId("card-timing"), "");
  write(byId("card-title"), title);
  byId("card-lines").replaceChildren(...lines.map(paragraph));
  byId("card").scrollTop = 0;
  byId("card-name").scrollIntoView({ block: "nearest" }); // the last answer may have left the page scrolled past it
  card.reading = new Reading(byId("card"), [byId("card-title"), ...byId("card-lines").children]);
  write(approve, card.challengeId ? "Approve" : "Reset the e-stop");
  deny.hidden = !card.challengeId;
}

/** The guard writes the start of each line, so only the guard chooses its look. */
function paragraph(line) {
  if (/^(WARNING|DRY RUN):/.test(line)) return element("p", line, "warning");
  if (line.startsWith("Why it asks:")) return element("p", line, "warning why");
  if (line.startsWith("#")) return element("p", line, "reason");
  const [, label, rest] = line.match(/^(Plan(?= )|[A-Za-z '()]{1,32}(?=: )):? (.*)/) ?? [];
  const node = element("p", label ? "" : line, label ? "fact" : "");
  if (label) node.append(element("span", label), element("span", rest));
  return node;
}

/** A pointer that was resting on the button when the card came was aimed at another card. */
function arm() {
  let why = "";
  if (card) {
    const { left, right, top, bottom } = approve.getBoundingClientRect();
    card.pointerWasAway ||= !(pointer?.x >= left && pointer.x <= right && pointer.y >= top && pointer.y <= bottom);
    const isSeen = card.reading.look();
    if (!operatorName()) why = "Enter your name to answer.";
    else if (!isSeen) why = "Part of this has not been in sight. Scroll through all of it to enable the button.";
    else if (!card.pointerWasAway) why = "This is new. Read it, and move the pointer off the button to enable it.";
  }
  const isRead = card && !document.hidden && performance.now() - card.shownAt > READING_MS;
  approve.disabled = !isRead || Boolean(why) || Boolean(card.sent);
  deny.disabled = !operatorName();
  write(byId("hint"), [performance.now() < outcome.until && outcome.text, why].filter(Boolean).join(" "));
}

async function answer(yes) {
  const asked = card;
  if (!asked || asked.sent) return;
  asked.sent = true;
  arm();
  try {
    if (asked.challengeId) {
      await call("answer", { challenge_id: asked.challengeId, approve: yes, operator: operatorName() });
      answered = asked.challengeId;
      const moves = yes && asked.planId ? " The arm may move at any moment." : "";
      report(`${asked.name} ${yes ? "approved" : "denied"}.${moves}`);
    } else {
      await call("reset", { estop_event: asked.estopEvent, operator: operatorName() });
      report("The e-stop was reset.");
    }
  } catch (error) {
    asked.sent = false;
    report(`Not confirmed. ${error.message}`);
  }
}

function report(text) {
  outcome = { text, until: performance.now() + OUTCOME_MS };
}

// The page of past motions. It shows no request, so it does not count as an attached operator.

import { call } from "./api.js";
import { byId, clockTime, element, reveal, write } from "./dom.js";
import { clearPlayer, showMotion } from "./player.js";
import { wireStop } from "./stop.js";

const PATIENCE = { timeoutMs: 60000 };
const RESULTS = { ok: "completed", aborted: "stopped", cancelled: "cancelled", denied: "refused", error: "failed" };
const ALLOWED_BY = { policy: "the policy", job: "an approved job", no_elicitation_client: "the policy, with no human in reach" };

let listing = null;
let chosen = null;

const dayAndTime = (timestamp) => `${timestamp.slice(0, 10)} ${clockTime(timestamp)}`;
const titleOf = (row) => row.goal ?? row.tool ?? (row.pictures ? `${row.pictures} picture(s)` : "pictures");

async function list(after) {
  const asked = (listing = after ? listing : { until: byId("until").value.trim().replace(/^now$/i, "") });
  byId("older").hidden = true;
  try {
    const { rows, has_more } = await call("recordings", { until: asked.until, after }, PATIENCE);
    if (listing !== asked) return;
    if (!after) byId("recordings").replaceChildren();
    byId("recordings").append(...rows.map(item));
    asked.last = rows.at(-1)?.file;
    byId("older").hidden = !has_more;
    reveal(byId("list-notice"), rows.length || after ? null : "Nothing was recorded up to then.");
    if (!after) rows.length ? choose(rows[0]) : choose(null, "No recording is chosen.");
  } catch (error) {
    reveal(byId("list-notice"), error.message);
    if (!chosen) clearPlayer("No recording is chosen.");
  }
}

function item(row) {
  const button = element("button");
  const force = row.peak_force_n === undefined ? "" : `${row.peak_force_n.toFixed(1)} N`;
  const result = row.state === "sealed" ? (RESULTS[row.result] ?? (row.unfinished ? "cut short" : "")) : row.state;
  button.dataset.file = row.file;
  button.append(
    element("time", dayAndTime(row.at)),
    element("span", result, ["", "completed", "dropped"].includes(result) ? "side" : "side bad"),
    element("span", titleOf(row), "what"),
    element("span", force, row.peak_force_n > row.max_force_n ? "side bad" : "side"),
  );
  button.addEventListener("click", () => choose(row));
  const node = element("li");
  node.append(button);
  return node;
}

async function choose(row, notice = "Loading.") {
  chosen = row;
  for (const button of byId("recordings").querySelectorAll("button")) {
    button.setAttribute("aria-current", button.dataset.file === row?.file);
  }
  clearPlayer(notice);
  showDetails(row ?? {});
  if (!row) return;
  try {
    const recording = await call("recording", { file: row.file }, PATIENCE);
    if (chosen !== row) return;
    showDetails(recording);
    if (recording.frames) await showMotion(recording);
    else clearPlayer(recording.tool ? "No joint states were recorded." : "Only pictures: no execution followed them.");
  } catch (error) {
    if (chosen === row) clearPlayer(`This cannot be played. ${error.message}`);
  }
}

function showDetails(shown) {
  const { approval, images = [] } = shown;
  const human = approval?.operator ? JSON.stringify(approval.operator) : "a human";
  write(byId("title"), shown.file ? titleOf(shown) : "");
  const notices = [
    shown.state === "unsealed" && "The audit log has no hash of this yet: the guard is writing it, or crashed.",
    shown.unfinished && `It is cut short: ${shown.unfinished}.`,
    shown.lost_samples && `${shown.lost_samples} samples were lost, since the disk was too slow.`,
    ...(shown.warnings ?? []),
  ];
  byId("notices").replaceChildren(...notices.filter(Boolean).map((text) => element("li", text)));
  const facts = {
    Started: shown.at && dayAndTime(shown.at),
    Result: [RESULTS[shown.result] ?? shown.result, shown.cause].filter(Boolean).join(": "),
    Client: shown.client && JSON.stringify(shown.client),
    Call: [shown.tool, shown.args].filter(Boolean).join(" "),
    "Allowed by": approval && (ALLOWED_BY[approval.via] ?? (approval.via === "human" ? human : approval.via)),
    Setup: shown.setup_hash?.slice(0, 12),
    File: shown.file && shown.file + (shown.images && shown.state === "sealed" ? ", which matches its hash in the log" : ""),
    Pictures: images.length && images.length < shown.pictures && `the last ${images.length} of ${shown.pictures}`,
  };
  const known = Object.entries(facts).filter(([, text]) => text);
  byId("facts").replaceChildren(...known.flatMap(([name, text]) => [element("dt", name), element("dd", text)]));
  byId("pictures").replaceChildren(...images.map(figure));
}

function figure({ source, unix_s, time_s, jpeg_base64 }) {
  const when = time_s === null ? "" : time_s < 0 ? `, ${(-time_s).toFixed(1)} s before` : `, ${time_s.toFixed(1)} s in`;
  const node = element("figure");
  node.append(
    Object.assign(element("img"), { src: `data:image/jpeg;base64,${jpeg_base64}`, alt: `What the agent saw: ${source}` }),
    element("figcaption", `${source}, ${clockTime(new Date(1000 * unix_s).toISOString())}${when}`),
  );
  return node;
}

// A stop leads to the live page, which shows the latch.
wireStop(() => sessionStorage.getItem("operator") ?? "", () => location.assign("./"));
byId("finder").addEventListener("submit", (event) => {
  event.preventDefault();
  list();
});
byId("older").addEventListener("click", () => list(listing.last));
list();

// Plays one recording: the measured arm in the view, and a cursor in the plots. The plots do not need the view.

import { call } from "./api.js";
import { byId, reveal, write } from "./dom.js";
import { Plot } from "./plot.js";

const LOADING_MS = 60000;
const NO_VIEW = "No 3D view, since WebGL 2 is not available. The plots still work.";
const [play, slider] = [byId("play"), byId("time")];

const viewing = import("./view.js").then(({ View }) => new View(byId("canvas"), byId("labels"))).catch(() => null);
let view = null;
let cell = null;
let motion = null;
let plots = [];
let timeS = 0;
let playedAt = null;

for (const button of byId("cameras").children) {
  button.addEventListener("click", () => view?.lookFrom(button.dataset.camera));
}
slider.addEventListener("input", () => seek(slider.valueAsNumber));
play.addEventListener("click", () => {
  if (playedAt !== null) return seek(timeS);
  if (timeS >= motion.end_s) timeS = 0;
  playedAt = performance.now();
  requestAnimationFrame(advance);
});

/** Shows this text in place of any motion. */
export function clearPlayer(notice) {
  motion = playedAt = view = null;
  play.disabled = slider.disabled = true;
  write(play, "Play");
  write(byId("clock"), "");
  for (const id of ["force-plot", "torque-plot"]) byId(id).replaceChildren();
  reveal(byId("view-notice"), notice);
}

export async function showMotion(recording) {
  motion = recording;
  plots = [
    new Plot(byId("force-plot"), "Force", "N", motion.force, motion, seek),
    new Plot(byId("torque-plot"), "Torque", "N·m", motion.torque, motion, seek),
  ];
  slider.max = Math.ceil(1000 * motion.end_s) / 1000;
  play.disabled = slider.disabled = false;
  write(byId("objects-key"), `objects${motion.objects_not_shown ? ` (${motion.objects_not_shown} more are NOT drawn)` : ""}`);
  seek(0);
  let notice = NO_VIEW;
  try {
    const drawer = await viewing;
    const { setup_hash } = recording;
    if (drawer && cell?.cell_id !== setup_hash) cell = await call("setup", { setup_hash }, { timeoutMs: LOADING_MS });
    if (motion !== recording) return;
    view = drawer;
    view?.showCell(cell);
    view?.showPlan(motion.plan);
    view?.showMarks(motion.job_region_m ? [{ name: "job", corners: motion.job_region_m }] : [], motion.hits);
  } catch (error) {
    notice = `The cell cannot be drawn: ${error.message}`;
  }
  if (motion === recording) view ? show() : reveal(byId("view-notice"), notice);
}

function seek(toS) {
  playedAt = null;
  timeS = Math.min(Math.max(toS, 0), motion.end_s);
  show();
}

function advance() {
  if (playedAt === null) return;
  const now = performance.now();
  timeS = Math.min(timeS + (now - playedAt) / 1000, motion.end_s);
  playedAt = timeS < motion.end_s ? now : null;
  show();
  requestAnimationFrame(advance);
}

function show() {
  const step = motion.steps.findLast(({ time_s }) => time_s <= timeS) ?? motion.steps[0];
  write(play, playedAt === null ? "Play" : "Pause");
  write(byId("clock"), `${step ? `${step.name}\n` : ""}${timeS.toFixed(2)} of ${motion.end_s.toFixed(2)} s`);
  slider.value = timeS;
  for (const plot of plots) plot.showTime(timeS);
  if (!view) return;
  const frame = motion.frames[Math.round((timeS / motion.end_s) * (motion.frames.length - 1))];
  view.showPosture(frame);
  view.showObjects([...motion.scenes[frame.scene].map((index) => motion.objects[index]), ...frame.objects], motion.forms);
  reveal(byId("view-notice"), view.failed ? NO_VIEW : null);
}

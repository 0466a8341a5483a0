// The page's side of the 3D view: the camera, the labels and a plan's playback. It draws only after a change.

import * as THREE from "three";
import { pause } from "./api.js";
import { element } from "./dom.js";
import { OrbitControls } from "./three/OrbitControls.js";

const EYES = { oblique: [0.5, -1, 0.48], top: [0, -0.001, 1], side: [0, -1, 0.03], front: [1, 0, 0.03] };
const LONGEST_PLAYBACK_S = 8;
const REST_AT_END_S = 1;
const LEAST_PAUSE_MS = 30;
const LONGEST_PAUSE_MS = 500;
const STILL = 5e-4;

const painterUrl = globalThis.trustedTypes?.createPolicy("painter", { createScriptURL: () => "painter.js" });

export class View {
  /** Whether WebGL is missing, or the browser has taken it away. */
  failed = false;
  caption = null;
  #painter = new Worker(painterUrl?.createScriptURL("") ?? "painter.js", { type: "module" });
  #camera = new THREE.PerspectiveCamera(28, 1, 0.05, 100);
  #eye = "oblique";
  #shownPoints = [];
  #labels = { cell: [], objects: [], plan: [], marks: [] };
  #cell = null;
  #plan = null;
  #playback = null;
  #poses = null;
  #objects = null;
  #forms = null;
  #marks = null;
  #changes = null;
  #drawing = false;
  #sentAt = null;
  #controls;
  #overlay;

  constructor(canvas, overlay) {
    this.#overlay = overlay;
    this.#painter.addEventListener("error", () => (this.failed = true));
    this.#camera.up.set(0, 0, 1);
    this.#controls = new OrbitControls(this.#camera, canvas);
    this.#controls.addEventListener("change", () => this.#change({}));
    this.#controls.addEventListener("start", () => (this.#eye = null));
    new ResizeObserver(() => this.#resize(canvas.clientWidth, canvas.clientHeight)).observe(canvas);
    this.#change({ canvas: canvas.transferControlToOffscreen() });
  }

  /** How long the picture has been waiting for a change. */
  get behindMs() {
    return this.#sentAt === null ? 0 : performance.now() - this.#sentAt;
  }

  showCell(cell) {
    if (cell === this.#cell) return;
    this.showPlan(null);
    this.#cell = cell;
    this.#poses = this.#objects = null;
    const reach = cell.reach_m;
    this.#shownPoints = [new THREE.Vector3(), new THREE.Vector3(0, 0, 0.6 * reach)];
    for (const { outline } of cell.solids) {
      for (let index = 0; index < outline.length; index += 3) {
        // A wall may run far beyond the arm, which would shrink to a dot.
        this.#shownPoints.push(new THREE.Vector3().fromArray(outline, index).clampScalar(-reach, reach));
      }
    }
    const named = cell.solids.filter(({ kind }) => kind !== "workspace");
    const z = cell.floor_z_m ?? 0;
    this.#labels.cell = [
      label("+x", [0.73 * reach, 0, z], "axis"),
      label("+y", [0, 0.73 * reach, z], "axis"),
      label(cell.floor_z_m === null ? "no floor is set" : `floor, z = ${z} m`, [-0.1 * reach, -0.3 * reach, z], "axis"),
      ...named.map(({ name, top_m, kind }) => label(name, top_m, kind)),
    ];
    this.#change({ cell, posture: null });
    this.lookFrom(this.#eye ?? "oblique");
  }

  showObjects(objects, forms) {
    if (forms && forms !== this.#forms) this.#change({ forms: (this.#forms = forms) });
    const text = JSON.stringify(objects);
    if (text === this.#objects) return;
    this.#objects = text;
    this.#labels.objects = objects.map(({ name, top_m }) => label(name, top_m, "object"));
    this.#change({ objects });
  }

  /** Draws named boxes, each by two corners, and the places at which the arm has hit something. */
  showMarks(regions, hits) {
    const text = JSON.stringify([regions, hits]);
    if (text === this.#marks) return;
    this.#marks = text;
    this.#labels.marks = [
      ...regions.map(({ name, corners: [low, high] }) => label(name, [high[0], low[1], low[2]], "region")),
      ...hits.map(({ position_m }) => label("collision", position_m, "hit")),
    ];
    this.#change({ marks: { regions, hits } });
  }

  showPosture(posture) {
    const numbers = posture.poses.flat();
    if (this.#poses?.every((number, index) => Math.abs(number - numbers[index]) < STILL)) return;
    this.#poses = numbers;
    this.#change({ posture });
  }

  /** Draws a plan's path, end and closest approach. While it waits for an answer, a ghost plays it over and over. */
  showPlan(plan, isPending = false) {
    if (plan === this.#plan && Boolean(plan && isPending) === Boolean(this.#playback)) return;
    this.#plan = plan;
    this.#playback = this.caption = null;
    this.#labels.plan = [];
    if (plan?.closest?.line_m.length) {
      const { line_m, distance_m, time_s } = plan.closest;
      const text = `closest: ${Math.round(distance_m * 1000)} mm at ${time_s.toFixed(1)} s`;
      this.#labels.plan = [label(text, line_m, "gap")];
    }
    if (plan && isPending) {
      const durationS = plan.steps.reduce((sum, step) => sum + step.duration_s, 0);
      const speed = Math.max(1, Math.ceil(durationS / LONGEST_PLAYBACK_S));
      this.#playback = { durationS, speed, startedAt: performance.now() };
    }
    this.#change({ plan, ghost: null });
  }

  /** Looks from a side, as near as shows the workspace and the zones. */
  lookFrom(eye) {
    this.#eye = eye;
    if (!this.#cell) return;
    const camera = this.#camera;
    const back = new THREE.Vector3(...EYES[eye]).normalize();
    const right = camera.up.clone().cross(back).normalize();
    const up = back.clone().cross(right);
    const slope = 0.92 * Math.tan(THREE.MathUtils.degToRad(camera.fov / 2));
    // Along one screen axis: the eye at which two opposite edges of the picture just touch the points.
    const fit = (axis, spread) => {
      const [high, low] = [1, -1].map((sign) =>
        this.#shownPoints.reduce((most, at) => Math.max(most, sign * at.dot(axis) + spread * at.dot(back)), -Infinity),
      );
      return { across: (high - low) / 2, away: (high + low) / (2 * spread) };
    };
    const [wide, tall] = [fit(right, slope * camera.aspect), fit(up, slope)];
    const middle = new THREE.Box3().setFromPoints(this.#shownPoints).getCenter(new THREE.Vector3());
    const ahead = right.multiplyScalar(wide.across).addScaledVector(up, tall.across);
    this.#controls.target.copy(ahead).addScaledVector(back, middle.dot(back));
    camera.position.copy(ahead).addScaledVector(back, Math.max(wide.away, tall.away));
    this.#controls.update();
    this.#change({});
  }

  #resize(width, height) {
    if (!width || !height) return;
    this.#camera.aspect = width / height;
    this.#camera.updateProjectionMatrix();
    this.#change({ size: [width, height].map((side) => Math.round(side * Math.min(devicePixelRatio, 2))) });
    if (this.#eye) this.lookFrom(this.#eye);
  }

  #change(changes) {
    this.#changes = { ...this.#changes, ...changes };
    if (!this.#drawing) this.#drawChanges();
  }

  /** One frame at a time, with a rest as long as the frame, which leaves the processor to the guard. */
  async #drawChanges() {
    this.#drawing = true;
    while (this.#changes) {
      await new Promise(requestAnimationFrame);
      const camera = this.#camera.clone();
      camera.updateMatrixWorld();
      const changes = { ...this.#changes, eye: camera.matrix.toArray(), projection: camera.projectionMatrix.toArray() };
      if (this.#playback) changes.ghost = this.#play();
      this.#changes = this.#playback && {};
      const labels = Object.values(this.#labels).flat();
      this.#sentAt = performance.now();
      this.#painter.postMessage(changes, changes.canvas ? [changes.canvas] : []);
      const { data } = await new Promise((resolve) => (this.#painter.onmessage = resolve));
      const tookMs = this.behindMs;
      this.#sentAt = null;
      this.failed = !data.drawn;
      if (this.failed) this.#changes ??= {};
      this.#overlay.replaceChildren(...labels.filter((each) => place(each, camera)).map(({ node }) => node));
      hideCrowded(this.#overlay.children);
      await pause(this.failed ? LONGEST_PAUSE_MS : THREE.MathUtils.clamp(tookMs, LEAST_PAUSE_MS, LONGEST_PAUSE_MS));
    }
    this.#drawing = false;
  }

  /** Returns the ghost's poses now. */
  #play() {
    const { durationS, speed, startedAt } = this.#playback;
    const loopS = durationS / speed + REST_AT_END_S;
    const timeS = Math.min((((performance.now() - startedAt) / 1000) % loopS) * speed, durationS);
    const pace = speed > 1 ? `${speed} times as fast as it will run` : "at its real speed";
    this.caption = `Preview, ${pace}: ${timeS.toFixed(1)} of ${durationS.toFixed(1)} s`;
    let leftS = timeS;
    for (const { duration_s, postures } of this.#plan.steps) {
      if (leftS < duration_s) return postures[Math.round((leftS / duration_s) * (postures.length - 1))];
      leftS -= duration_s;
    }
    return this.#plan.steps.at(-1).postures.at(-1);
  }
}

function label(text, point, kind) {
  return { node: element("span", text, kind), point: new THREE.Vector3().fromArray(point) };
}

/** Moves a label to its point, and says whether that is in the picture. */
function place({ node, point }, camera) {
  const { x, y, z } = point.clone().project(camera);
  Object.assign(node.style, { left: `${50 + 50 * x}%`, top: `${50 - 50 * y}%` });
  return Math.max(Math.abs(x), Math.abs(y), Math.abs(z)) < 1;
}

/** Names printed over each other cannot be read, so an object's name gives way to any other label. */
function hideCrowded(nodes) {
  const boxes = [...nodes].map((node) => ({ node, at: node.getBoundingClientRect() }));
  const shown = boxes.filter(({ node }) => node.className !== "object").map(({ at }) => at);
  for (const { node, at } of boxes.filter(({ node }) => node.className === "object")) {
    const isCrowded = shown.some((o) => at.left < o.right && o.left < at.right && at.top < o.bottom && o.top < at.bottom);
    node.style.visibility = isCrowded ? "hidden" : "";
    if (!isCrowded) shown.push(at);
  }
}

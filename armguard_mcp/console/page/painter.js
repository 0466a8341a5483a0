// A worker that draws the cell. However slow the graphics are, the page and its stop button never wait for them.
// Each message holds what has changed, and is answered once it is drawn.

import { Figure, ball, discard, floor, lines, tube, veil } from "./shapes.js";
import * as THREE from "./three/three.module.min.js";

const COLOURS = {
  arm: 0xe9edf2, plan: 0x4da3ff, zone: 0xff5c5c, people: 0xff73d9, slow: 0xf2e36b, workspace: 0x2f9e6c, gap: 0xffc53d,
  object: 0xb08d6a, region: 0xb794ff, hit: 0xff8a1f,
};
const FILL_OPACITY = { zone: 0.14, people: 0.2, slow: 0.07, region: 0.08, hit: 0.45 };
const GRID_M = 0.1;

const camera = new THREE.PerspectiveCamera();
const lamp = new THREE.DirectionalLight(0xffffff, 2.1);
lamp.position.set(-1, 1.6, 1);
camera.add(lamp, lamp.target);
const cellGroup = new THREE.Group();
const planGroup = new THREE.Group();
const objectGroup = new THREE.Group();
const markGroup = new THREE.Group();
const scene = new THREE.Scene().add(new THREE.AmbientLight(0xffffff, 0.75), camera);
scene.add(cellGroup, planGroup, objectGroup, markGroup);

let renderer, cell, arm, tcp, ghost, objectFigure, formsShown;
let objects = [];
let forms = {};

function buildCell() {
  discard(cellGroup);
  arm = new Figure(cell.parts, COLOURS.arm, { heldColor: COLOURS.object });
  tcp = ball([0, 0, 0], COLOURS.workspace, 0.006 * cell.reach_m);
  cellGroup.add(arm, tcp);
  for (const { kind, triangles, outline } of cell.solids) {
    cellGroup.add(lines(outline, COLOURS[kind]));
    if (FILL_OPACITY[kind]) cellGroup.add(veil(triangles, COLOURS[kind], FILL_OPACITY[kind]));
  }
  const half = Math.ceil((0.7 * cell.reach_m) / GRID_M) * GRID_M;
  const grid = [];
  for (let at = -half; at < half + GRID_M / 2; at += GRID_M) {
    grid.push(at, -half, 0, at, half, 0, -half, at, 0, half, at, 0);
  }
  const axes = [0, 0, 0, half, 0, 0, 0, 0, 0, 0, half, 0];
  const ground = new THREE.Group().add(lines(grid, 0x2d3540), lines(axes, 0x7a8798));
  if (cell.floor_z_m !== null) ground.add(floor(2 * half, 0x1d242d));
  ground.position.z = cell.floor_z_m ?? 0;
  cellGroup.add(ground);
}

/** An object that is no plain box is translucent, since it may enclose the arm. It shows once its form has come. */
function showObjects(hasNewForms) {
  const wanted = JSON.stringify(objects.map(({ form }) => form));
  if (hasNewForms || wanted !== formsShown) {
    formsShown = wanted;
    discard(objectGroup);
    const parts = objects.map(({ form }) => (form ? { triangles: forms[form] ?? [], swept: true } : cell.parts.at(-1)));
    objectFigure = new Figure(parts, COLOURS.object);
    objectGroup.add(objectFigure);
  }
  objectFigure.pose(objects.map(({ pose }) => pose));
}

function buildPlan(plan) {
  discard(planGroup);
  if (!plan) return;
  const width = 0.003 * cell.reach_m;
  for (const { path_m } of plan.steps) {
    planGroup.add(tube(path_m, COLOURS.plan, width), ball(path_m.slice(-3), COLOURS.plan, 3 * width));
  }
  const parts = [...cell.parts, ...plan.attached];
  ghost = new Figure(parts, COLOURS.plan, { opacity: 0.7, layer: "ghost" });
  const goal = new Figure(parts, COLOURS.plan, { opacity: 0.22, layer: "goal" });
  planGroup.add(ghost, goal.pose(plan.steps.at(-1).postures.at(-1)));
  const gap = plan.closest?.line_m;
  if (gap?.length) {
    planGroup.add(tube(gap, COLOURS.gap, 0.7 * width));
    planGroup.add(ball(gap.slice(0, 3), COLOURS.gap, 2 * width), ball(gap.slice(3), COLOURS.gap, 2 * width));
  }
}

function buildMarks({ regions, hits }) {
  discard(markGroup);
  const numbers = (geometry) => (geometry.index ? geometry.toNonIndexed() : geometry).getAttribute("position").array;
  for (const { corners: [low, high] } of regions) {
    const box = new THREE.BoxGeometry(...high.map((side, axis) => side - low[axis]));
    box.translate(...high.map((side, axis) => (side + low[axis]) / 2));
    markGroup.add(lines(numbers(new THREE.EdgesGeometry(box)), COLOURS.region));
    markGroup.add(veil(numbers(box), COLOURS.region, FILL_OPACITY.region));
  }
  for (const { position_m, radius_m } of hits) {
    const sphere = new THREE.SphereGeometry(radius_m, 16, 10).translate(...position_m);
    markGroup.add(veil(numbers(sphere), COLOURS.hit, FILL_OPACITY.hit), ball(position_m, COLOURS.hit, radius_m / 5));
  }
}

function draw(changes) {
  if (changes.canvas) renderer = new THREE.WebGLRenderer({ canvas: changes.canvas, antialias: true, alpha: true });
  if (changes.size) renderer.setSize(...changes.size, false);
  if (changes.cell) {
    cell = changes.cell;
    buildCell();
  }
  if ("plan" in changes) buildPlan(changes.plan);
  if (changes.marks) buildMarks(changes.marks);
  objects = changes.objects ?? objects;
  forms = changes.forms ?? forms;
  if (changes.objects || changes.forms) showObjects(Boolean(changes.forms));
  if (changes.posture) {
    arm.pose(changes.posture.poses);
    tcp.position.fromArray(changes.posture.tcp_m);
  }
  if (changes.ghost) ghost.pose(changes.ghost);
  camera.matrix.fromArray(changes.eye).decompose(camera.position, camera.quaternion, camera.scale);
  camera.projectionMatrix.fromArray(changes.projection);
  renderer.render(scene, camera);
  const gl = renderer.getContext();
  gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4)); // returns once the frame is finished
  return !gl.isContextLost();
}

addEventListener("message", ({ data }) => postMessage({ drawn: draw(data) }));

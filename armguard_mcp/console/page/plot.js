// A measured load over time, against its limit, which can differ from step to step.

import { element, write } from "./dom.js";

// With no sample for this long the sensor was silent, and the line is broken.
const LEAST_GAP_S = 0.25;

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

export class Plot {
  #series;
  #unit;
  #endS;
  #gapS;
  #reading = element("b");
  #cursor = element("div", "", "cursor");

  /** `seek` is given the time that the pointer picks. */
  constructor(box, name, unit, series, { end_s, steps }, seek) {
    const { times_s, values, limits } = series;
    [this.#series, this.#unit, this.#endS] = [series, unit, end_s];
    this.#gapS = Math.max(LEAST_GAP_S, (3 * end_s) / 1000);
    const peak = Math.max(...values.map((value) => value ?? -1));
    const limit = limits[0][1];
    const top = Math.max(...limits.map(([, each]) => 1.5 * each), 1.05 * peak);
    const x = (timeS) => ((1000 * timeS) / end_s).toFixed(2);
    const y = (value) => (100 - (99 * value) / top).toFixed(2);
    const joins = (index) => values[index - 1] != null && times_s[index] - times_s[index - 1] < this.#gapS;
    const line = values.map((value, at) => (value === null ? "" : `${joins(at) ? "L" : "M"}${x(times_s[at])} ${y(value)}`));
    const told = peak < 0 ? "not measured" : `peak ${peak.toFixed(1)} ${unit} at ${times_s[values.indexOf(peak)].toFixed(2)} s`;

    const svg = shape("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img" });
    svg.setAttribute("aria-label", `${name}: ${told}, limit ${limit} ${unit}`);
    svg.append(
      shape("path", { class: "steps", d: steps.map(({ time_s }) => `M${x(time_s)} 0V100`).join("") }),
      shape("path", { class: "limit", d: `M0 ${y(limit)}${limits.map(([fromS, each]) => `H${x(fromS)}V${y(each)}`).join("")}H1000` }),
      shape("path", { class: "measured", d: line.join("") }),
    );
    const names = limits.map(([fromS, each]) => {
      const node = element("span", `limit ${each} ${unit}`, "limit-name");
      Object.assign(node.style, { top: `${y(each)}%`, left: `${Math.min(85, (100 * fromS) / end_s)}%` });
      return node;
    });
    const area = element("div", "", "area");
    area.append(svg, ...names, this.#cursor);
    const pick = (event) => {
      const { left, width } = area.getBoundingClientRect();
      if (event.buttons) seek((end_s * (event.clientX - left)) / width);
    };
    for (const type of ["pointerdown", "pointermove"]) area.addEventListener(type, pick);
    const [caption, now] = [element("p", "", "caption"), element("span", `${name} `)];
    now.append(this.#reading);
    caption.append(now, element("span", told, "peak"));
    box.replaceChildren(caption, area);
  }

  showTime(timeS) {
    const { times_s, values } = this.#series;
    const index = Math.max(0, times_s.findLastIndex((each) => each <= timeS));
    const value = Math.abs(timeS - times_s[index]) < this.#gapS ? values[index] : null;
    write(this.#reading, value === null ? "no reading" : `${value.toFixed(1)} ${this.#unit}`);
    this.#cursor.style.left = `${(100 * timeS) / this.#endS}%`;
  }
}

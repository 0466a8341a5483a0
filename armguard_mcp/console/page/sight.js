// What is really on the screen, after scrolling and pinch zoom.

import { byId } from "./dom.js";

const SLACK_PX = 2;

/** Follows which lines in a box have been in sight. A line can be taller than the screen, so each end counts apart. */
export class Reading {
  #box;
  #unseen;

  constructor(box, lines) {
    this.#box = box;
    this.#unseen = lines.flatMap((line) => [[line, "top"], [line, "bottom"]]);
  }

  /** Notes what is in sight now. Returns whether every line has been, and some of the box still is. */
  look() {
    const { offsetLeft, offsetTop, width, height } = visualViewport;
    const boxes = [this.#box, this.#box.closest("aside")].map((node) => node.getBoundingClientRect());
    const header = document.querySelector("header").getBoundingClientRect();
    const top = Math.max(offsetTop, header.bottom, ...boxes.map((box) => box.top));
    const bottom = Math.min(offsetTop + height, ...boxes.map((box) => box.bottom));
    if (document.hidden || bottom <= top) return false;
    this.#unseen = this.#unseen.filter(([line, end]) => {
      const at = line.getBoundingClientRect();
      const fitsAcross = at.left >= offsetLeft - SLACK_PX && at.right <= offsetLeft + width + SLACK_PX;
      return !(fitsAcross && at[end] >= top - SLACK_PX && at[end] <= bottom + SLACK_PX);
    });
    return this.#unseen.length === 0;
  }
}

/** Pinch zoom moves even a sticky header off the screen, so STOP then follows the corner of what is shown. */
export function keepStopInSight() {
  const stop = byId("stop");
  const follow = () => {
    const { offsetLeft, offsetTop, width, scale } = visualViewport;
    const isZoomed = scale > 1.01 || offsetTop > SLACK_PX;
    stop.classList.toggle("floating", isZoomed);
    const corner = `translate(${offsetLeft + width}px, ${offsetTop}px)`;
    stop.style.transform = isZoomed ? `${corner} scale(${1 / scale}) translate(calc(-100% - 8px), 8px)` : "";
  };
  for (const type of ["resize", "scroll"]) visualViewport.addEventListener(type, follow);
  follow();
}

// The episode's player. The cursor, the numbers and the pictures all move at once, when every camera has its frame.

import { Camera } from "./camera.js";
import { isTaken } from "./common.js";
import { Plot } from "./plot.js";

const byId = (id) => document.getElementById(id);

export class Player {
  /** The row that was last asked for. It is on the screen a moment later. */
  row = 0;
  #shown = null;
  #seeking = null;
  #playing = null;
  #subtasks = [];

  constructor(element) {
    this.element = element;
    const playback = JSON.parse(byId("playback").textContent);
    this.rows = playback.rows;
    this.fps = playback.fps;
    [this.firstRecorded, this.lastRecorded, this.step] = playback.recorded;
    const figures = [...element.querySelectorAll(".camera")];
    this.cameras = figures.map((figure, index) => new Camera(figure, playback.cameras[index], this.fps));
    this.plots = [...element.querySelectorAll(".plot")].map((plot, index) => new Plot(plot, playback.plots[index]));
    element.style.setProperty("--rows", this.rows);
    this.#listen();
    this.#loadSubtasks(playback.subtasks);
    this.#goTo(Number(new URLSearchParams(location.hash.slice(1)).get("row")) || 0);
  }

  /** The recording's first and last row that a row here stands for. */
  recordedRows(row) {
    const first = this.firstRecorded + row * this.step;
    return [first, Math.min(first + this.step - 1, this.lastRecorded)];
  }

  /** Shades what lies outside those rows of the recording. */
  markKept(first, last) {
    const share = (recorded) => Math.min(1, Math.max(0, (recorded - this.firstRecorded) / this.step / this.rows));
    this.element.style.setProperty("--kept-from", share(first));
    this.element.style.setProperty("--kept-to", last >= this.lastRecorded ? 1 : share(last + 1));
  }

  pauseAt(row) {
    this.#playing = null;
    byId("play").textContent = "Play";
    this.#goTo(row);
  }

  /** It keeps time, and leaves out rows if the machine cannot decode them all. */
  async #play() {
    const playing = (this.#playing = {});
    byId("play").textContent = "Pause";
    await this.#goTo(this.row === this.rows - 1 ? 0 : this.row);
    let position = this.row;
    let before = performance.now();
    while (this.#playing === playing && this.row < this.rows - 1) {
      await new Promise(requestAnimationFrame);
      if (this.#playing !== playing) return;
      const now = performance.now();
      position += (Math.min(now - before, 250) / 1000) * this.fps * byId("speed").value;
      before = now;
      await this.#goTo(Math.floor(position));
    }
    if (this.#playing === playing) this.pauseAt(this.row);
  }

  #goTo(row) {
    this.row = Math.min(this.rows - 1, Math.max(0, row));
    this.#seeking ??= this.#catchUp().finally(() => {
      this.#seeking = null;
      if (this.#shown !== this.row) this.#goTo(this.row);
    });
    return this.#seeking;
  }

  async #catchUp() {
    const row = this.row;
    if (row === this.#shown) return;
    await Promise.all(this.cameras.map((camera) => camera.seek(row)));
    this.#shown = row;
    for (const camera of this.cameras) camera.draw();
    for (const plot of this.plots) plot.show(row);
    this.element.style.setProperty("--row", row);
    byId("timeline").ariaValueNow = row;
    if (document.activeElement !== byId("row")) byId("row").value = row;
    const [recorded] = this.recordedRows(row);
    const differs = this.firstRecorded !== 0 || this.step !== 1;
    const time = `of ${this.rows - 1} · ${(row / this.fps).toFixed(2)} s`;
    byId("clock").textContent = differs ? `${time} · row ${recorded} of the recording` : time;
    this.#nameSubtask();
  }

  #listen() {
    const toggle = () => (this.#playing ? this.pauseAt(this.row) : this.#play());
    byId("play").addEventListener("click", toggle);
    byId("back").addEventListener("click", () => this.pauseAt(this.row - 1));
    byId("forward").addEventListener("click", () => this.pauseAt(this.row + 1));
    byId("row").addEventListener("focus", () => this.pauseAt(this.row));
    byId("row").addEventListener("input", ({ target }) => this.pauseAt(Math.round(target.value)));
    byId("row").addEventListener("blur", ({ target }) => (target.value = this.row));
    for (const { figure } of this.cameras) {
      figure.querySelector("button").addEventListener("click", () => figure.classList.toggle("large"));
    }
    for (const track of this.element.querySelectorAll(".track")) {
      const scrub = ({ clientX }) => {
        const { left, width } = track.getBoundingClientRect();
        this.pauseAt(Math.floor(((clientX - left) / width) * this.rows));
      };
      track.addEventListener("pointerdown", (event) => {
        track.setPointerCapture(event.pointerId);
        scrub(event);
      });
      track.addEventListener("pointermove", (event) => track.hasPointerCapture(event.pointerId) && scrub(event));
    }
    addEventListener("keydown", (event) => {
      const stride = event.shiftKey ? 10 : 1;
      const row = { ArrowLeft: this.row - stride, ArrowRight: this.row + stride, Home: 0, End: this.rows - 1 }[event.key];
      if (row === undefined || isTaken(event)) return;
      event.preventDefault();
      this.pauseAt(row);
    });
  }

  async #loadSubtasks(known) {
    const spans = known ?? (await fetch(this.element.dataset.subtasks).then((answer) => answer.json(), () => null));
    if (!spans) {
      byId("subtask").textContent = "Subtasks cannot be shown: the recording is out of reach, or has changed.";
      return;
    }
    this.#subtasks = spans;
    spans.forEach(([row, text], index) => {
      if (!text) return;
      const end = spans[index + 1]?.[0] ?? this.rows;
      const span = Object.assign(document.createElement("span"), { textContent: text, title: text });
      span.style.left = `${(100 * row) / this.rows}%`;
      span.style.width = `${(100 * (end - row)) / this.rows}%`;
      byId("timeline").append(span);
    });
    this.#nameSubtask();
  }

  #nameSubtask() {
    if (!this.#subtasks.length) return;
    const text = this.#subtasks.findLast(([row]) => row <= this.#shown)?.[1];
    byId("subtask").textContent = `Subtask: ${text || "none"}`;
  }
}

// One camera of the player. Its video never plays by itself: it is asked for one frame at a time, so that all cameras
// and the plots show the same row, and a packed file never runs on into the next episode.

const LOOKS_AT_MOST = 100;
const FIRST_PICTURE_MS = 3000;

/** Resolves to whether the event came before an error. */
function settled(video, name) {
  const done = new AbortController();
  return new Promise((resolve) => {
    video.addEventListener(name, () => resolve(true), { signal: done.signal });
    video.addEventListener("error", () => resolve(false), { signal: done.signal });
  }).finally(() => done.abort());
}

/** Until its first picture a video draws black, which cannot be told from frame 0 by its time. */
function firstPicture(video) {
  return new Promise((resolve) => (video.requestVideoFrameCallback ? video.requestVideoFrameCallback(resolve) : resolve()));
}

export class Camera {
  #video = null;
  #firstPicture = null;
  #first = 0;
  #sources;

  constructor(figure, described, fps) {
    this.figure = figure;
    this.canvas = figure.querySelector("canvas");
    this.fps = fps;
    this.codec = described.codec;
    this.#sources = [
      { address: described.address, first: described.first, loading: "", note: "" },
      {
        address: described.playable,
        first: 0,
        loading: `This browser cannot play its ${this.codec}. Making a copy…`,
        note: `A copy, since this browser cannot play its ${this.codec}.`,
      },
    ];
  }

  /** Makes that row's frame ready for `draw`. */
  async seek(row) {
    while (this.#video || (await this.#openNext())) {
      if (await this.#seekFrame(this.#first + row)) return;
      this.#video = null;
    }
  }

  draw() {
    const { width, height } = this.canvas;
    const context = this.canvas.getContext("2d");
    if (this.#video) context.drawImage(this.#video, 0, 0, width, height);
    else context.clearRect(0, 0, width, height);
  }

  async #openNext() {
    for (let source; (source = this.#sources.shift()); ) {
      this.#say(source.loading);
      const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true, src: source.address });
      video.load();
      this.#firstPicture = firstPicture(video);
      if ((await settled(video, "loadedmetadata")) && video.videoWidth) {
        this.#video = video;
        this.#first = source.first;
        this.#say(source.note);
        return true;
      }
    }
    this.#say(
      `Cannot be played: the file is missing or damaged, or this browser has neither ${this.codec} nor VP9. ` +
        "sim-assets validate checks the dataset.",
    );
    return false;
  }

  async #seekFrame(frame) {
    const video = this.#video;
    if (video.error || frame / this.fps >= video.duration) return false;
    video.currentTime = (frame + 0.5) / this.fps; // the middle of the frame, so that no rounding picks its neighbour
    if (!(await settled(video, "seeked"))) return false;
    if (this.#firstPicture) {
      await Promise.race([this.#firstPicture, new Promise((resolve) => setTimeout(resolve, FIRST_PICTURE_MS))]);
      this.#firstPicture = null;
    }
    // The picture can arrive a moment after the event.
    for (let look = 0; look < LOOKS_AT_MOST && !this.#holds(frame); look++) {
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
    return true;
  }

  #holds(frame) {
    if (!window.VideoFrame) return true;
    try {
      const held = new VideoFrame(this.#video);
      const number = Math.floor((held.timestamp / 1e6) * this.fps + 0.25);
      held.close();
      return number === frame;
    } catch {
      return false; // it has no picture yet
    }
  }

  #say(text) {
    this.figure.querySelector("[role=status]").textContent = text;
  }
}

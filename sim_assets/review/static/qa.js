// The QA page: choosing a frame, the slider, and promoting.

import { post } from "./common.js";

const byId = (id) => document.getElementById(id);

const thumbnails = [...document.querySelectorAll(".thumbnails button")];
const frames = [...document.querySelectorAll(".frame")];
thumbnails.forEach((thumbnail, chosen) => {
  thumbnail.addEventListener("click", () => {
    thumbnails.forEach((other, index) => (other.ariaPressed = String(index === chosen)));
    frames.forEach((frame, index) => (frame.hidden = index !== chosen));
  });
});

for (const slider of document.querySelectorAll(".wipe input")) {
  slider.addEventListener("input", () => slider.parentElement.style.setProperty("--at", `${slider.value}%`));
}

byId("promote")?.addEventListener("click", () => byId("promoting").showModal());
byId("confirm")?.addEventListener("click", async ({ target }) => {
  const dialog = byId("promoting");
  const { post: address, kind, name, shown } = dialog.dataset;
  target.disabled = true;
  const golden = await post(address, { kind, name, shown }, dialog.querySelector("[role=alert]"));
  target.disabled = false;
  if (!golden) return;
  dialog.close();
  byId("promote").disabled = true;
  byId("promoted").textContent = `Promoted: ${golden.name} is at ${golden.version}. The next run judges this again.`;
  byId("promoted").hidden = false;
});

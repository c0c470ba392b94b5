// The episode page: its player, its edits, and the wait for the version that has them.

import { post } from "./common.js";
import { Player } from "./player.js";

const ASK_EVERY_MS = 3000;
const byId = (id) => document.getElementById(id);
const player = byId("player") && new Player(byId("player"));

async function edit(body) {
  const { post: address, episode } = byId("edits").dataset;
  if (await post(address, { episode_id: episode, ...body }, byId("edits").querySelector("[role=alert]"))) {
    if (player) history.replaceState(null, "", `#row=${player.row}`);
    location.reload();
  }
}

/** `changes` makes the keys of an edit from the form's fields. */
function onSubmit(id, changes) {
  byId(id)?.addEventListener("submit", (event) => {
    event.preventDefault();
    edit({ changes: changes(event.target.elements) });
  });
}

onSubmit("instruction", ({ text }) => ({ instruction: text.value }));
byId("instruction-text")?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("instruction").requestSubmit();
});
onSubmit("paraphrase", ({ text }) => ({ paraphrases: [text.value] }));
onSubmit("outcome", ({ outcome }) => ({ outcome: outcome.value || null }));
onSubmit("trim", ({ first, last }) => {
  const isWhole = first.valueAsNumber === 0 && last.valueAsNumber === Number(last.max);
  return { keep: isWhole ? null : [first.valueAsNumber, last.valueAsNumber] };
});
byId("exclude")?.addEventListener("click", () => edit({ changes: { exclude: true } }));
byId("include")?.addEventListener("click", () => edit({ changes: { exclude: false } }));
byId("undo")?.addEventListener("click", () => edit({ undo: true }));

if (player && byId("trim")) {
  const { first, last } = byId("trim").elements;
  const mark = () => player.markKept(first.valueAsNumber || 0, last.value ? last.valueAsNumber : Infinity);
  byId("trim").addEventListener("input", mark);
  byId("start-here").addEventListener("click", () => {
    first.value = player.recordedRows(player.row)[0];
    mark();
  });
  byId("end-here").addEventListener("click", () => {
    last.value = player.recordedRows(player.row)[1];
    mark();
  });
  mark();
}

for (const link of document.querySelectorAll("[data-keep-row]")) {
  link.addEventListener("click", () => (link.hash = `row=${player.row}`));
}

async function awaitVersion(notice) {
  const shown = notice.dataset.version || null;
  let current = shown;
  while (current === shown) {
    await new Promise((resolve) => setTimeout(resolve, ASK_EVERY_MS));
    const answer = await fetch(notice.dataset.ask).catch(() => null);
    if (answer?.ok) current = await answer.json();
  }
  const link = Object.assign(document.createElement("a"), { href: location.search, textContent: "Show it" });
  notice.className = "notice passed";
  notice.replaceChildren(current ? `The dataset has a new version, ${current}. ` : "The dataset has no episode left. ", link);
}

if (byId("waiting")) awaitVersion(byId("waiting"));

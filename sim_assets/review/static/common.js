// What every page does: keys, copying, forms that apply at once, and asking for a change.

/** Whether a key press belongs to the browser, to a field or to an open dialog. */
export function isTaken(event) {
  const isTyping = event.target.matches("input:not([type=range]), select, textarea");
  return isTyping || event.ctrlKey || event.metaKey || event.altKey || Boolean(document.querySelector("dialog[open]"));
}

/** Returns the answer, or shows why there is none in `alert` and returns null. */
export async function post(address, body, alert) {
  alert.hidden = true;
  let message;
  try {
    const response = await fetch(address, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
    });
    const answer = await response.json();
    if (response.ok) return answer;
    message = answer.error;
  } catch {
    message = "The server gave no answer. Check that sim-assets ui is running, and reload to see what is stored.";
  }
  alert.textContent = message;
  alert.hidden = false;
  alert.scrollIntoView({ block: "nearest" });
  return null;
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape") event.target.blur();
  if (isTaken(event) || event.repeat) return;
  // Space presses the control that was reached with Tab.
  if (event.key === " " && event.target.matches(":is(button, summary):focus-visible:not([data-clicked])")) return;
  const target = [...document.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === event.key.toLowerCase());
  if (!target) return;
  event.preventDefault();
  if (target.matches("input, textarea")) {
    target.focus();
    target.select();
  } else {
    target.click();
  }
});

addEventListener("pointerdown", ({ target }) => target.closest("button, summary")?.toggleAttribute("data-clicked", true));
addEventListener("focusout", ({ target }) => target.removeAttribute?.("data-clicked"));

for (const select of document.querySelectorAll("form[data-submit-on-choice] select:not([data-wait])")) {
  select.addEventListener("change", () => select.form.requestSubmit());
}

for (const button of document.querySelectorAll("[data-copy]")) {
  const label = button.textContent;
  button.addEventListener("click", async () => {
    const field = document.getElementById(button.dataset.copy);
    field.select();
    try {
      await navigator.clipboard.writeText(field.value);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Press Ctrl-C"; // a page without HTTPS has no clipboard
    }
    setTimeout(() => (button.textContent = label), 2000);
  });
}

for (const current of document.querySelectorAll(".list [aria-current]")) {
  const list = current.parentElement;
  list.scrollTop = current.offsetTop - (list.clientHeight - current.offsetHeight) / 2;
}

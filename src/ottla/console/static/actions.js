// Dialogs, and the buttons and forms that make changes through the JSON API.

import { refresh } from "./live.js";

const main = document.getElementById("content");
const confirmation = document.getElementById("confirm");
let confirming; // What was pressed, as it was then: a live page may put another row under the same button.

export function toast(message, tone = "ok") {
  const note = Object.assign(document.createElement("p"), { textContent: message, className: tone });
  note.addEventListener("click", () => note.remove());
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), tone === "ok" ? 6000 : 20000);
}

async function post(address, body) {
  const headers = { "Content-Type": "application/json", "X-Ottla-Console": "1" };
  let response, answer;
  try {
    response = await fetch(address, { method: "POST", headers, body });
    answer = await response.json();
  } catch {
    throw new Error("The console did not answer. Look whether the change was made before you repeat it.");
  }
  if (!response.ok) throw new Error(answer.error.message[0].toUpperCase() + answer.error.message.slice(1));
  return answer;
}

async function change(button, address, body, dialog) {
  let outcome;
  button.disabled = true;
  try {
    outcome = await post(address, body);
  } catch (error) {
    if (dialog?.open) dialog.querySelector(".problem").textContent = error.message;
    else toast(error.message, "error");
    return;
  } finally {
    button.disabled = false;
  }
  dialog?.close();
  if (outcome.location || main.dataset.refresh === "0") {
    if (!outcome.location && document.querySelector("[data-tail]")) return toast(outcome.message);
    sessionStorage.setItem("outcome", outcome.message);
    return outcome.location ? location.assign(main.dataset.root + outcome.location) : location.reload();
  }
  dialog?.querySelector("form").reset();
  toast(outcome.message);
  refresh();
}

function open(dialog, values = {}) {
  dialog.querySelector(".problem")?.replaceChildren();
  for (const [name, value] of Object.entries(values)) dialog.querySelector(`[name="${name}"]`).value = value;
  dialog.showModal();
}

function ask(button) {
  confirming = { ...button.dataset };
  document.getElementById("confirm-title").textContent = confirming.question;
  document.getElementById("confirm-text").textContent = confirming.consequence;
  const go = confirmation.querySelector("button:last-child");
  go.textContent = button.textContent;
  go.className = button.matches(".wary, .danger") ? "danger" : "primary";
  open(confirmation);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  const data = button?.dataset ?? {};
  if (data.open) open(document.getElementById(data.open), JSON.parse(data.fill ?? "{}"));
  else if ("close" in data) button.closest("dialog").close();
  else if (data.question) ask(button);
  else if (data.post) change(button, data.post, data.body);
});

const filled = (form) => [...new FormData(form)].filter(([, value]) => value !== "");

document.addEventListener("submit", (event) => {
  const form = event.target;
  const dialog = form.closest("dialog");
  if (event.defaultPrevented) return;
  event.preventDefault();
  const address = form.getAttribute("action") ?? location.pathname;
  if (form.method === "get") {
    dialog?.close();
    return location.assign(`${address}?${new URLSearchParams(filled(form))}`); // Without the empty fields.
  }
  const button = form.querySelector("button:last-child");
  if (dialog === confirmation) change(button, confirming.post, confirming.body, dialog);
  else change(button, address, JSON.stringify(Object.fromEntries(filled(form))), dialog);
});

// A preview that no longer matches its form cannot be applied.
document.querySelector("form[data-previews]")?.addEventListener("input", () => {
  document.body.classList.add("outdated");
  document.querySelectorAll("#preview button").forEach((button) => (button.disabled = true));
});

const outcome = sessionStorage.getItem("outcome");
sessionStorage.removeItem("outcome");
if (outcome) toast(outcome);

// Keeps a page up to date: fetches it again, and changes only what differs.

const main = document.getElementById("content");
const toggle = document.getElementById("live");
const periodMs = 1000 * main.dataset.refresh;
let timer;
let latest = 0;

// The browser parses the answer, so no script here ever turns a string into markup.
export function load(address) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("GET", address);
    request.responseType = "document";
    request.timeout = 60000;
    request.onload = () => (request.response ? resolve(request.response) : reject(new Error("The console sent no page.")));
    request.onerror = request.ontimeout = () => reject(new Error("The console does not answer."));
    request.send();
  });
}

function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches("[data-keep], .chart.pointed, button:disabled")) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, [...fresh.childNodes]);
}

// A child with an id is matched by it, and the others by their place. So an open row stays open as others come and go.
function morphChildren(parent, freshes) {
  const ids = new Set(freshes.map((child) => child.id));
  const kept = new Map([...parent.children].filter((child) => child.id).map((child) => [child.id, child]));
  for (const [id, child] of kept) if (!ids.has(id)) child.remove();
  let next = parent.firstChild;
  const pass = () => {
    const passed = next;
    next = next.nextSibling;
    return passed;
  };
  for (const fresh of freshes) {
    const twin = fresh.id ? kept.get(fresh.id) : next?.id ? null : next;
    while (twin && next !== twin && !next.id) pass().remove();
    if (twin && twin === next) pass();
    else parent.insertBefore(twin ?? fresh, next);
    if (twin) morph(twin, fresh);
  }
  while (next) pass().remove();
}

const isOn = () => toggle?.getAttribute("aria-pressed") === "true";

function show(isLost) {
  if (!toggle) return;
  toggle.classList.toggle("lost", isLost);
  toggle.lastElementChild.textContent = isLost ? "No connection" : isOn() ? "Live" : "Paused";
}

export async function refresh() {
  const turn = ++latest;
  clearTimeout(timer);
  try {
    const page = await load(location.href);
    if (turn !== latest) return;
    if (page.getElementById("content")?.dataset.template === main.dataset.template) {
      for (const region of document.querySelectorAll("[data-live]")) morph(region, page.getElementById(region.id));
    } else if (!document.querySelector("dialog[open]")) {
      return location.reload(); // It has become an error, or has stopped being one.
    }
    show(false);
  } catch {
    show(true);
  }
  if (turn === latest) schedule();
}

// A tab that nobody sees asks for nothing, so the console goes back to sampling seldom.
function tick() {
  if (document.hidden || !isOn()) return;
  const selection = getSelection();
  if (!selection.isCollapsed && main.contains(selection.anchorNode)) schedule();
  else refresh();
}

function schedule() {
  clearTimeout(timer);
  if (periodMs) timer = setTimeout(tick, periodMs);
}

toggle?.addEventListener("click", () => {
  toggle.setAttribute("aria-pressed", !isOn());
  show(false);
  tick();
});
document.addEventListener("visibilitychange", tick);
schedule();

// A search box filters as it is typed into, and the address follows.
for (const form of document.querySelectorAll("form[data-instant]")) {
  let pause;
  const apply = (event) => {
    event.preventDefault();
    const address = new URL(location.href);
    address.searchParams.delete("page");
    for (const field of form.elements) {
      const value = field.type === "checkbox" && !field.checked ? "" : field.value;
      if (value) address.searchParams.set(field.name, value);
      else address.searchParams.delete(field.name);
    }
    clearTimeout(pause);
    pause = setTimeout(() => {
      history.replaceState(null, "", address);
      refresh();
    }, 120);
  };
  form.addEventListener("input", apply);
  form.addEventListener("submit", apply);
}

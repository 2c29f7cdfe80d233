// The keyboard's shortcuts. The dialog behind "?" lists them.

let isGoing = false; // After a "g".

function moveBy(step) {
  const rows = [...document.querySelectorAll("main tbody th a, main summary")];
  const index = rows.indexOf(document.activeElement);
  rows[index < 0 ? 0 : index + step]?.focus();
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input, textarea, select, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const wasGoing = isGoing;
  const search = document.querySelector("[data-search]");
  isGoing = event.key === "g" && !wasGoing;
  if (wasGoing) [...document.querySelectorAll("[data-key]")].find((link) => link.dataset.key === event.key)?.click();
  else if (event.key === "/" && search) search.select();
  else if (event.key === "?") document.getElementById("shortcuts").showModal();
  else if (event.key === "j" || event.key === "k") moveBy(event.key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
});

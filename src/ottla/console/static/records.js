// The list of records: a search that goes on step by step until it is cancelled, more of it, and the live tail.

import { toast } from "./actions.js";
import { load } from "./live.js";

const MAX_TAIL_ROWS = 500;
const TAIL_PAUSE_MS = 1000;

const list = document.getElementById("records");
const [rows, found, progress, stop, more, tail] = ["rows", "found", "progress", "stop", "more", "tail"].map((id) =>
  document.getElementById(id),
);
let { rest, after } = list?.dataset ?? {};
let searched = Number(list?.dataset.searched);
let remaining = Number(list?.dataset.remaining);
let run = 0; // Raising it drops the step that is under way.

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

async function step(name, value) {
  const address = new URL(location.href);
  ["rest", "after"].forEach((cursor) => address.searchParams.delete(cursor));
  address.searchParams.set(name, value);
  const page = await load(address);
  const next = page.getElementById("records");
  if (!next) throw new Error(page.querySelector(".failure p, .notice")?.textContent ?? "Please sign in again.");
  document.getElementById("absent").replaceWith(page.getElementById("absent"));
  return { ...next.dataset, rows: [...next.querySelectorAll(".record")] };
}

function report(isSearching, remark = "") {
  const extent = remaining ? `${searched.toLocaleString("en")} of ${counted(searched + remaining, "offset")}` : "everything";
  const count = counted(rows.children.length, "record");
  found.textContent = "searchOn" in list.dataset ? `${remark}${count} found, searched ${extent}` : count;
  Object.assign(progress, { max: searched + remaining || 1, value: searched });
  progress.hidden = stop.hidden = !isSearching;
  more.hidden = isSearching || !rest;
}

async function goOn(goal) {
  const turn = ++run;
  try {
    while (rest && rows.children.length < goal) {
      report(true);
      const next = await step("rest", rest);
      if (turn !== run) return;
      rows.append(...next.rows);
      [rest, remaining, searched] = [next.rest, Number(next.remaining), searched + Number(next.searched)];
    }
  } catch (error) {
    toast(error.message, "error");
  }
  if (turn === run) report(false);
}

async function follow() {
  const turn = ++run;
  let skipped = 0;
  found.textContent = "Following the end";
  while (turn === run) {
    await new Promise((resolve) => setTimeout(resolve, TAIL_PAUSE_MS));
    if (document.hidden || turn !== run) continue;
    try {
      const next = await step("after", after);
      if (turn !== run) return;
      next.rows.forEach((row) => row.classList.add("new"));
      rows.prepend(...next.rows);
      [...rows.children].slice(MAX_TAIL_ROWS).forEach((row) => row.remove());
      [after, skipped] = [next.after, skipped + Number(next.remaining)];
      found.textContent = `Following the end${skipped ? `; ${counted(skipped, "offset")} went by too fast to show` : ""}`;
    } catch (error) {
      found.textContent = `${error.message} Still trying.`;
    }
  }
}

if (tail) {
  tail.addEventListener("click", () => {
    run++;
    const address = new URL(location.href);
    const again = Object.assign(document.createElement("a"), { className: "button small", href: address.href });
    again.textContent = "Live tail";
    tail.replaceWith(again);
    again.focus();
    delete list.dataset.tail;
    address.searchParams.delete("tail");
    history.replaceState(null, "", address);
    found.textContent = counted(rows.children.length, "record");
  });
  follow();
} else if (list) {
  stop.addEventListener("click", () => {
    run++;
    report(false, "Cancelled: ");
  });
  more.addEventListener("click", (event) => {
    event.preventDefault();
    goOn(rows.children.length + Number(list.dataset.limit));
  });
  goOn(Number(list.dataset.limit));
}

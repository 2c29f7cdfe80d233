// Starts what every page has.

import "./actions.js";
import "./charts.js";
import "./keys.js";
import "./live.js";
import "./records.js";

document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const isSystemDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : isSystemDark;
  // Back at the system's theme, it follows the system again.
  root.dataset.theme = isDark === isSystemDark ? (isDark ? "light" : "dark") : "";
  localStorage.setItem("theme", root.dataset.theme);
});

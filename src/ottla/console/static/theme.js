// Applies the chosen theme before the first paint. Without a choice, the system's holds.
try {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
} catch {
  // Storage is switched off.
}

// Shows a chart's values at the pointer, in its legend.

let pointed; // The chart, and the texts to put back.

const labelsOf = (chart) => [...chart.querySelectorAll("figcaption time, .legend b")];

function release() {
  if (!pointed) return;
  const { chart, texts } = pointed;
  labelsOf(chart).forEach((label, index) => (label.textContent = texts[index]));
  chart.querySelector(".pointer").setAttribute("d", "");
  chart.classList.remove("pointed");
  pointed = undefined;
}

document.addEventListener("pointermove", (event) => {
  const drawing = event.target.closest?.(".chart .curves");
  const chart = drawing?.parentElement;
  if (chart !== pointed?.chart) release();
  if (!chart) return;
  pointed ??= { chart, texts: labelsOf(chart).map((label) => label.textContent), readings: JSON.parse(chart.dataset.readings) };
  const [box, last] = [drawing.getBoundingClientRect(), pointed.readings.length - 1];
  const slot = Math.round(last * Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1));
  labelsOf(chart).forEach((label, index) => (label.textContent = pointed.readings[slot][index]));
  chart.querySelector(".pointer").setAttribute("d", `M${(drawing.viewBox.baseVal.width * slot) / last} 0V100`);
  chart.classList.add("pointed");
});
document.documentElement.addEventListener("pointerleave", release);

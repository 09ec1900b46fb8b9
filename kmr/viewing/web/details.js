// What is shown of one class: its image chips, and its line in the chart.

const CHIP_PIXELS = 320;

// `sheet` has a chip below another, and `values` the classes of the same pixels. Those of class `value` are outlined.
function drawChip(sheet, values, side, number, value) {
  const canvas = Object.assign(document.createElement("canvas"), { width: CHIP_PIXELS, height: CHIP_PIXELS });
  const context = canvas.getContext("2d");
  context.scale(CHIP_PIXELS / side, CHIP_PIXELS / side);
  context.imageSmoothingEnabled = false;
  context.drawImage(sheet, 0, -number * side);
  const isIn = (row, col) => values[(number * side + Math.min(row, side - 1)) * side + Math.min(col, side - 1)] === value;
  const thickness = (2 * side) / CHIP_PIXELS;
  context.fillStyle = HIGHLIGHT;
  for (let row = 0; row < side; row++) {
    for (let col = 0; col < side; col++) {
      if (isIn(row, col) !== isIn(row, col + 1)) context.fillRect(col + 1 - thickness / 2, row, thickness, 1);
      if (isIn(row, col) !== isIn(row + 1, col)) context.fillRect(col, row + 1 - thickness / 2, 1, thickness);
    }
  }
  return canvas;
}

// `chart.lines` holds the lines of each class: one, or for a change those of before and after.
function drawChart(svg, chart, colours, selected) {
  const [left, right, top, bottom] = [38, 280, 8, 128];
  const known = chart.lines.flat(2).filter((y) => y !== null);
  const toX = scale(chart.x.filter((x) => x !== null), left, right);
  const toY = scale(known, bottom, top);
  svg.replaceChildren();
  const add = (tag, attributes, text = "") => {
    const element = document.createElementNS(svg.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    svg.appendChild(element).textContent = text;
  };
  for (const y of roundTicks(toY.low, toY.high)) {
    add("path", { d: `M${left} ${toY(y)}H${right}`, stroke: "#e6eaee" });
    add("text", { x: left - 5, y: toY(y) + 3, "text-anchor": "end" }, y);
  }
  const every = Math.ceil(chart.x.length / 4);
  const ticks = chart.ticks?.map((label, x) => [x, label]).filter(([x]) => x % every === 0);
  for (const [x, label] of ticks ?? roundTicks(toX.low, toX.high).map((x) => [x, x])) {
    add("text", { x: toX(x), y: bottom + 14, "text-anchor": "middle" }, label);
  }
  add("text", { x: (left + right) / 2, y: bottom + 29, "text-anchor": "middle" }, chart.xLabel);
  const addLine = (line, look) => {
    const steps = line.map((y, n) => (y === null ? "" : `${(line[n - 1] ?? null) === null ? "M" : "L"}${toX(chart.x[n])} ${toY(y)}h0`));
    add("path", { d: steps.join(""), ...look });
  };
  chart.lines.forEach((lines, index) => addLine(lines.at(-1), { stroke: colours[index], opacity: selected === null ? 1 : 0.3 }));
  chart.lines[selected]?.forEach((line, n, lines) => {
    const dashes = { "stroke-dasharray": n < lines.length - 1 ? "3 7" : "none" };
    addLine(line, { stroke: "#1c2530", "stroke-width": 4.5, ...dashes });
    addLine(line, { stroke: colours[selected], "stroke-width": 2.5, ...dashes });
  });
}

// A function that takes the range of `values` to that from `start` to `end`.
function scale(values, start, end) {
  const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b), values[0] ?? 0));
  return Object.assign((value) => start + (end - start) * (high > low ? (value - low) / (high - low) : 0.5), { low, high });
}

function roundTicks(low, high) {
  if (!(high > low)) return [Number(low.toPrecision(3))];
  const step = roundedDown((high - low) / 2.5);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => Number(((first + n) * step).toPrecision(12)));
}

// To 1, 2 or 5 times a power of ten.
function roundedDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([5, 2].find((factor) => factor * power <= value) ?? 1);
}

// The page: it unpacks the result, and joins the list, the map and the details. Users' words are only ever set as text.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const isChange = data.images.length > 1;
const legend = new Legend(data, refresh);
let selected = null;
let map, chips, rows;

async function start() {
  document.body.classList.toggle("is-change", isChange);
  byId("title").textContent = byId("title").title = document.title;
  byId("facts").textContent = data.facts;
  byId("notes").textContent = data.notes.join(" ");
  byId("area-unit").textContent = data.areaUnit;
  byId("chart-title").textContent = data.chart.title;
  const [values, borders, chipValues] = await Promise.all([data.values, data.borders, data.chipValues].map(unpack));
  const [images, sheets] = await Promise.all([data.images, data.chipImages].map((each) => Promise.all(each.map(loadImage))));
  chips = { sheets, values: chipValues };
  map = new MapView(byId("map"), { rows: images[0].height, cols: images[0].width, values, borders }, images);
  Object.assign(map, { onPick: pick, onPoint: showPointed, onDraw: showScale });
  rows = data.classes.map(makeRow);
  byId("classes").append(...rows);
  connectControls();
  refresh();
  document.body.classList.add("is-ready");
}

async function unpack(array) {
  if (!array) return null;
  const text = atob(array.bytes);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new (array.size === 1 ? Uint8Array : Uint16Array)(await new Response(stream).arrayBuffer());
}

function loadImage(src) {
  const image = Object.assign(new Image(), { src });
  return new Promise((resolve) => (image.onload = () => resolve(createImageBitmap(image))));
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function keyOf(colour) {
  return element("span", { className: "key", style: `background: ${colour}` });
}

function sizeOf(indexes) {
  const [share, area] = ["share", "area"].map((key) => indexes.reduce((sum, index) => sum + data.classes[index][key], 0));
  return {
    share: share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`,
    area: area.toLocaleString("en", area < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 }),
  };
}

function nameOf(index) {
  return legend.groupOf[index].name ?? `Class ${index + 1}`;
}

function makeRow({ suggestion }, index) {
  const row = byId("row").content.firstElementChild.cloneNode(true);
  const [colour, number, name, share, area] = row.children;
  ({ share: share.textContent, area: area.textContent } = sizeOf([index]));
  number.textContent = index + 1;
  colour.ariaLabel = `Colour of class ${index + 1}`;
  colour.onchange = () => legend.paint(index, colour.value);
  name.ariaLabel = `Name of class ${index + 1}`;
  name.placeholder = suggestion ? `${suggestion}?` : "";
  name.title = suggestion ? `Suggested by its spectrum: ${suggestion}` : "";
  name.readOnly = isChange;
  name.onchange = () => rename([[index, name.value]]);
  name.onkeydown = (event) => {
    if (event.key === "ArrowRight" && !name.value && suggestion) rename([[index, suggestion]]);
    const step = { ArrowUp: -1, ArrowDown: 1, Enter: 1 }[event.key];
    if (!step || event.isComposing) return;
    event.preventDefault();
    if (rename([[index, name.value]])) focusName(clamp(index + step, 0, rows.length - 1));
  };
  row.addEventListener("focusin", () => select(index));
  row.onclick = (event) => (event.target.matches("input") ? select(index) : focusName(index));
  return Object.assign(row, { colourField: colour, nameField: name });
}

function focusName(index) {
  rows[index].nameField.focus();
  rows[index].nameField.select();
  select(index);
}

// Returns whether the names were taken.
function rename(pairs) {
  try {
    legend.rename(new Map(pairs));
    byId("problem").textContent = "";
    return true;
  } catch (error) {
    byId("problem").textContent = error.message;
    showList();
    return false;
  }
}

// Takes what is still being typed.
function finishTyping() {
  const index = rows.findIndex((row) => row.nameField === document.activeElement);
  return index < 0 || rename([[index, rows[index].nameField.value]]);
}

function openSuggestions() {
  return data.classes.flatMap(({ suggestion }, index) => (suggestion && !legend.entries[index].name ? [[index, suggestion]] : []));
}

function pick(value) {
  if (value >= 1 && value <= rows.length) focusName(value - 1);
  else select(null);
}

function select(index) {
  if (index === selected) return;
  selected = index;
  showSelection();
}

function refresh() {
  showList();
  showSelection();
}

function showList() {
  rows.forEach((row, index) => {
    row.nameField.value = legend.entries[index].name ?? "";
    row.colourField.value = legend.groupOf[index].colour;
  });
  const named = legend.entries.filter(({ name }) => name).length;
  byId("progress").textContent = `${named} of ${rows.length} named`;
  byId("undo").disabled = !legend.history.past.length;
  byId("redo").disabled = !legend.history.future.length;
  byId("accept-all").hidden = !openSuggestions().length;
  if (legend.isForgetful) byId("problem").textContent = "This browser will not keep your work over a reload, so save it.";
}

function showSelection() {
  const group = legend.groupOf[selected];
  rows.forEach((row, index) => {
    row.classList.toggle("is-selected", index === selected);
    row.classList.toggle("is-joined", legend.groupOf[index] === group);
  });
  byId("guide").hidden = byId("keys").hidden = Boolean(group);
  byId("details").hidden = byId("show-all").hidden = !group;
  if (group) showDetails(group);
  drawChart(byId("chart"), data.chart, legend.groupOf.map(({ colour }) => colour), selected);
  showMap();
}

function showMap() {
  const opacity = byId("opacity").value / 100;
  const shade = packed("#0b0f14", 0.64);
  // The list's classes lie between nodata and reject. A selected class shows alone, even if it is joined to others.
  const fills = [...legend.groupOf.map(({ colour }) => colour), data.rejectColour].map((colour, index) => {
    if (selected !== null && index !== selected) return shade;
    return isChange && !index ? 0 : packed(colour, opacity);
  });
  const groups = legend.groupOf.map(({ members }, index) => (index === selected ? rows.length + 2 : members[0] + 1));
  map.show({
    fills: Uint32Array.of(selected === null ? 0 : shade, ...fills),
    groups: Uint16Array.of(0, ...groups, rows.length + 1),
    selected: selected === null ? -1 : rows.length + 2,
    opacity,
    outlines: byId("outlines").checked,
    swipe: byId("swipe").value / 1000,
  });
}

function showDetails(group) {
  const { suggestion, chips: places } = data.classes[selected];
  const { share, area } = sizeOf([selected]);
  const others = group.members.filter((index) => index !== selected).map((index) => index + 1);
  const joined = others.length ? `. With ${others.join(", ")}: ${sizeOf(group.members).share}` : "";
  byId("selected-key").style.background = group.colour;
  byId("selected-name").textContent = nameOf(selected);
  byId("selected-facts").textContent = `${share}, ${area} ${data.areaUnit.toLowerCase()}${joined}`;

  const offer = (name, className, ...content) =>
    element("button", { className, onclick: () => rename([[selected, name]]) && focusName(selected) }, ...content);
  const inUse = legend.groups.filter((other) => other.name && other !== group).slice(0, 12);
  byId("offers").replaceChildren(
    ...(suggestion && !group.name ? [offer(suggestion, "suggestion", `Suggestion: ${suggestion}`)] : []),
    ...inUse.map(({ name, colour }) => offer(name, "", keyOf(colour), name)),
  );

  const buttons = places.flatMap(({ number, row, col }) =>
    chips.sheets.map((sheet, date) => {
      const title = "Go to this place on the map";
      const onclick = () => map.moveTo(col, row, Math.max(map.zoom, 3 * map.wholeZoom, 2 * ZOOM_FOR_EDGES));
      const label = isChange ? element("span", { className: "float" }, ["Before", "After"][date]) : "";
      return element("button", { title, onclick }, drawChip(sheet, chips.values, data.chipSide, number, selected + 1), label);
    }),
  );
  byId("chips").replaceChildren(...buttons);
}

function showPointed(value) {
  byId("pointed").hidden = !value;
  if (value) byId("pointed").textContent = value > rows.length ? "Rejected as unlike any class" : nameOf(value - 1);
}

function showScale() {
  const perPixel = (data.metres ?? data.step) / map.zoom;
  const length = roundedDown(130 * perPixel);
  const label = !data.metres ? `${length} px` : length < 1000 ? `${length} m` : `${length / 1000} km`;
  Object.assign(byId("scale").firstElementChild, { textContent: label, style: `width: ${length / perPixel}px` });
}

function save() {
  if (isChange || !finishTyping()) return;
  const href = URL.createObjectURL(new Blob([legend.toFile()], { type: "application/json" }));
  element("a", { href, download: data.legendName }).click();
  byId("saved-name").textContent = data.legendName;
  byId("command").textContent = data.command;
  byId("copy").textContent = "Copy the command";
  const items = legend.groups.map(({ colour, members }) =>
    element("li", {}, keyOf(colour), `${nameOf(members[0])}: ${sizeOf(members).share}`),
  );
  byId("saved-classes").replaceChildren(...items);
  if (!byId("saved").open) byId("saved").showModal();
}

function connectControls() {
  const undo = () => finishTyping() && legend.undo();
  const redo = () => finishTyping() && legend.redo();
  const clicks = {
    undo, redo, save,
    "accept-all": () => rename(openSuggestions()),
    "show-all": () => select(null),
    "zoom-in": () => map.zoomBy(1.5),
    "zoom-out": () => map.zoomBy(1 / 1.5),
    "zoom-fit": () => map.showWhole(),
    copy: () => navigator.clipboard.writeText(data.command).then(() => (byId("copy").textContent = "Copied")),
  };
  for (const [id, action] of Object.entries(clicks)) byId(id).onclick = action;
  for (const id of ["opacity", "outlines", "swipe"]) byId(id).oninput = showMap;
  addEventListener("pagehide", finishTyping);
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !byId("saved").open) select(null);
    const action = (event.ctrlKey || event.metaKey) && { z: event.shiftKey ? redo : undo, y: redo, s: save }[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  });
}

start();

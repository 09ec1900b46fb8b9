// The map: imagery, with the classes over it. Only the pixels on the screen are drawn, so any scene is as smooth.

const HIGHLIGHT = "#ffe600";
const MOST_ZOOM = 48;
const ZOOM_FOR_EDGES = 3; // Below this, the edge of a selected class would hide it, so it is lit up instead.

class MapView {
  // `raster` has `rows`, `cols`, the class `values`, and `borders` where regions are not just patches of a class.
  constructor(canvas, raster, images) {
    Object.assign(this, { canvas, raster, images, overlay: document.createElement("canvas") });
    this.centre = [raster.cols / 2, raster.rows / 2];
    this.isWhole = true;
    new ResizeObserver(() => this.resize()).observe(canvas);
    this.resize();
    this.followPointer();
    canvas.addEventListener("keydown", (event) => this.followKey(event));
  }

  resize() {
    const { canvas, overlay } = this;
    [overlay.width, overlay.height] = [canvas.clientWidth || 1, canvas.clientHeight || 1];
    [canvas.width, canvas.height] = [overlay.width * devicePixelRatio, overlay.height * devicePixelRatio];
    this.pixels = new ImageData(overlay.width, overlay.height);
    this.wholeZoom = Math.min(overlay.width / this.raster.cols, overlay.height / this.raster.rows);
    if (this.isWhole) this.showWhole();
    this.redraw();
  }

  showWhole() {
    this.moveTo(this.raster.cols / 2, this.raster.rows / 2, this.wholeZoom);
    this.isWhole = true;
  }

  // `zoom` is the screen's pixels for each of the raster's.
  moveTo(col, row, zoom = this.zoom) {
    this.centre = [clamp(col, 0, this.raster.cols), clamp(row, 0, this.raster.rows)];
    this.zoom = this.allowed(zoom);
    this.isWhole = false;
    this.redraw();
  }

  allowed(zoom) {
    return clamp(zoom, this.wholeZoom / 2, Math.max(MOST_ZOOM, this.wholeZoom));
  }

  pan(right, down) {
    this.moveTo(this.centre[0] + right / this.zoom, this.centre[1] + down / this.zoom);
  }

  // The ground at x, y on the screen stays where it is.
  zoomBy(factor, x = this.overlay.width / 2, y = this.overlay.height / 2) {
    const [col, row] = this.placeAt(x, y);
    const zoom = this.allowed(this.zoom * factor);
    const kept = this.zoom / zoom;
    this.moveTo(col + (this.centre[0] - col) * kept, row + (this.centre[1] - row) * kept, zoom);
  }

  placeAt(x, y) {
    return [this.centre[0] + (x - this.overlay.width / 2) / this.zoom, this.centre[1] + (y - this.overlay.height / 2) / this.zoom];
  }

  valueAt(x, y) {
    const { rows, cols, values } = this.raster;
    const [col, row] = this.placeAt(x, y).map(Math.floor);
    return col >= 0 && col < cols && row >= 0 && row < rows ? values[row * cols + col] : 0;
  }

  followPointer() {
    const { canvas } = this;
    let held = null;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      held = { x: event.offsetX, y: event.offsetY, travel: 0 };
    };
    canvas.onpointermove = ({ offsetX: x, offsetY: y }) => {
      if (!held) return this.onPoint(this.valueAt(x, y));
      this.pan(held.x - x, held.y - y);
      held = { x, y, travel: held.travel + Math.hypot(held.x - x, held.y - y) };
    };
    canvas.onpointerup = (event) => held?.travel < 5 && this.onPick(this.valueAt(event.offsetX, event.offsetY));
    canvas.onlostpointercapture = () => (held = null);
    canvas.onpointerleave = () => this.onPoint(0);
    canvas.onwheel = (event) => {
      event.preventDefault();
      // A touchpad's pinch comes as a wheel with the control key, in small steps.
      const turn = clamp(event.deltaY * (event.ctrlKey ? 5 : 1), -200, 200);
      this.zoomBy(Math.exp(-turn / 400), event.offsetX, event.offsetY);
    };
  }

  followKey(event) {
    const action = {
      ArrowLeft: () => this.pan(-60, 0),
      ArrowRight: () => this.pan(60, 0),
      ArrowUp: () => this.pan(0, -60),
      ArrowDown: () => this.pan(0, 60),
      "+": () => this.zoomBy(1.5),
      "=": () => this.zoomBy(1.5),
      "-": () => this.zoomBy(1 / 1.5),
      0: () => this.showWhole(),
      Enter: () => this.onPick(this.valueAt(this.overlay.width / 2, this.overlay.height / 2)),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  // By value, `style` has `fills` as packed colours and `groups` of joined classes. It also has the `selected` group,
  // the `opacity`, whether to draw `outlines`, and the share of the width at which the first image gives way to a second: `swipe`.
  show(style) {
    this.style = style;
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const { canvas, overlay, images, zoom } = this;
    const context = canvas.getContext("2d");
    const [left, top] = this.placeAt(0, 0);
    const drawImage = (image) => context.drawImage(image, -left * zoom, -top * zoom, image.width * zoom, image.height * zoom);
    context.reset();
    context.scale(canvas.width / overlay.width, canvas.height / overlay.height);
    context.imageSmoothingEnabled = zoom < 2;
    drawImage(images.at(-1));
    const divide = Math.round(this.style.swipe * overlay.width);
    if (images.length > 1) {
      context.save();
      context.rect(0, 0, divide, overlay.height);
      context.clip();
      drawImage(images[0]);
      context.restore();
    }
    this.paintClasses();
    overlay.getContext("2d").putImageData(this.pixels, 0, 0);
    context.imageSmoothingEnabled = false;
    context.drawImage(overlay, 0, 0);
    context.fillStyle = "#fff";
    if (images.length > 1) context.fillRect(divide - 1, 0, 2, overlay.height);
    this.onDraw();
  }

  paintClasses() {
    const { rows, cols, values, borders } = this.raster;
    const { groups, selected, outlines } = this.style;
    const { width, height } = this.pixels;
    const edged = this.zoom >= ZOOM_FOR_EDGES ? selected : -1;
    const glow = packed(HIGHLIGHT, Math.sqrt(this.style.opacity));
    const fills = this.style.fills.map((fill, value) => (groups[value] === selected && edged < 0 ? glow : fill));
    const out = new Uint32Array(this.pixels.data.buffer).fill(fills[0]);
    // The raster's column under each of the screen's, and one more, so that every pixel has a neighbour.
    const colAt = Int32Array.from({ length: width + 1 }, (_, x) => Math.floor(this.placeAt(x + 0.5, 0)[0]));
    const rowAt = Int32Array.from({ length: height + 1 }, (_, y) => Math.floor(this.placeAt(0, y + 0.5)[1]));
    const [line, edge] = [packed("#ffffff", 0.8), packed(HIGHLIGHT, 1)];
    for (let y = 0; y < height; y++) {
      if (rowAt[y] < 0 || rowAt[y] >= rows) continue;
      const [start, below] = [rowAt[y] * cols, Math.min(rowAt[y + 1], rows - 1) * cols];
      for (let x = 0; x < width; x++) {
        const col = colAt[x];
        if (col < 0 || col >= cols) continue;
        let colour = fills[values[start + col]];
        if (outlines || edged >= 0) {
          const next = Math.min(colAt[x + 1], cols - 1);
          const own = groups[values[start + col]], right = groups[values[start + next]], down = groups[values[below + col]];
          const differs = own !== right || own !== down;
          const crossed = (next > col ? 1 : 0) | (below > start ? 2 : 0);
          if (differs && (own === edged || right === edged || down === edged)) colour = edge;
          else if (outlines && (borders ? borders[start + col] & crossed : differs)) colour = line;
        }
        out[y * width + x] = colour;
      }
    }
  }
}

function clamp(value, low, high) {
  return Math.min(high, Math.max(low, value));
}

// A colour as the four bytes that a canvas holds, in one number.
function packed(hex, opacity) {
  const bytes = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  return new Uint32Array(Uint8Array.of(...bytes, Math.round(255 * opacity)).buffer)[0];
}

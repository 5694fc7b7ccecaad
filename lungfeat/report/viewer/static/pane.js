// One plane on the screen: its slice, its zoom and pan, and what the mouse does to it.

import { bitmap, paintLabels, paintSlice } from "./paint.js";

const SLICES_AHEAD = 3;
const LARGEST_STEP = 10;  // after a longer jump, there is no telling which slice comes next
const MOST_ZOOM = 20;  // times the whole slice
const WHEEL_PIXELS_PER_SLICE = 40;  // a touchpad sends many small steps, and a wheel's notch one large one
const SAVED_PIXELS = 2400;  // along the longer side: 8 inches at 300 dots per inch

export class Pane {
  #shown = null;
  #busy = false;
  #wheel = 0;

  constructor(plane, stage) {
    Object.assign(this, { plane, stage, element: document.getElementById(plane.name.toLowerCase()) });
    [this.canvas, this.marks, this.caption, this.slider] = this.element.children;
    this.#listen();
    new ResizeObserver(() => this.#draw()).observe(this.canvas);
  }

  get index() {
    return this.stage.cursor[this.plane.axis];
  }

  // Fill the view with a box of voxels. The view's `middle` and `size` are in the plane's millimetres.
  fit(box) {
    const [start, stop] = [0, 1].map(end => this.stage.volume.toPlane(this.plane, box.map(span => span[end])));
    this.middle = start.map((mm, n) => (mm + stop[n]) / 2);
    this.size = start.map((mm, n) => Math.abs(stop[n] - mm));
  }

  // Show the stage's slice. While one is on its way, further calls only change where this ends.
  async update() {
    if (this.#busy) return this.#busy;
    this.#busy = this.#catchUp().finally(() => { this.#busy = false; });
    return this.#busy;
  }

  async #catchUp() {
    let { volume } = this.stage, step = 0;
    while (volume && (this.#shown?.volume !== volume || this.#shown.slice.index !== this.index)) {
      step = this.#shown?.volume === volume ? this.index - this.#shown.slice.index : 0;
      try {
        this.#shown = { volume, plane: this.plane, slice: await volume.slice(this.plane, this.index) };
        this.#draw();
      } catch (error) {
        if (volume === this.stage.volume) throw error;
      }
      ({ volume } = this.stage);
    }
    if (volume && step && Math.abs(step) <= LARGEST_STEP) this.#prefetch(step);
  }

  #prefetch(step) {
    const { volume } = this.stage;
    for (let ahead = 1; ahead <= SLICES_AHEAD; ahead++) {
      const index = this.index + step * ahead;
      if (index >= 0 && index < volume.shape[this.plane.axis]) volume.slice(this.plane, index);
    }
  }

  // Draw again, unless another slice is about to be drawn.
  redraw() {
    if (this.#shown?.slice.index === this.index) this.#draw();
  }

  #draw() {
    const { canvas, plane } = this, shown = this.#shown, { volume, look } = this.stage;
    if (!volume || shown?.volume !== volume) return;
    const size = [canvas.clientWidth, canvas.clientHeight].map(length => Math.round(length * devicePixelRatio));
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    const frame = this.#frame(), painted = JSON.stringify([size, frame, look]);
    this.#mark(frame);
    if (shown.painted === painted) return;  // only the crosshair has moved
    Object.assign(shown, { painted, image: bitmap(shown.slice, look, volume.emphysema_hu) });
    const context = canvas.getContext("2d", { alpha: false });
    paintSlice(context, frame, shown, look.outline);
    paintLabels(context, frame, plane);
    this.caption.value = `${plane.name} ${shown.slice.index + 1} / ${volume.shape[plane.axis]}`;
    Object.assign(this.slider, { max: volume.shape[plane.axis] - 1, value: this.index });
  }

  // The crosshair, and a flag's box on the slices that pass through it.
  #mark({ scale, left, top }) {
    const { volume, look, cursor, box } = this.stage, [crosshair, outline] = this.marks.children;
    const toScreen = (mm, n) => ([left, top][n] + mm * scale) / devicePixelRatio;
    const place = voxel => volume.toPlane(this.plane, voxel).map(toScreen);
    const [x, y] = place(cursor.map(index => index + 0.5)), { index } = this.#shown.slice;
    this.marks.hidden = !look.marks;
    Object.assign(crosshair.style, { left: `${x}px`, top: `${y}px` });
    outline.hidden = !box || index < box[this.plane.axis][0] || index >= box[this.plane.axis][1];
    if (outline.hidden) return;
    const [[x0, y0], [x1, y1]] = [0, 1].map(end => place(box.map(span => span[end])));
    Object.assign(outline.style, { left: `${x0}px`, top: `${Math.min(y0, y1)}px` });
    Object.assign(outline.style, { width: `${x1 - x0}px`, height: `${Math.abs(y1 - y0)}px` });
  }

  #frame() {
    const { width, height } = this.canvas, scale = this.#scaleFor(this.size);
    const [left, top] = [width, height].map((length, n) => length / 2 - this.middle[n] * scale);
    return { scale, left, top, unit: devicePixelRatio };
  }

  #scaleFor([across, down]) {
    return Math.min(this.canvas.width / across, this.canvas.height / down);
  }

  // Zoom, keeping the point `fixed` (in the plane's millimetres) where it is on the screen.
  zoomBy(factor, fixed) {
    const { volume } = this.stage;
    const zoom = factor * this.#scaleFor(this.size) / this.#scaleFor(volume.extent(this.plane));
    if (zoom > MOST_ZOOM) return;
    this.middle = this.middle.map((mm, n) => fixed[n] + (mm - fixed[n]) / factor);
    this.size = this.size.map(mm => mm / factor);
    if (zoom < 1) this.fit(volume.shape.map(length => [0, length]));
    this.redraw();
  }

  // The part of the slice that is in view, without marks, at a size for print.
  picture() {
    const { scale, left, top } = this.#frame(), [across, down] = this.stage.volume.extent(this.plane);
    const x = Math.max(left, 0), y = Math.max(top, 0);
    const width = Math.min(left + across * scale, this.canvas.width) - x;
    const height = Math.min(top + down * scale, this.canvas.height) - y;
    const gain = SAVED_PIXELS / Math.max(width, height);
    const canvas = new OffscreenCanvas(Math.round(width * gain), Math.round(height * gain));
    const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
    const frame = { scale: scale * gain, left: (left - x) * gain, top: (top - y) * gain, unit: SAVED_PIXELS / 600 };
    paintSlice(context, frame, this.#shown, this.stage.look.outline);
    paintLabels(context, frame, this.plane);
    return canvas.convertToBlob();
  }

  #listen() {
    const on = (type, handle) => this.canvas.addEventListener(type, event => {
      if (this.stage.volume && this.#shown?.volume === this.stage.volume) handle(event);
    }, { passive: false });
    on("wheel", event => this.#turn(event));
    on("pointerdown", event => {
      this.canvas.setPointerCapture(event.pointerId);
      this.#drag(event);
    });
    on("pointermove", event => {
      if (this.canvas.hasPointerCapture(event.pointerId)) this.#drag(event);
      this.#probe(event);
    });
    on("pointerleave", () => this.stage.probe());
    on("dblclick", () => this.stage.enlarge(this));
    on("contextmenu", event => event.preventDefault());
    this.slider.oninput = () => this.stage.scroll(this, this.slider.value - this.index);
    this.slider.onpointerup = () => this.slider.blur();  // the arrow keys go back to slices and cases
  }

  #point(event) {
    const { scale, left, top } = this.#frame();
    return [(event.offsetX * devicePixelRatio - left) / scale, (event.offsetY * devicePixelRatio - top) / scale];
  }

  #turn(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? WHEEL_PIXELS_PER_SLICE : 1);
    if (event.ctrlKey || event.metaKey) return this.zoomBy(Math.exp(-pixels / 400), this.#point(event));
    this.#wheel += pixels;
    if (Math.abs(this.#wheel) < WHEEL_PIXELS_PER_SLICE) return;
    this.stage.scroll(this, -Math.sign(this.#wheel));
    this.#wheel = 0;
    this.stage.probe();
  }

  #drag(event) {
    const { stage } = this, moved = [event.movementX, event.movementY];
    if (event.buttons & 2) {
      stage.setLook({ width: Math.max(10, stage.look.width + 4 * moved[0]), level: stage.look.level + 2 * moved[1] });
    } else if (event.buttons & 4 || event.shiftKey) {
      const extent = stage.volume.extent(this.plane), mmPerPixel = devicePixelRatio / this.#frame().scale;
      this.middle = this.middle.map((mm, n) => Math.max(0, Math.min(extent[n], mm - moved[n] * mmPerPixel)));
      this.redraw();
    } else {
      stage.moveTo(stage.volume.toVoxel(this.plane, this.index, this.#point(event)));
    }
  }

  #probe(event) {
    const { volume, slice } = this.#shown, point = this.#point(event);
    const column = Math.floor(point[0] / volume.spacing[this.plane.across]);
    const row = Math.floor(point[1] / volume.spacing[this.plane.down]);
    if (column < 0 || column >= slice.width || row < 0 || row >= slice.height) return this.stage.probe();
    this.stage.probe(slice.hu[row * slice.width + column], volume.toVoxel(this.plane, slice.index, point));
  }
}

// The three planes, and what they share: the scan, the crosshair, the window and the overlays.

import { $, element, press } from "./dom.js";
import { EMPHYSEMA } from "./paint.js";
import { Pane } from "./pane.js";
import { PLANES } from "./volume.js";

export const WINDOWS = {
  1: { width: 1500, level: -600 },  // lung
  2: { width: 700, level: -750 },  // low density, in which emphysema stands out from normal lung
  3: { width: 400, level: 40 },  // soft tissue
  4: { width: 1800, level: 400 },  // bone
};
export const OVERLAYS = { o: "outline", e: "emphysema", c: "marks" };

export class Stage {
  volume = null;
  cursor = [0, 0, 0];
  box = null;
  look = { ...WINDOWS[1], outline: true, emphysema: false, marks: true };

  constructor() {
    this.panes = PLANES.map(plane => new Pane(plane, this));
    this.enlarge(this.panes[0]);
    this.setLook({});
  }

  // Hide the planes behind a message, so that one case's pictures never stand beside another's name.
  cover(message, { busy = false, picture = "" } = {}) {
    const [text, image] = $("cover").children;
    this.volume = null;
    text.textContent = message;
    image.hidden = true;
    image.onload = picture ? () => { image.hidden = false; } : null;
    if (picture) image.src = picture;
    $("panes").ariaBusy = busy;
    $("panes").classList.toggle("empty", !busy);
    this.probe();
    this.#describe();
  }

  async open(volume, flag) {
    this.volume = volume;
    this.#describe();
    await this.jump(flag?.point ?? volume.centre, flag?.box);
    if (this.volume === volume) $("panes").ariaBusy = false;
  }

  jump(voxel, box) {
    if (!this.volume) return;
    this.box = box;
    this.panes.forEach(pane => pane.fit(this.volume.framing(box)));
    return this.moveTo(voxel);
  }

  moveTo(voxel) {
    if (!this.volume) return;
    this.cursor = this.volume.clamp(voxel);
    this.#redraw();
    return Promise.all(this.panes.map(pane => pane.update()));
  }

  scroll(pane, slices) {
    return this.moveTo(this.cursor.with(pane.plane.axis, pane.index + slices));
  }

  enlarge(large) {
    this.large = large;
    this.panes.forEach(pane => pane.element.classList.toggle("large", pane === large));
  }

  zoom(factor) {
    if (!this.volume) return;
    this.large.zoomBy(factor, this.volume.toPlane(this.large.plane, this.cursor.map(index => index + 0.5)));
  }

  setLook(changes) {
    const look = Object.assign(this.look, changes);
    for (const [key, { width, level }] of Object.entries(WINDOWS)) {
      press(key, width === look.width && level === look.level);
    }
    for (const [key, name] of Object.entries(OVERLAYS)) press(key, look[name]);
    $("window").textContent = `W ${Math.round(look.width)}  L ${Math.round(look.level)}`;
    this.#describe();
    this.#redraw();
  }

  probe(hu, voxel) {
    $("voxel").textContent = voxel ? `${hu} HU at ${this.volume.position(voxel)}` : "";
  }

  async savePicture() {
    if (!this.volume) return;
    const pane = this.large, download = `${this.volume.id}-${pane.plane.name.toLowerCase()}-${pane.index + 1}.png`;
    await pane.update();
    const href = URL.createObjectURL(await pane.picture());
    element("a", { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  #redraw() {
    this.panes.forEach(pane => pane.redraw());
  }

  #describe() {
    const { volume, look } = this, entries = [];
    if (volume && look.outline) entries.push(...volume.legend);
    if (volume && look.emphysema) entries.push([`below ${volume.emphysema_hu} HU`, EMPHYSEMA]);
    $("legend").replaceChildren(...entries.map(([name, colour]) => {
      const entry = element("span", {}, `■ ${name}`);
      entry.style.color = `rgb(${colour})`;
      return entry;
    }));
  }
}

// An open scan: its geometry, and the slices fetched so far. Voxels are [z, y, x], as in Python.

import { request } from "./server.js";

const KEPT_SLICES = 96;
const MARGINS_MM = [100, 60, 50];

// `across` and `down` are the volume's axes on the screen. Patients face us, and sagittal views face left.
export const PLANES = [
  { name: "Axial", axis: 0, across: 2, down: 1, edges: "RLAP" },
  { name: "Coronal", axis: 1, across: 2, down: 0, edges: "RLSI" },
  { name: "Sagittal", axis: 2, across: 1, down: 0, edges: "APSI" },
];

export class Volume {
  #slices = new Map();

  constructor(id, geometry, signal) {
    Object.assign(this, geometry, { id, signal });
  }

  // Width and height of a plane in millimetres.
  extent(plane) {
    return [plane.across, plane.down].map(axis => this.shape[axis] * this.spacing[axis]);
  }

  // Millimetres from a plane's top left corner. Voxel n reaches from n to n + 1, and z counts from the feet.
  toPlane(plane, voxel) {
    const rows = plane.down === 0 ? this.shape[0] - voxel[0] : voxel[plane.down];
    return [voxel[plane.across] * this.spacing[plane.across], rows * this.spacing[plane.down]];
  }

  toVoxel(plane, index, [x, y]) {
    const voxel = [], row = Math.floor(y / this.spacing[plane.down]);
    voxel[plane.axis] = index;
    voxel[plane.across] = Math.floor(x / this.spacing[plane.across]);
    voxel[plane.down] = plane.down === 0 ? this.shape[0] - 1 - row : row;
    return voxel;
  }

  // The box to show first: the mask's and a flag's, with a margin. It is mirrored from side to side, so that
  // a lung which the mask has lost is in view too.
  framing(box) {
    return this.mask_box.map((span, axis) => {
      const length = this.shape[axis], margin = MARGINS_MM[axis] / this.spacing[axis];
      const ends = [...span, ...(box?.[axis] ?? []), ...(axis === 2 ? span.map(end => length - end) : [])];
      return [Math.max(0, Math.min(...ends) - margin), Math.min(length, Math.max(...ends) + margin)];
    });
  }

  clamp(voxel) {
    return voxel.map((index, axis) => Math.max(0, Math.min(this.shape[axis] - 1, index)));
  }

  // Such as "R 41.2  P 10.0  I 96.5", which is how 3D Slicer shows a position.
  position(voxel) {
    return this.affine.slice(0, 3).map((row, axis) => {
      const mm = voxel.reduce((sum, index, column) => sum + index * row[column], row[3]);
      return `${["RL", "AP", "IS"][axis][mm < 0 ? 0 : 1]} ${Math.abs(mm).toFixed(1)}`;
    }).join("  ");
  }

  slice(plane, index) {
    const key = `${plane.axis} ${index}`;
    const slice = this.#slices.get(key) ?? this.#fetch(plane, index);
    this.#slices.delete(key);
    this.#slices.set(key, slice);
    if (this.#slices.size > KEPT_SLICES) this.#slices.delete(this.#slices.keys().next().value);
    slice.catch(() => this.#slices.delete(key));
    return slice;
  }

  async #fetch(plane, index) {
    const response = await request("slice", { id: this.id, axis: plane.axis, index }, { signal: this.signal });
    const buffer = await response.arrayBuffer();
    const width = this.shape[plane.across], height = this.shape[plane.down], count = width * height;
    return { index, width, height, hu: new Int16Array(buffer, 0, count), labels: new Uint8Array(buffer, 2 * count) };
  }
}

// Drawing one slice, for the screen and for a saved picture alike.
// A frame maps the plane's millimetres to the canvas: `scale` pixels each, from the corner `left`, `top`.
// Its `unit` is the number of pixels that a thin line takes.

export const EMPHYSEMA = [255, 45, 45];
const SCALE_BARS_MM = [200, 100, 50, 20, 10, 5, 2, 1];

// The slice in its window, with one pixel for each voxel.
export function bitmap({ width, height, hu, labels }, look, emphysemaHu) {
  const canvas = new OffscreenCanvas(width, height), image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer), black = look.level - look.width / 2, gain = 255 / look.width;
  const below = look.emphysema ? emphysemaHu : -Infinity;
  const [marked] = new Uint32Array(Uint8Array.of(...EMPHYSEMA, 255).buffer);
  for (let n = 0; n < hu.length; n++) {
    const grey = Math.max(0, Math.min(255, ((hu[n] - black) * gain + 0.5) | 0));
    pixels[n] = hu[n] < below && labels[n] ? marked : 0xff000000 | (grey * 0x010101);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// For each label, the edges of its voxels that border another label.
function outlines({ width, height, labels }) {
  const paths = new Map();
  for (let y = 0, n = 0; y < height; y++) {
    for (let x = 0; x < width; x++, n++) {
      const label = labels[n];
      if (!label) continue;
      if (x === 0 || labels[n - 1] !== label) edge(label, x, y, x, y + 1);
      if (x === width - 1 || labels[n + 1] !== label) edge(label, x + 1, y, x + 1, y + 1);
      if (labels[n - width] !== label) edge(label, x, y, x + 1, y);
      if (labels[n + width] !== label) edge(label, x, y + 1, x + 1, y + 1);
    }
  }
  return paths;

  function edge(label, x0, y0, x1, y1) {
    if (!paths.has(label)) paths.set(label, new Path2D());
    paths.get(label).moveTo(x0, y0);
    paths.get(label).lineTo(x1, y1);
  }
}

export function paintSlice(context, frame, { volume, plane, slice, image }, outlined) {
  const [width, height] = volume.extent(plane).map(mm => mm * frame.scale);
  context.fillStyle = "#000";
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  context.drawImage(image, frame.left, frame.top, width, height);
  if (!outlined) return;
  const toCanvas = new DOMMatrix([width / slice.width, 0, 0, height / slice.height, frame.left, frame.top]);
  context.lineWidth = 1.2 * frame.unit;
  for (const [label, edges] of (slice.outlines ??= outlines(slice))) {
    const path = new Path2D();
    path.addPath(edges, toCanvas);
    context.strokeStyle = `rgb(${volume.colours[(label - 1) % volume.colours.length]})`;
    context.stroke(path);
  }
}

// The patient's directions at the four edges, and a scale bar.
export function paintLabels(context, { scale, unit }, plane) {
  const { width, height } = context.canvas, inset = 13 * unit;
  const write = (text, x, y) => {
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  };
  Object.assign(context, { fillStyle: "#fff", strokeStyle: "#000", lineWidth: 3 * unit, lineJoin: "round" });
  Object.assign(context, { font: `600 ${13 * unit}px sans-serif`, textAlign: "center", textBaseline: "middle" });
  const places = [[inset, height / 2], [width - inset, height / 2], [width / 2, inset], [width / 2, height - inset]];
  places.forEach((place, side) => write(plane.edges[side], ...place));
  const mm = SCALE_BARS_MM.find(mm => mm * scale < width / 5);
  if (!mm) return;
  const bar = [width - inset - mm * scale, height - inset, mm * scale, 2 * unit];
  context.strokeRect(...bar);
  context.fillRect(...bar);
  Object.assign(context, { font: `${11 * unit}px sans-serif`, textAlign: "right" });
  write(`${mm} mm`, width - inset, height - inset - 9 * unit);
}

// Drawing one view. The layout gives columns and rows; this turns them into pixels.

const BOX = { width: 176, height: 40 };
const COLUMN = 196;
const ROW = 68;
const MARGIN = 24;
const THICKEST_SEAM = 12;
const LEAST_ZOOM = 0.7; // a wider picture scrolls, so that it can still be read

const centre = ([x, row]) => [
  MARGIN + BOX.width / 2 + (x * COLUMN) / 100,
  MARGIN + BOX.height / 2 + row * ROW,
];

/** The picture, and its buttons in the order of the view's boxes. */
function drawView(placement, view, room, onBox) {
  const [points, bends] = data.layouts[view.layout];
  const wires = drawn("svg", { "aria-hidden": "true" });
  const labels = new Map(); // a tensor crosses once, however many ops read it
  view.edges.forEach(([tail, head, tensors, bytes, size], i) => {
    const route = [points[tail], ...bends[i], points[head]].map(centre);
    const ends = edgeEnds(route);
    const names = tensors.slice(0, 8).map((tensor) => placement.model.tensors[tensor].name);
    const path = drawn("path", { class: "edge", d: curve(ends, route) });
    path.append(drawn("title", {}, names.join("\n")));
    wires.append(path);
    if (size) {
      const width = 2 + (THICKEST_SEAM - 2) * Math.sqrt(Math.min(bytes / placement.largestSeam, 1));
      path.classList.add("seam");
      path.style.strokeWidth = width;
      labels.set(tensors.join(), labels.get(tensors.join()) ?? { ends, route, width, size });
    } else {
      wires.append(drawn("path", { class: "arrow", d: `M${ends[1]}l-3.5 -6h7z` }));
    }
  });
  wires.append(...seamLabels(labels.values()));

  const buttons = view.boxes.map((box, i) => {
    const made = drawBox(placement, box, () => onBox(box));
    const [x, y] = centre(points[i]);
    Object.assign(made.style, {
      left: `${x - BOX.width / 2}px`,
      top: `${y - BOX.height / 2}px`,
      width: `${BOX.width}px`,
      height: `${BOX.height}px`,
    });
    return made;
  });
  const canvas = element("div", "canvas", wires, ...buttons);
  const all = [[0, 0], ...points, ...bends.flat()].map(centre);
  const width = Math.max(...all.map(([x]) => x)) + BOX.width / 2 + MARGIN;
  canvas.style.zoom = Math.max(LEAST_ZOOM, Math.min(room / width, 1));
  canvas.style.width = `${width}px`;
  canvas.style.height = `${Math.max(...all.map(([, y]) => y)) + BOX.height / 2 + MARGIN}px`;
  return { canvas, buttons };
}

/** Where an edge leaves and enters its boxes: towards the side that it comes from or goes to. */
function edgeEnds(route) {
  const reach = BOX.width / 2 - 20;
  const end = ([x, y], [towards], side) => [
    x + Math.max(-reach, Math.min(reach, (towards - x) / 3)),
    y + (side * BOX.height) / 2,
  ];
  return [end(route[0], route[1], 1), end(route.at(-1), route.at(-2), -1)];
}

/** Straight through each row that it passes, and bent only between rows. */
function curve([start, end], route) {
  let [x, y] = start;
  let path = `M${start}`;
  const bendTo = (toX, toY) => `C${x},${(y + toY) / 2} ${toX},${(y + toY) / 2} ${toX},${toY}`;
  for (const [bendX, bendY] of route.slice(1, -1)) {
    path += `${bendTo(bendX, bendY - BOX.height / 2)}v${BOX.height}`;
    [x, y] = [bendX, bendY + BOX.height / 2];
  }
  return path + bendTo(...end);
}

/** A label that would overprint an earlier one is left out. */
function seamLabels(seams) {
  const placed = [];
  for (const { ends, route, width, size } of seams) {
    const next = route.length > 2 ? route[1][0] : ends[1][0];
    const x = (ends[0][0] + next) / 2 + width / 2 + 6;
    const y = ends[0][1] + (ROW - BOX.height) / 2 + 4;
    const isFree = placed.every((other) => other.y !== y || Math.abs(other.x - x) > 96);
    if (isFree) placed.push({ x, y, size });
  }
  return placed.map(({ x, y, size }) => drawn("text", { x, y }, `seam ${size}`));
}

function drawBox(placement, box, onClick) {
  const describe = "op" in box ? opBox : "port" in box ? portBox : foldBox;
  const { kind, state, title, note } = describe(placement, box);
  const words = element("span", "words", element("b", "", title), element("small", "", note));
  const made = button(`box ${kind} ${state?.name ?? ""}`, onClick, state && mark(state), words);
  made.title = made.ariaLabel = [title, note, state?.label].filter(Boolean).join(", ");
  made.tabIndex = -1;
  return made;
}

function opBox(placement, { op }) {
  const { type, label, outputs } = placement.model.ops[op];
  const shape = placement.model.tensors[outputs[0]]?.shape;
  const note = shape ? `${label} · ${shape}` : label;
  return { kind: "op", state: placement.state(op), title: type, note };
}

function portBox({ model }, { port, tensors }) {
  const { name, shape, producer, reader } = model.tensors[tensors[0]];
  if (tensors.length > 1) {
    return { kind: "port", title: counted(tensors.length, "tensor"), note: port };
  }
  if (port === "in" && producer !== null) {
    const { label, type } = model.ops[producer];
    return { kind: "port", title: `from ${label} ${type}`, note: shape };
  }
  if (port === "out" && reader !== null) return { kind: "port", title: "onward", note: shape };
  return { kind: "port", title: name || "unnamed", note: `${port}put · ${shape}` };
}

/** A fold looks like its trouble, if it has any, and else like most of its ops. */
function foldBox(placement, fold) {
  const ops = range(...placement.span(fold));
  const states = tally(ops.map((op) => placement.state(op)));
  const isGrave = ([state]) => state.name === "hazard" || state.name === "fails";
  const [state, count] = states.find(isGrave) ?? states.find(([s]) => s.is_trouble) ?? states[0];
  const types = tally(ops.map((op) => placement.model.ops[op].type)).map(([type]) => type);
  const isMixed = states.length > 1 || state.is_trouble;
  const note = isMixed ? `${grouped(count)} ${state.label}` : types.slice(0, 3).join(", ");
  return { kind: "fold", state, title: foldTitle(placement, fold), note };
}

function foldTitle(placement, fold) {
  const { start, stop } = placement.views[fold.view];
  const block = stop - start === 1 ? placement.model.ops[start].type : counted(stop - start, "op");
  return fold.repeats > 1 ? `${grouped(fold.repeats)} × ${block}` : block;
}

// The data of one model on one target. Ops, tensors and views are known by their numbers.

const data = JSON.parse(byId("data").textContent);

class Model {
  constructor(number) {
    const { ops, tensors, texts, forms, subgraphs } = data.models[number];
    const names = document.querySelectorAll(".tensor-names")[number].textContent.split("\n");
    this.subgraphs = subgraphs;
    this.tensors = tensors.map((form, i) => {
      const [type, shape, size] = forms[form];
      return { name: names[i], type, shape, size, producer: null, reader: null };
    });
    this.byPosition = new Map();
    this.ops = ops.map(([type, subgraph, index, layer, inputs, outputs, calls], op) => {
      this.byPosition.set(`${subgraph}:${index}`, op);
      for (const tensor of inputs) this.tensors[tensor].reader ??= op;
      for (const tensor of outputs) this.tensors[tensor].producer = op;
      const label = subgraph ? `#${subgraph}:${index}` : `#${index}`;
      return { type: texts[type], layer: texts[layer], label, subgraph, inputs, outputs, calls };
    });
  }
}

class Placement {
  constructor(panel) {
    Object.assign(this, data.placements[panel]);
    this.model = new Model(this.model);
    this.troubled = [...this.model.ops.keys()].filter((op) => this.state(op).is_trouble);
    this.largestSeam = this.seams.reduce((most, seam) => Math.max(most, seam.bytes), 1);
    this.views.forEach((view, parent) => {
      for (const fold of view.boxes.filter((box) => "view" in box)) {
        for (let i = 0; i < fold.repeats; i++) {
          Object.assign(this.views[fold.view + i], { parent, fold });
        }
      }
    });
  }

  state(op) {
    return data.states[this.states[op]];
  }

  findingsOf(op) {
    return (this.findings[op] ?? []).map((number) => {
      const [code, state, message, cures] = data.findings[number];
      const [title, page] = data.rules[code];
      return {
        code,
        message,
        cures,
        title,
        page,
        state: data.states.find((s) => s.name === state),
      };
    });
  }

  /** The first op of a box, and the one after its last. */
  span(box) {
    if ("op" in box) return [box.op, box.op + 1];
    if ("port" in box) return [0, 0];
    return [this.views[box.view].start, this.views[box.view + box.repeats - 1].stop];
  }

  holds(box, op) {
    const [start, stop] = this.span(box);
    return start <= op && op < stop;
  }

  /** The view in which an op has a box of its own. */
  viewOf(op) {
    let view = this.model.ops[op].subgraph;
    for (;;) {
      const box = this.views[view].boxes.find((each) => this.holds(each, op));
      if ("op" in box) return view;
      const [start, stop] = this.span(box);
      view = box.view + Math.floor(((op - start) * box.repeats) / (stop - start));
    }
  }

  /** The ops that match, each with the tensor that did, if one did. */
  search(query) {
    const wanted = query.trim().toLowerCase();
    const has = (text) => text.toLowerCase().includes(wanted);
    const named = this.model.tensors.map((tensor) => has(tensor.name));
    const found = [];
    this.model.ops.forEach(({ label, type, inputs, outputs }, op) => {
      // A computed tensor is found once, at the op that writes it.
      const given = inputs.filter((tensor) => this.model.tensors[tensor].producer === null);
      const tensor = [...outputs, ...given].find((each) => named[each]);
      const matches =
        label === wanted ||
        has(type) ||
        this.state(op).label === wanted ||
        this.findingsOf(op).some(({ code }) => has(code));
      if (matches || tensor !== undefined) found.push({ op, tensor });
    });
    return found;
  }
}

/** Distinct values with their counts, the commonest first. */
function tally(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((one, other) => other[1] - one[1]);
}

const range = (start, stop) => Array.from({ length: stop - start }, (_, i) => start + i);

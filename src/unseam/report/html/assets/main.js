// The graph's state, and what clicks and keys do to it.

const SCROLL_BAR = 18;

class Explorer {
  constructor(panel) {
    this.placement = new Placement(panel);
    this.selected = null;
    this.list = null; // what the sidebar listed last, to go back to
    const { model, troubled } = this.placement;
    const options = model.subgraphs.map((name, i) => new Option(`Subgraph ${i} ${name}`, i));
    byId("subgraph").replaceChildren(...options);
    byId("subgraph").hidden = options.length < 2;
    byId("troubles").hidden = !troubled.length;
    this.open(0);
    this.search(byId("search").value);
  }

  /** Draw a view, scrolled to `op`, or else to its first trouble. */
  open(number, op = null) {
    const { placement } = this;
    const hadFocus = byId("viewport").parentNode.contains(document.activeElement);
    this.view = placement.views[number];
    const room = byId("viewport").offsetWidth - SCROLL_BAR;
    const { canvas, buttons } = drawView(placement, this.view, room, (box) => this.choose(box));
    this.buttons = buttons;
    byId("viewport").replaceChildren(canvas);
    byId("trail").replaceChildren(...this.trail(number));
    const { start, stop, boxes } = this.view;
    const wanted = op ?? placement.troubled.find((each) => start <= each && each < stop) ?? start;
    const target = buttons[boxes.findIndex((box) => placement.holds(box, wanted))];
    if (target) this.point(target, hadFocus);
    this.highlight();
  }

  trail(number) {
    const { placement } = this;
    const { fold, omitted } = this.view;
    const crumbs = [];
    for (let at = number; at !== undefined; at = placement.views[at].parent) {
      const view = placement.views[at];
      const name = view.fold ? foldTitle(placement, view.fold) : "Whole graph";
      const goBack = () => this.open(at, this.view.start);
      crumbs.unshift(
        ...(at === number ? [element("b", "", name)] : [button("link", goBack, name), "›"]),
      );
      if (!view.fold) byId("subgraph").value = at;
    }
    if (omitted) crumbs.push(element("span", "hint", `${counted(omitted, "long edge")} not drawn`));
    if (fold?.repeats > 1) crumbs.push(this.stepper(number - fold.view, fold));
    return crumbs;
  }

  stepper(position, { view, repeats }) {
    const step = (by, arrow, label) => {
      const go = () => {
        this.open(view + ((position + by + repeats) % repeats));
        byId("trail").querySelector(`[aria-label="${label}"]`).focus();
      };
      return Object.assign(button("", go, arrow), { ariaLabel: label });
    };
    const words = `block ${grouped(position + 1)} of ${grouped(repeats)}`;
    return element(
      "span",
      "stepper",
      step(-1, "‹", "Previous block"),
      words,
      step(1, "›", "Next block"),
    );
  }

  /** Make a box the one that Tab reaches, and bring it into sight. */
  point(target, focus) {
    for (const each of this.buttons) each.tabIndex = each === target ? 0 : -1;
    const viewport = byId("viewport");
    const [box, frame] = [target, viewport].map((each) => each.getBoundingClientRect());
    viewport.scrollBy(
      box.x - frame.x + (box.width - frame.width) / 2,
      box.y - frame.y + (box.height - frame.height) / 2,
    );
    if (focus) target.focus({ preventScroll: true });
  }

  highlight() {
    this.view.boxes.forEach((box, i) => {
      this.buttons[i].ariaCurrent =
        this.selected !== null && this.placement.holds(box, this.selected);
    });
  }

  choose(box) {
    if ("view" in box) return this.open(box.view);
    this.selected = box.op ?? null;
    this.highlight();
    this.showDetails("op" in box ? opDetails(this, box.op) : portDetails(this, box));
  }

  select(op, details = opDetails(this, op)) {
    this.selected = op;
    this.open(this.placement.viewOf(op), op);
    this.showDetails(details);
  }

  selectSeam(seam) {
    const { tensors, byPosition } = this.placement.model;
    const op = tensors[seam.tensors[0]]?.producer ?? byPosition.get(seam.after);
    this.select(op, seamDetails(this, seam));
  }

  stepTrouble(forward) {
    const { troubled } = this.placement;
    const here = this.selected ?? -1;
    this.select(
      forward
        ? (troubled.find((op) => op > here) ?? troubled[0])
        : (troubled.findLast((op) => op < here) ?? troubled.at(-1)),
    );
  }

  search(query) {
    if (!query.trim()) return this.showList(introduction(this));
    const found = this.placement.search(query);
    this.showList(opList(this, `${counted(found.length, "op")} found`, found));
  }

  showRule(code) {
    const { placement } = this;
    const ops = Object.keys(placement.findings).map(Number);
    const found = ops.filter((op) => placement.findingsOf(op).some((each) => each.code === code));
    const heading = `${counted(found.length, "op")} with ${code}`;
    this.showList(
      opList(
        this,
        heading,
        found.map((op) => ({ op })),
      ),
    );
  }

  showList(elements) {
    this.list = elements;
    fillSidebar(elements);
  }

  showDetails(elements) {
    const back = button("link", () => fillSidebar(this.list), `‹ ${this.list[0].textContent}`);
    const hasRows = this.list.at(-1).querySelector("li");
    fillSidebar([hasRows && back, ...elements]);
  }

  onKey(event) {
    const top = (each) => each.offsetTop * 1e5 + each.offsetLeft;
    const inOrder = this.buttons.toSorted((one, other) => top(one) - top(other));
    const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    if (step) {
      event.preventDefault();
      const next = inOrder[inOrder.indexOf(event.target) + step];
      if (next) this.point(next, true);
    } else if (event.key === "Escape" && this.view.fold) {
      this.open(this.view.parent, this.view.start);
    }
  }
}

function fillSidebar(elements) {
  const sidebar = byId("sidebar");
  const hadFocus = sidebar.contains(document.activeElement);
  sidebar.replaceChildren(...elements.filter(Boolean));
  sidebar.scrollTop = 0;
  if (hadFocus) sidebar.focus({ preventScroll: true });
}

const panels = document.querySelectorAll(".panel");
let shown = null;
let explorer = null; // null where the panel has no graph

function showPanel(number) {
  if (number === shown) return;
  shown = number;
  panels.forEach((panel, i) => (panel.hidden = i !== number));
  for (const tab of document.querySelectorAll("[data-show]")) {
    tab.ariaPressed = Number(tab.dataset.show) === number;
  }
  const slot = panels[number].querySelector(".explorer-slot");
  slot?.append(byId("explorer"));
  byId("explorer").hidden = !slot;
  explorer = slot ? new Explorer(number) : null;
}

function onClick({ target }) {
  const control = target.closest(
    "[data-show], [data-fleet], [data-op], [data-step], [data-seam], [data-seams], [data-rule]",
  );
  if (!control) return;
  const { show, fleet, op, step, seam, rule } = control.dataset;
  if (fleet !== undefined) return document.querySelector(".cell[aria-pressed=true]").focus();
  showPanel(Number(show ?? control.closest("[data-panel]").dataset.panel));
  if (show !== undefined) {
    if (!control.closest("#fleet")) return;
    panels[shown].querySelector("h2").focus({ preventScroll: true });
    return panels[shown].firstElementChild.scrollIntoView({ block: "nearest" });
  }
  if (!explorer) return;
  if (op) explorer.select(explorer.placement.model.byPosition.get(op));
  else if (step) explorer.select(Number(step));
  else if (seam) explorer.selectSeam(explorer.placement.seams[seam]);
  else if (rule) explorer.showRule(rule);
  else explorer.showList(seamList(explorer));
  byId("explorer").scrollIntoView({ block: "nearest" });
  byId("sidebar").focus({ preventScroll: true });
}

document.addEventListener("click", onClick);
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});
byId("viewport").addEventListener("keydown", (event) => explorer.onKey(event));
byId("search").addEventListener("input", ({ target }) => explorer.search(target.value));
byId("subgraph").addEventListener("change", ({ target }) => explorer.open(Number(target.value)));
byId("previous-trouble").addEventListener("click", () => explorer.stepTrouble(false));
byId("next-trouble").addEventListener("click", () => explorer.stepTrouble(true));
if (panels.length) showPanel(0);

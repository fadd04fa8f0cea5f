// What the pane beside the graph shows. Each function returns its elements.

function opLink(explorer, op) {
  const { placement } = explorer;
  const { label, type } = placement.model.ops[op];
  const state = placement.state(op);
  const link = button(
    `link ${state.name}`,
    () => explorer.select(op),
    mark(state),
    `${label} ${type}`,
  );
  link.ariaLabel = `${label} ${type}, ${state.label}`;
  return link;
}

function tensorList(explorer, tensors, linkedOp) {
  return pagedList(tensors, (number) => {
    const tensor = explorer.placement.model.tensors[number];
    const op = tensor[linkedOp];
    return [
      element("p", "name", tensor.name || "unnamed"),
      element("p", "hint", `${tensor.type} ${tensor.shape}, ${tensor.size}`),
      op !== null &&
        element("p", "", linkedOp === "producer" ? "from " : "to ", opLink(explorer, op)),
    ];
  });
}

function findingDetails({ code, state, title, message, cures, page }) {
  const paragraphs = page.split("\n\n").map(prose);
  return element(
    "div",
    "finding",
    element("p", "code", tag(state, code)),
    element("p", "", element("strong", "", message), message !== title && ` (${title})`),
    element("details", "", element("summary", "", "About this rule"), ...paragraphs),
    element("h4", "", "Cure"),
    ...cures.map(prose),
  );
}

function opDetails(explorer, op) {
  const { placement } = explorer;
  const { label, type, layer, inputs, outputs, calls } = placement.model.ops[op];
  const state = placement.state(op);
  const callLink = (graph) => button("link", () => explorer.open(graph), `Open subgraph ${graph}`);
  return [
    element("h3", "", `${label} ${type}`),
    layer && element("p", "name hint", layer),
    element("p", "", tag(state, element("b", "", `${state.label}. `)), " ", state.meaning),
    ...placement.findingsOf(op).map(findingDetails),
    ...calls.map((graph) => element("p", "", callLink(graph))),
    element("h4", "", "Inputs"),
    tensorList(explorer, inputs, "producer"),
    element("h4", "", "Outputs"),
    tensorList(explorer, outputs, "reader"),
  ];
}

function portDetails(explorer, { port, tensors }) {
  const heading = port === "in" ? "Coming in" : "Going out";
  const list = tensorList(explorer, tensors, port === "in" ? "producer" : "reader");
  return [element("h3", "", heading), list];
}

function seamDetails(explorer, { title, facts, tensors }) {
  return [
    element("h3", "", title),
    element("p", "", facts),
    element("h4", "", "Tensors that cross"),
    tensorList(explorer, tensors, "producer"),
  ];
}

function seamList(explorer) {
  const { seams } = explorer.placement;
  const row = (seam) => [
    button("link", () => explorer.selectSeam(seam), seam.title),
    element("p", "hint", seam.facts),
  ];
  return [element("h3", "", counted(seams.length, "seam")), pagedList(seams, row)];
}

/** `found` holds ops, each with the tensor that matched a search, if one did. */
function opList(explorer, heading, found) {
  const { placement } = explorer;
  const row = ({ op, tensor }) => [
    opLink(explorer, op),
    tensor === undefined
      ? element("p", "hint", placement.findingsOf(op)[0]?.message)
      : element("p", "name", placement.model.tensors[tensor].name),
  ];
  return [element("h3", "", heading), pagedList(found, row)];
}

function introduction(explorer) {
  const { troubled } = explorer.placement;
  const help =
    "Choose an op for its details, or a stacked box to open it. ↑ and ↓ move; Esc goes back.";
  const title = troubled.length ? counted(troubled.length, "flagged op") : "No op is flagged";
  const found = troubled.map((op) => ({ op }));
  const [heading, list] = opList(explorer, title, found);
  return [heading, element("p", "hint", help), list];
}

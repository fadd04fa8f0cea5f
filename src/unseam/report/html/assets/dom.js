// Building elements. Strings always become text, never markup. The page's scripts are joined into
// one module, in the order that document.py gives.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function drawn(tag, attributes, ...children) {
  const made = document.createElementNS(document.querySelector("svg").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function button(className, onClick, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", onClick);
  return made;
}

function mark(state) {
  const made = element("span", "mark", state.mark);
  made.ariaHidden = "true";
  return made;
}

const tag = (state, text) => element("span", `tag ${state.name}`, mark(state), text);

/** A paragraph, with what is in backticks as code. */
function prose(text) {
  const parts = text.split("`").map((part, i) => (i % 2 ? element("code", "", part) : part));
  return element("p", "", ...parts);
}

const grouped = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

const PAGE_OF_ROWS = 40;

/** A list that makes its rows a page at a time, however many items there are. */
function pagedList(items, row) {
  const list = element("ul");
  const more = button("link", () => addPage()?.querySelector("button")?.focus());
  function addPage() {
    const start = list.childElementCount;
    const page = items.slice(start, start + PAGE_OF_ROWS);
    list.append(...page.map((item) => element("li", "", ...row(item))));
    more.textContent = `Show more (${grouped(items.length - list.childElementCount)} left)`;
    more.hidden = list.childElementCount === items.length;
    return list.children[start];
  }
  addPage();
  return element("div", "", list, more);
}

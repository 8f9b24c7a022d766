// The playground's pictures: a circuit whose parts can be cut, and each head's attention.
"use strict";

const [TOKEN_WIDTH, ROW_HEIGHT, MARGIN] = [30, 44, 14];
const [SMALLEST_MAP, LARGEST_MAP, LABEL_SIZE] = [144, 270, 11];

function shape(tag, attributes, ...children) {
  const node = withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
  node.append(...children.flat());
  return node;
}

// Tokens across, layers up. A click on a link cuts that link; on a circle or square, its whole head or MLP.
function circuitDiagram(nodes, roles, cuts) {
  const rowOfNode = (node) => 2 * node.layer + (node.head === null ? 2 : 1);
  const [rows, length] = [Math.max(...nodes.map(rowOfNode)), 1 + Math.max(...nodes.flatMap((node) => [node.position, ...node.reads]))];
  const [width, height] = [length * TOKEN_WIDTH, rows * ROW_HEIGHT + 3 * MARGIN];
  const x = (position) => (position + 0.5) * TOKEN_WIDTH;
  const y = (row) => MARGIN + (rows - row) * ROW_HEIGHT;
  const across = (node) => {
    const together = nodes.filter((other) => other.position === node.position && rowOfNode(other) === rowOfNode(node));
    return x(node.position + 0.8 * ((together.indexOf(node) + 0.5) / together.length - 0.5));
  };
  const cuttable = (part, owner, label, colour, ...drawn) => {
    const state = { "aria-pressed": cuts.has(part), class: cuts.has(part) || cuts.has(owner) ? "cut" : "" };
    return shape("g", { ...state, role: "button", tabindex: -1, "data-part": part, "aria-label": `Cut ${label}`, color: colour }, shape("title", {}, label), drawn);
  };

  const [links, marks] = [[], []];
  for (const node of nodes) {
    const [owner, colour] = [node.head === null ? `L${node.layer}MLP` : `L${node.layer}H${node.head}`, data.roles[node.role][0]];
    const [cx, cy] = [across(node), y(rowOfNode(node))];
    for (const key of node.reads) {
      const ends = { x1: x(key), y1: cy + ROW_HEIGHT - 6, x2: cx, y2: cy };
      const label = `the link by which ${owner} at ${roles[node.position]} reads ${roles[key]}`;
      links.push(cuttable(`${owner}/${node.position}to${key}`, owner, label, colour, shape("line", { ...ends, class: "target" }), shape("line", ends)));
    }
    const mark = node.head === null ? shape("rect", { x: cx - 6, y: cy - 6, width: 12, height: 12 }) : shape("circle", { cx, cy, r: 6 });
    marks.push(cuttable(owner, owner, `${owner} at ${roles[node.position]}: ${node.words}`, colour, mark));
  }
  const labels = upTo(length).map((position) => shape("text", { x: x(position), y: height - MARGIN }, roles[position]));
  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}`, class: "circuit", role: "group", "aria-label": "The circuit" }, links, marks, labels);
  Object.assign(svg.style, { minWidth: `${0.7 * width}px`, maxWidth: `${1.5 * width}px` });
  svg.querySelector("[role=button]").setAttribute("tabindex", 0);
  svg.addEventListener("keydown", moveWithinDiagram);

  const legend = Object.entries(data.roles).filter(([role]) => nodes.some((node) => node.role === role));
  return [element("div", "scroll", svg), element("p", "caption legend", legend.map(([, [colour, name]]) => named({ name, colour }, "span")))];
}

function moveWithinDiagram(event) {
  const parts = [...event.currentTarget.querySelectorAll("[role=button]")];
  const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
  if (step) parts.at((parts.indexOf(event.target) + step) % parts.length).focus();
  else if (event.key === "Enter" || event.key === " ") event.target.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  else return;
  event.preventDefault();
}

// `rows` holds, for each position, its attention to each key.
function attentionMap(name, rows, labels, isOneOfMany) {
  const size = rows.length;
  const side = isOneOfMany ? SMALLEST_MAP : Math.min(LARGEST_MAP, Math.max(SMALLEST_MAP, LABEL_SIZE * size));
  const canvas = withAttributes(element("canvas"), { width: size, height: size });
  const pen = canvas.getContext("2d");
  rows.forEach((row, query) =>
    row.forEach((weight, key) => {
      pen.fillStyle = `rgba(8, 48, 107, ${weight})`;
      pen.fillRect(key, query, 1, 1);
    }),
  );
  const favourites = rows.map((row, query) => `${labels[query]} at ${labels[row.indexOf(Math.max(...row))]}`);
  withAttributes(canvas, { role: "img", "aria-label": `Where each token looks most in ${name}: ${favourites.join(", ")}` });
  const ticks = (className) => element("div", className, size * LABEL_SIZE > side ? [] : labels.slice(0, size).map((label) => element("span", "", label[0])));
  const map = element("div", "map", ticks("queries"), canvas, ticks("keys"));
  map.style.setProperty("--side", `${side}px`);
  return map;
}

// A figure is drawn when it comes into view. For printing, all are drawn at once, and shrunk to fit the paper.
"use strict";

const figureOf = new WeakMap();
const TALLEST_ON_PAPER = 820;

function draw(target, size = {}) {
  const { data: traces, layout } = structuredClone(figureOf.get(target));
  const narrow = !size.width && target.parentNode.clientWidth < layout.meta?.min_width && layout.meta.narrow;
  if (narrow) {
    // It has shorter labels for where there is little room.
    target.style.minWidth = `${narrow.min_width}px`;
    layout.yaxis.ticktext = narrow.rows;
    for (const trace of traces) trace.textfont = { size: 9 };
    layout.xaxis.tickfont = { size: 10 };
  }
  inView.unobserve(target);
  Plotly.newPlot(target, traces, { ...layout, ...size, dragmode: false }, { displayModeBar: false, responsive: !size.width });
}

const inView = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting || !target.isConnected || document.body.classList.contains("printing")) continue;
      draw(target);
      const frame = target.parentNode;
      if (frame.scrollWidth > frame.clientWidth && !frame.querySelector(".hint")) {
        withAttributes(frame, { tabindex: 0, role: "group", "aria-label": "A figure that scrolls sideways" });
        frame.append(element("div", "caption hint", "Scroll sideways for the rest →"));
      }
    }
  },
  { rootMargin: "300px" },
);

const leastWidth = (figure) => figure.layout.meta?.min_width ?? 0;

function plot(figure, colour, top) {
  const own = structuredClone(figure);
  for (const trace of own.data) if (colour && trace.meta === "variant") trace.marker.color = colour;
  if (top) own.layout.yaxis.range = [0, 1.05 * top];
  const target = element("div", "plot");
  const [minWidth, maxWidth] = [leastWidth(own), own.layout.meta?.max_width ?? Math.max(760, leastWidth(own))].map((width) => `${width}px`);
  Object.assign(target.style, { height: `${own.layout.height}px`, minWidth, maxWidth });
  figureOf.set(target, own);
  inView.observe(target);
  const frame = element("div", "scroll", target);
  Object.assign(frame.style, { flexBasis: minWidth, maxWidth });
  return frame;
}

function plots(chart, colour, top) {
  return element("div", "plots", chart.figures.map((figure) => plot(figure, colour, top)));
}

function captioned(chart) {
  return element("figure", "", plots(chart), element("figcaption", "", chart.caption));
}

function replace(id, children) {
  const parent = byId(id);
  if (!parent) return;
  for (const old of parent.querySelectorAll(".plot")) {
    inView.unobserve(old);
    Plotly.purge(old);
  }
  parent.replaceChildren(...children.filter(Boolean));
}

let foldedBeforePrinting = [];

function layOutForPaper() {
  if (document.body.classList.contains("printing")) return;
  document.body.classList.add("printing");
  foldedBeforePrinting = [...document.querySelectorAll("details:not([open], .aided)")];
  for (const details of foldedBeforePrinting) details.open = true;
  const inTheView = [...document.querySelectorAll(".plot")].filter((target) => !target.closest("details:not([open])"));
  const rooms = inTheView.map((target) => [target, target.parentNode.clientWidth]);
  for (const [target, room] of rooms) {
    const figure = figureOf.get(target);
    const width = Math.max(room, leastWidth(figure));
    Plotly.purge(target);
    target.style.width = `${width}px`;
    draw(target, { width });
    target.style.zoom = Math.min(1, room / width, TALLEST_ON_PAPER / figure.layout.height);
  }
  for (const table of document.querySelectorAll(".scroll > table")) {
    table.style.zoom = Math.min(1, table.parentNode.clientWidth / table.scrollWidth);
  }
}

function layOutForScreen() {
  if (!document.body.classList.contains("printing")) return;
  document.body.classList.remove("printing");
  for (const details of foldedBeforePrinting) details.open = false;
  for (const node of document.querySelectorAll(".plot, .scroll > table")) Object.assign(node.style, { zoom: "", width: "" });
  for (const target of document.querySelectorAll(".plot")) {
    Plotly.purge(target);
    inView.observe(target);
  }
}

addEventListener("beforeprint", layOutForPaper);
addEventListener("afterprint", layOutForScreen);
matchMedia("print").addEventListener("change", ({ matches }) => (matches ? layOutForPaper() : layOutForScreen()));

// A figure is drawn when it comes into view. For printing, all are drawn at once, and shrunk to fit the paper.
"use strict";

const figureOf = new WeakMap();
const TALLEST_ON_PAPER = 500; // With its heading and caption, that fits a page in landscape.

const isPrinting = () => document.body.classList.contains("printing");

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
      if (isIntersecting && target.isConnected && !isPrinting()) draw(target);
    }
  },
  { rootMargin: "300px" },
);

// The page holds each layout and each trace once, and a figure is the numbers of its own.
const assembled = ([layout, ...traces]) => ({ layout: data.parts[layout], data: traces.map((trace) => data.parts[trace]) });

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
  return element("div", "plots", chart.figures.map((figure) => plot(assembled(figure), colour, top)));
}

function captioned(chart) {
  return framed(chart.heading, plots(chart), chart.caption, chart.terms);
}

function framed(heading, content, caption, terms) {
  return withTerms(element("figure", "", element("h4", "", heading), content, element("figcaption", "", caption)), terms);
}

// This is done before the figures are drawn, so that drawing one moves nothing.
function markWideFigures() {
  for (const frame of document.querySelectorAll(".plots > .scroll")) {
    const figure = figureOf.get(frame.firstChild);
    const isWide = frame.clientWidth > 0 && (figure.layout.meta?.narrow?.min_width ?? leastWidth(figure)) > frame.clientWidth;
    const hint = frame.querySelector(".hint");
    if (!isWide) hint?.remove();
    if (!isWide || hint) continue;
    withAttributes(frame, { tabindex: 0, role: "group", "aria-label": "A figure that scrolls sideways" });
    frame.append(element("div", "caption hint", "Scroll sideways for the rest."));
  }
}

function replace(id, children) {
  const parent = byId(id);
  if (!parent) return;
  for (const old of parent.querySelectorAll(".plot")) {
    inView.unobserve(old);
    Plotly.purge(old);
  }
  parent.replaceChildren(...children.flat().filter(Boolean));
}

let [foldedBeforePrinting, scrolledBeforePrinting] = [[], 0];

function layOutForPaper() {
  if (isPrinting()) return;
  scrolledBeforePrinting = scrollY;
  document.body.classList.add("printing");
  foldedBeforePrinting = [...document.querySelectorAll("details:not([open], .lazy)")];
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
  if (!isPrinting()) return;
  document.body.classList.remove("printing");
  for (const details of foldedBeforePrinting) details.open = false;
  for (const node of document.querySelectorAll(".plot, .scroll > table")) Object.assign(node.style, { zoom: "", width: "" });
  for (const target of document.querySelectorAll(".plot")) {
    Plotly.purge(target);
    inView.observe(target);
  }
  scrollTo(0, scrolledBeforePrinting);
}

// Do not also follow matchMedia("print"). It turns false while pages are still being laid out, and the last are lost.
addEventListener("beforeprint", layOutForPaper);
addEventListener("afterprint", layOutForScreen);

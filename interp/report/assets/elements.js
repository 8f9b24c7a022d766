// Building the page's elements. Text is only ever set as text.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function named(variant, tag = "b") {
  const node = element(tag, "name", variant.name);
  node.style.setProperty("--colour", variant.colour);
  return node;
}

// Several lines are a program, which is set out in columns.
const paragraphs = (sentences) => sentences.map((sentence) => element(sentence.includes("\n") ? "pre" : "p", "", sentence));
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

// A row of a sum that is set out in columns.
function sumLine(label, cells, className = "", classOf = () => "") {
  return element("tr", className, element("th", "", label), [...cells].map((cell, i) => element("td", classOf(i), cell)));
}

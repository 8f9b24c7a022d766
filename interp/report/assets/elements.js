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

const paragraphs = (sentences, className = "") => sentences.map(({ text, tag, terms }) => withTerms(element(tag, className, text), terms));
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

// A row of a sum that is set out in columns.
function sumLine(label, cells, className = "", classOf = () => "") {
  return element("tr", className, element("th", "", label), [...cells].map((cell, i) => element("td", classOf(i), cell)));
}

// A section that is folded away. Its content is built when it is first opened, and it is not printed until then.
const builderOf = new WeakMap();

function fold(id, title, build, isOpen) {
  const details = withAttributes(element("details", "lazy", element("summary", "", title)), { id });
  builderOf.set(details, build);
  details.open = isOpen;
  fill(details);
  return details;
}

function fill(details) {
  if (!details.open || !builderOf.has(details)) return;
  details.append(element("div", "", builderOf.get(details)()));
  builderOf.delete(details);
}

// Menus for the setting and the seed of one part of the page. They are made once, so they keep the keyboard's focus.
// `noteOn` gives what is said beside an entry, from the choice that it would make.
function showSwitches(holder, settings, chosen, noteOn, onChange) {
  const menus = {
    setting: [{ order: "Answer order", task: "Task" }[data.switch] ?? "Setting", settings.map((place) => [place, data.settings[place].label])],
    seed: ["Seed", data.seeds.map((seed, place) => [place, seed])],
  };
  for (const [key, [label, options]] of Object.entries(menus).filter(([, [, options]]) => options.length > 1)) {
    if (!holder.querySelector(`[name=${key}]`)) {
      const entries = options.map(([, value]) => withAttributes(element("option"), { value }));
      const select = withAttributes(element("select", "", entries), { name: key });
      select.addEventListener("change", () => onChange({ [key]: options[select.selectedIndex][0] }, select));
      holder.append(element("label", "", label, select));
    }
    const select = holder.querySelector(`[name=${key}]`);
    options.forEach(([place, text], i) => (select.options[i].textContent = `${text}${noteOn({ ...chosen, [key]: place })}`));
    select.selectedIndex = options.findIndex(([place]) => place === chosen[key]);
  }
}

// The reader's place: the element at the top of the screen, and how far past its top they are.
"use strict";

history.scrollRestoration = "manual";

const topOf = (node) => node.getBoundingClientRect().top;
const readingLine = () => byId("contents").offsetHeight + 8;

// The first heading or fold in the upper part of the screen, or else the last one above it.
function landmark() {
  const landmarks = [...document.querySelectorAll("main :is(section, details)[id]")].filter((node) => node.checkVisibility());
  const onScreen = landmarks.find((node) => topOf(node) >= readingLine() - 8 && topOf(node) < 0.6 * innerHeight);
  return onScreen ?? landmarks.findLast((node) => topOf(node) < readingLine());
}

function currentPlace() {
  const node = scrollY > 0 && landmark();
  return node ? { at: node.id, by: Math.round(readingLine() - topOf(node)) } : { at: null, by: 0 };
}

function goToPlace({ at, by }) {
  const node = at && byId(at);
  if (!node) return scrollTo(0, 0);
  scrollBy(0, topOf(node) - readingLine() + Math.min(by, node.offsetHeight));
}

// What the reader is looking at stays still while the page changes. That is the control, unless it floats over the text.
function keepingThePlace(control, change) {
  const bar = control.closest(".switches");
  const floats = bar && topOf(bar) > topOf(bar.previousElementSibling) + bar.previousElementSibling.offsetHeight + 20;
  const anchor = (floats && landmark()) || control;
  const top = topOf(anchor);
  change();
  const same = anchor.isConnected ? anchor : byId(anchor.id);
  if (same) scrollBy(0, topOf(same) - top);
}

// A block lists the meanings of its terms. Each is shown at the first block that the reader can see, so this follows each change.
"use strict";

// The page's data holds each meaning once, so `numbers` are places in that list.
function withTerms(block, numbers) {
  block.dataset.terms = JSON.stringify(numbers.map((number) => data.parts[number]));
  return block;
}

function explainTerms() {
  for (const old of document.querySelectorAll(".terms")) old.remove();
  const explained = new Set();
  for (const block of document.querySelectorAll("[data-terms]")) {
    const meanings = [...new Set(JSON.parse(block.dataset.terms))].filter((meaning) => !explained.has(meaning));
    if (!meanings.length || block.closest("details:not([open])")) continue;
    for (const meaning of meanings) explained.add(meaning);
    const note = element("small", "terms", meanings.join(" "));
    if (block.matches("pre")) block.before(note);
    else (block.querySelector("figcaption") ?? block).append(note);
  }
}

// Backticks are the one piece of markup that a sentence may have. They set off a command, as in Markdown.
function setCommandsAsCode() {
  for (const block of document.querySelectorAll("main :is(p, li, figcaption, td)")) {
    for (const text of [...block.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE)) {
      const pieces = text.data.split(/`((?:interp |--)[^`]+)`/);
      if (pieces.length > 1) text.replaceWith(...pieces.map((piece, i) => (i % 2 ? element("code", "", piece) : piece)));
    }
  }
}

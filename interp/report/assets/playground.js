// Each variant's answer to a typed sum, with whatever the reader has cut.
"use strict";

const adders = new WeakMap();

function adderOf(run) {
  const model = run.panel?.model;
  if (!model?.spec) return null;
  if (!adders.has(model)) adders.set(model, new Adder(model));
  return adders.get(model);
}

const typedSum = (view) => view.sum ?? data.settings[view.setting].examples[DEFAULT_EXAMPLE];

// The two operands without leading zeros, or what is wrong with the text.
function readSum(text, longest) {
  const plain = text.normalize("NFKC").replace(/(?<=\d),(?=\d{3}(?!\d))/g, "");
  const match = /^\s*(\d+)\s*\+\s*(\d+)\s*=?\s*$/.exec(plain);
  if (!match) return { message: "Write two whole numbers with a plus between them, like 58+67." };
  const operands = match.slice(1).map(withoutPadding);
  if (operands.some((number) => number.length > longest)) return { message: `These models add numbers of up to ${longest} digits.` };
  return { operands };
}

const chance = (share) => (share > 0.995 ? "99+" : (100 * share).toFixed(0));

function writtenSum(problem, { tokens, logits }, order) {
  const written = tokens.slice(problem.prompt.length);
  const highestFirst = (byTurn) => inOrder(byTurn.slice(0, -1), order).reverse();
  const chances = logits.map((row, turn) => softmax(row)[written[turn]]);
  const [said, truth] = [highestFirst(written), [...problem.answer].reverse()];
  const operand = (sign, digits) => [sign, ...[...digits].reverse().map(String)];
  const table = element(
    "table", "sum",
    sumLine("", operand("", problem.a)), sumLine("", operand("+", problem.b)), sumLine("sum", truth.map(String), "total"),
    sumLine("model", said.map((token) => TOKEN_NAMES[token]), "said", (i) => (said[i] === truth[i] ? "" : "wrong")),
    sumLine("% sure", highestFirst(chances).map(chance), "chances"),
  );
  const wrong = said.filter((token, i) => token !== truth[i]).length;
  const outcome = wrong ? `${wrong} wrong digit${wrong > 1 ? "s" : ""}` : written.at(-1) === EOS ? "right" : "does not stop";
  return { table, outcome };
}

function cutButton(part, cuts) {
  return withAttributes(element("button", "", part), { type: "button", "data-part": part, "aria-pressed": cuts.has(part), "aria-label": `Cut ${part}` });
}

function insides(run, problem, answer, cuts) {
  const { spec } = adderOf(run);
  const labels = answer.tokens.map((token) => TOKEN_NAMES[token]);
  const maps = upTo(spec.layers * spec.heads).map((index) => {
    const name = `L${Math.floor(index / spec.heads)}H${index % spec.heads}`;
    const map = attentionMap(name, answer.patterns.map((byHead) => byHead[index]), labels, spec.layers * spec.heads > 2);
    return element("div", cuts.has(name) ? "head cut" : "head", cutButton(name, cuts), map);
  });
  const mlps = spec.mlp ? upTo(spec.layers).map((layer) => cutButton(`L${layer}MLP`, cuts)) : [];
  const nodes = run.panel.circuit ?? [];
  let circuit = element("p", "caption", nodes.length ? `Its circuit is drawn for sums of ${spec.digits} digits.` : "No circuit is drawn for it.");
  if (nodes.length && problem.digits === spec.digits) {
    const title = element("p", "caption", "Its circuit, with tokens across and layers up:");
    circuit = [title, circuitDiagram(nodes, problem.roles, cuts)];
  }
  return [element("div", "heads", maps, element("div", "mlps", mlps)), circuit];
}

function player(run, operands, view) {
  const card = element("article", "player", element("h3", "", named(run, "span")));
  card.dataset.variant = run.name;
  const adder = adderOf(run);
  const refusal = (why) => (card.append(element("p", "caption", why)), card);
  if (!run.panel) return refusal("This run failed.");
  if (!adder) return refusal(`It cannot be run here. ${run.panel.model?.why_not ?? "A large study keeps the weights of its first runs only."}`);
  if (operands.some((number) => number.length > adder.spec.longest)) return refusal(`It adds numbers of up to ${adder.spec.longest} digits.`);

  const problem = new Problem(...operands, adder.spec);
  const own = view.cuts.filter((cut) => cut.startsWith(`${run.name}:`)).map((cut) => cut.slice(run.name.length + 1));
  const cuts = new Set(own.filter((part) => isPartOf(adder.spec, problem, part)));
  const answer = adder.write(problem, cuts);
  if (!answer.logits.flat().every(Number.isFinite)) return refusal("Its activations overflow.");
  const { table, outcome } = writtenSum(problem, answer, adder.spec.order);
  card.firstChild.append(": ", element("span", `outcome ${outcome === "right" ? "confirmed" : "refuted"}`, outcome));
  const without = cuts.size > 0 && element("p", "caption cuts", `Without ${[...cuts].join(", ")}.`);
  card.append(element("div", "", element("div", "scroll", table), without, insides(run, problem, answer, cuts)));
  return card;
}

// A link is between positions, so it means nothing in a sum of another length.
function isPartOf(spec, problem, part) {
  const [, layer, head, query, key] = /^L(\d+)(?:MLP|H(\d+)(?:\/(\d+)to(\d+))?)$/.exec(part) ?? [];
  const isLink = query !== undefined;
  if (isLink && (problem.digits !== spec.digits || Math.max(query, key) >= problem.roles.length)) return false;
  return layer < spec.layers && (head === undefined ? spec.mlp : head < spec.heads);
}

function showPlayground(view) {
  const runs = runsIn(view);
  const runnable = runs.map(adderOf).filter(Boolean);
  const { operands, message } = readSum(typedSum(view), Math.max(...runnable.map(({ spec }) => spec.longest), runnable.length ? 0 : Infinity));
  if (byId("sum").value !== typedSum(view)) byId("sum").value = typedSum(view);
  byId("sum").setAttribute("aria-invalid", Boolean(message));
  byId("sum-message").textContent = message ?? "";
  byId("sum-form").hidden = !runnable.length;
  byId("mend").hidden = !view.cuts.length;
  document.querySelector("#playground .scope").textContent = scopeOf(view) && `${scopeOf(view)}.`;
  if (message) return replace("players", []);

  const cards = (aids) => element("div", "players", runs.filter((run) => run.aids === aids).map((run) => player(run, operands, view)));
  const aided = runs.some((run) => run.aids) && element("details", "aided", element("summary", "", "With hints, or trained for longer"), cards(true));
  if (aided) aided.open = Boolean(document.querySelector("#players details[open]"));
  const caption = element("p", "caption", "In each square, a row is a token and its shade is where it looked, as the model wrote its own answer.");
  replace("players", [cards(false), aided, runnable.length > 0 && caption]);
}

// The first screen: what was removed, what was predicted, and what really broke.
"use strict";

const withoutPadding = (digits) => digits.replace(/^0+(?=.)/, "");

function wrongSum({ a, b, sum, said }) {
  const shown = Math.max(withoutPadding(sum).length, withoutPadding(said).length);
  const digits = [...said].map((digit, i) => (digit === sum[i] ? digit : element("mark", "", digit))).slice(-shown);
  const problem = `${withoutPadding(a)} + ${withoutPadding(b)}`;
  const written = said.includes("?") ? ["writes ", element("mark", "", "no number")] : ["says ", digits, said === sum && ", and does not stop"];
  return element("span", "example", `${problem} is ${withoutPadding(sum)}; it `, written, ".");
}

function thisSeed({ panel, error }) {
  if (!panel) return [element("p", "", `This run failed. ${error}`)];
  const harder = panel.sum && panel.all_right ? "Harder problems were tried too. " : "";
  return [element("p", "", element("b", "", panel.accuracy), ` right. ${harder}${panel.headline} `, panel.sum && wrongSum(panel.sum))];
}

function answerRow(run, view) {
  const { change, accuracy, spread, predictions, causes, lead, notes } = run.answer;
  const cell = (label, ...children) => withAttributes(element("td", children.flat().length ? "" : "empty", children), { "data-label": label });
  const predicted = predictions.map(({ expected, outcome, evidence }) =>
    element("p", "", `${capitalised(expected)}: `, element("b", outcome, outcome), evidence && element("small", "", evidence)),
  );
  const found = causes.map(({ words, seeds }, rank) => element("p", "", element(rank || lead ? "span" : "b", "", capitalised(words)), ` (${seeds}).`));
  return element(
    "tr", "",
    withAttributes(element("th", "", named(run), element("p", "", change)), { scope: "row" }),
    cell("Predicted", predicted),
    cell("Accuracy", element("b", "score", accuracy), element("small", "", spread)),
    cell("What broke", lead && element("p", "", element("b", "", lead)), found, notes.map((text) => element("small", "", text))),
    cell(`Seed ${data.seeds[view.seed]}`, thisSeed(run)),
  );
}

function showAnswer(view) {
  const runs = runsIn(view);
  if (!data.switch) return replace("answer", [element("p", "lede", `${capitalised(data.causes[runs[0].panel.cause])}.`), ...thisSeed(runs[0])]);
  const headings = ["Variant", "Predicted", "Accuracy", "What broke, over all seeds", `Seed ${data.seeds[view.seed]} alone`];
  const table = element(
    "table", "answer",
    element("thead", "", element("tr", "", headings.map((text) => element("th", "", text)))),
    element("tbody", "", runs.filter((run) => !run.aids).map((run) => answerRow(run, view))),
  );
  replace("answer", [table]);
}

// One run of a story: what it does and where, with its figures. All its other evidence is folded, beside its baseline's.
"use strict";

const SIDE_BY_SIDE_UP_TO = 400; // A figure that needs more width than this gets a row of its own.

// Without `said`, it is only the true sum.
function workedSum(sum, words) {
  const [a, b, truth, said] = [sum.a, sum.b, sum.sum, sum.said].map((number) => number?.split(sum.separator));
  const width = a.length + 1; // The first place holds the sign.
  const padded = (digits) => [...Array(width - digits.length).fill(" "), ...digits];
  const line = (label, digits, ...style) => sumLine(label, padded(digits), ...style);
  const marked = (i) => (padded(said)[i] === padded(truth)[i] ? "" : width - 1 - i === sum.column ? "wrong first" : "wrong");
  const table = element(
    "table", "sum",
    line(sum.carries.trim() && words.carries, sum.carries, "carries"), line("", a), line("", [sum.sign, ...b]),
    line("true", truth, "total"), said && line("model", said, "", marked),
  );
  const note = sum.said && (sum.column === null ? "Its answer does not end in place." : `The box marks the ${words.symbol} that is explained here.`);
  return element("div", "worked", element("div", "scroll", table), note && element("p", "caption", note));
}

// One row of the comparison: the same thing for each side, under each side's name.
function pair(sides, content, className = "") {
  const parts = sides.map(content);
  if (parts.every((part) => !part?.length)) return null;
  const label = (side) => sides.length > 1 && named(side);
  const nothing = () => element("p", "caption", "There is nothing to show for this run.");
  return element("div", `pair ${className}`, sides.map((side, i) => element("div", "side", label(side), parts[i]?.length ? parts[i] : nothing())));
}

function comparedFigure(id, sides, chartOf, scope) {
  const charts = sides.map(chartOf);
  if (!charts.some(Boolean)) return null;
  const drawn = charts.filter(Boolean);
  const firsts = drawn.map((chart) => assembled(chart.figures[0]));
  const top = Math.max(0, ...firsts.map((figure) => figure.layout.meta?.y_max ?? 0));
  const isWide = firsts.some((figure) => leastWidth(figure) > SIDE_BY_SIDE_UP_TO);
  const row = pair(sides, (side, i) => charts[i] && [plots(charts[i], side.colour, top)], isWide ? "wide" : "");
  const differ = new Set(drawn.map((chart) => chart.caption)).size > 1;
  const caption = differ ? sides.map((side, i) => `${side.name}: ${charts[i].caption}`).join(" ") : drawn[0].caption;
  return withAttributes(framed(drawn[0].heading, row, scope ? `${scope}. ${caption}` : caption, drawn.flatMap((chart) => chart.terms)), { id });
}

function exampleSwitch(id, run, view) {
  const options = run.examples.map((text) => element("option", "", text));
  const select = withAttributes(element("select", "", options), { id, name: "example" });
  select.selectedIndex = view.example;
  select.addEventListener("change", () => {
    keepingThePlace(select, () => go({ example: select.selectedIndex }));
    byId(id).focus({ preventScroll: true });
  });
  return element("p", "", element("label", "", "Show the attention on", select));
}

function evidence(id, bothSides, key, chosen, view) {
  const sides = bothSides[0].panel.sections[key].alone ? bothSides.slice(0, 1) : bothSides;
  const sections = sides.map((side) => side.panel?.sections?.[key]);
  const parts = [pair(sides, (_, i) => sections[i] && paragraphs(sections[i].notes))];
  if (key === "attention" && sides[0].panel.examples) {
    const exampleOf = (side) => side.panel?.examples?.[view.example];
    parts.push(exampleSwitch(`${id}-example`, sides[0], view), exampleOf(sides[0])?.sum && workedSum(exampleOf(sides[0]).sum, sides[0].panel.words));
    parts.push(comparedFigure(`${id}-maps`, sides, exampleOf, scopeOf(chosen)));
  }
  for (const name of new Set(sections.flatMap((section) => section?.charts.map((chart) => chart.key) ?? []))) {
    parts.push(comparedFigure(`${id}-figure_${name}`, sides, (_, i) => sections[i]?.charts.find((chart) => chart.key === name), scopeOf(chosen)));
  }
  return parts;
}

// The figures that show best what this run does.
function tellingFigures(id, run, chosen) {
  const drawn = [run.panel.telling_map, ...Object.values(run.panel.sections).flatMap((section) => section.charts)];
  const charts = run.panel.telling.map((key) => drawn.find((chart) => chart?.key === key));
  return element("div", "telling", charts.map((chart, i) => comparedFigure(`${id}-run-figure_${i + 1}`, [run], () => chart, scopeOf(chosen))));
}

function runOfAStory(story, chosen, view) {
  const run = runAt(story.name, chosen);
  const { panel } = run;
  if (!panel) return [element("p", "", run.error)];
  const baseline = runsIn(chosen).find((other) => other.id === run.baseline);
  const sides = baseline && !run.aids ? [run, baseline] : [run];
  const folded = (key, title, build) => fold(`${story.id}-${key}`, title, build, shown.toggled.includes(`${story.id}-${key}`));
  const sections = () => [
    folded("verdict", "Every finding, with its tests", () => paragraphs(panel.verdict)),
    Object.entries(panel.sections ?? {}).map(([key, { heading }]) => folded(key, heading, () => evidence(`${story.id}-${key}`, sides, key, chosen, shown))),
  ];
  const text = element("div", "", paragraphs(panel.claim, "claim"), paragraphs(panel.story));
  return [
    element("div", "told", text, panel.sum && workedSum(panel.sum, panel.words)),
    panel.sections ? tellingFigures(story.id, run, chosen) : element("p", "caption undrawn", howToDraw(run)),
    folded("evidence", sides.length > 1 ? `More about this run, beside ${baseline.name}` : "More about this run", sections),
  ];
}

function showStory(place, view) {
  const [story, chosen] = [data.stories[place], view.stories[place]];
  const noteOn = (other) => (isUndrawn(runAt(story.name, other)) ? " (no figures)" : "");
  showSwitches(byId(`${story.id}-switches`), settingsOf(story), chosen, noteOn, (change, select) => {
    keepingThePlace(select, () => go({ stories: shown.stories.with(place, { ...shown.stories[place], ...change }) }));
  });
  replace(`${story.id}-run`, byId(`${story.id}-one`).open === false ? [] : runOfAStory(story, chosen, view));
}

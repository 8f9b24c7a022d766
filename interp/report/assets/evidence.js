// Each variant's evidence on the chosen seed, beside its baseline's.
"use strict";

const SIDE_BY_SIDE_UP_TO = 400; // A figure that needs more width than this gets a row of its own.

function workedSum(sum) {
  const width = sum.sum.length;
  const line = (label, digits, ...style) => sumLine(label, digits.padStart(width), ...style);
  const marked = (i) => (sum.said[i] === sum.sum[i] ? "" : width - 1 - i === sum.column ? "wrong first" : "wrong");
  const table = element(
    "table", "sum",
    line("carries", sum.carries, "carries"), line("", sum.a), line("", `+${sum.b}`),
    line("sum", sum.sum, "total"), line("model", sum.said, "", marked),
  );
  const where = sum.column === null ? "the answer does not end in place" : `column ${sum.column}, boxed`;
  const note = sum.kind ? `First error: ${where} (${sum.kind}).` : "The model is right.";
  return [element("div", "scroll", table), element("p", "caption", `Carry depth ${sum.depth}. ${note}`)];
}

// One row of the comparison: the same thing for each side, under each side's name.
function pair(sides, content, className = "") {
  const parts = sides.map(content);
  if (parts.every((part) => !part?.length)) return null;
  const label = (side) => sides.length > 1 && named(side);
  const nothing = () => element("p", "caption", "Nothing to show for this run.");
  return element("div", `pair ${className}`, sides.map((side, i) => element("div", "side", label(side), parts[i]?.length ? parts[i] : nothing())));
}

function comparedFigure(sides, chartOf, scope) {
  const charts = sides.map(chartOf);
  if (!charts.some(Boolean)) return null;
  const top = Math.max(0, ...charts.map((chart) => chart?.figures[0].layout.meta?.y_max ?? 0));
  const isWide = charts.some((chart) => chart && leastWidth(chart.figures[0]) > SIDE_BY_SIDE_UP_TO);
  const row = pair(sides, (side, i) => charts[i] && [plots(charts[i], side.colour, top)], isWide ? "wide" : "");
  const captions = new Set(charts.filter(Boolean).map((chart) => chart.caption));
  const caption = captions.size > 1 ? sides.map((side, i) => `${side.name}: ${charts[i].caption}`).join(" ") : [...captions];
  return element("figure", "", row, element("figcaption", "", scope && `${scope}. `, caption));
}

function evidence(bothSides, key, view) {
  const own = bothSides[0].panel.sections[key];
  if (!own) return null;
  const sides = own.alone ? bothSides.slice(0, 1) : bothSides;
  const sections = sides.map((side) => side.panel?.sections?.[key]);
  const parts = [pair(sides, (_, i) => sections[i] && paragraphs(sections[i].notes))];
  if (key === "attention") {
    const exampleOf = (side) => Object.values(side.panel?.examples ?? {})[view.example];
    parts.push(pair(sides, (side) => exampleOf(side)?.sum && workedSum(exampleOf(side).sum)));
    parts.push(comparedFigure(sides, exampleOf, scopeOf(view)));
  }
  for (const name of new Set(sections.flatMap((section) => section?.charts.map((chart) => chart.key) ?? []))) {
    parts.push(comparedFigure(sides, (_, i) => sections[i]?.charts.find((chart) => chart.key === name), scopeOf(view)));
  }
  parts.push(pair(sides, (_, i) => sections[i]?.after && paragraphs(sections[i].after)));
  const section = element("section", "evidence", element("h3", "", data.sections[key]), parts);
  section.dataset.evidence = key;
  return section;
}

function verdict({ panel, error }) {
  if (!panel) return paragraphs([`This run failed. ${error}`]);
  const [claim, ...rest] = panel.verdict;
  return [element("p", "claim", claim), panel.sum && workedSum(panel.sum), element("ul", "", rest.map((line) => element("li", "", line)))];
}

function variantSection(sides, place, view) {
  const [run, baseline] = sides;
  const scope = scopeOf(view);
  const beside = baseline ? `, beside ${baseline.name} (${run.differences.join("; ")})` : "";
  const order = new Set([...(run.panel?.leading ?? []), ...Object.keys(data.sections)]);
  const unshown = "A large study keeps figures for its first runs only. Run interp report on this run's folder to draw them.";
  const body = [
    scope && element("p", "caption", `This section is about one run: ${scope.toLowerCase()}${beside}.`),
    pair(sides, verdict),
    run.panel && (run.panel.sections ? [...order].map((key) => evidence(sides, key, view)) : element("p", "caption", unshown)),
  ];
  const heading = element("h2", "", named(run, "span"), scope && `, seed ${data.seeds[view.seed]}`, run.panel && `: ${run.panel.cause}`);
  const section = run.aids ? element("details", "variant aided", element("summary", "", heading), body) : element("section", "variant", heading, body);
  section.id = `variant-${place}`;
  section.dataset.variant = run.name;
  return section;
}

// A baseline is shown beside its variants, so it needs no section of its own.
function showEvidence(view) {
  const runs = runsIn(view);
  const isBeside = (run) => run.baseline === null && runs.some((other) => other.baseline === run.id && !other.aids);
  const sections = runs.map((run, place) => {
    const baseline = runs.find((other) => other.id === run.baseline);
    return !isBeside(run) && variantSection(run.aids || !baseline ? [run] : [run, baseline], place, view);
  });
  replace("variants", sections);

  const { charts } = data.settings[view.setting];
  for (const section of ["charts", "length-charts", "rescue-charts"]) replace(section, (charts[section] ?? []).map(captioned));
}

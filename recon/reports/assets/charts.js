const PALETTE = ["#1f5fbf", "#e07b00", "#14905a", "#cc3344", "#7d4fc4", "#8c564b", "#d660b0", "#52606d", "#9a9a00", "#0fa3b8"];

// Children that are strings become text, never markup.
function make(tag, attributes = {}, ...children) {
  const drawn = ["svg", "line", "text", "circle", "polyline", "title"].includes(tag);
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Linear from zero, or logarithmic if the values are positive and span over a factor of `span`.
function axis(values, from, to, span) {
  const least = Math.min(...values), most = Math.max(...values), ticks = [];
  const log = least > 0 && most / least > span, warp = log ? Math.log10 : (value) => value;
  if (log) {
    for (let power = Math.floor(warp(least)); power < warp(most) + 1; power++) ticks.push(10 ** power);
  } else {
    const low = Math.min(least, 0), rough = (most - low || 1) / 5, unit = 10 ** Math.floor(Math.log10(rough));
    const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
    for (let i = Math.floor(low / step); i <= Math.max(Math.ceil(most / step), 1); i++) ticks.push(i * step);
  }
  const first = warp(ticks[0]), last = warp(ticks.at(-1));
  return { ticks, at: (value) => from + ((to - from) * (warp(value) - first)) / (last - first) };
}

// Each series is [name, points, index]. A lone point is drawn as a numbered dot, since there may be more than colours.
function chart(series, xLabel, yLabel) {
  const points = series.flatMap(([, each]) => each), short = (value) => String(+value.toPrecision(3));
  const x = axis(points.map((point) => point[0]), 64, 616, 300), y = axis(points.map((point) => point[1]), 272, 14, 30);
  const svg = make("svg", { viewBox: "0 0 640 316", role: "img", "aria-label": `${yLabel} against ${xLabel}` });
  const text = (content, x, y, more) => svg.append(make("text", { x, y, "text-anchor": "middle", ...more }, content));
  for (const tick of x.ticks) {
    svg.append(make("line", { x1: x.at(tick), x2: x.at(tick), y1: 14, y2: 272, stroke: "#e2e6ec" }));
    text(short(tick), x.at(tick), 290);
  }
  for (const tick of y.ticks) {
    svg.append(make("line", { x1: 64, x2: 616, y1: y.at(tick), y2: y.at(tick), stroke: "#e2e6ec" }));
    text(short(tick), 56, y.at(tick) + 4, { "text-anchor": "end" });
  }
  text(xLabel, 340, 310);
  text(yLabel, -143, 10, { transform: "rotate(-90)" });
  const legend = make("div", { class: "legend" });
  for (const [name, each, index] of series) {
    const colour = PALETTE[index % PALETTE.length], placed = each.map(([a, b]) => [x.at(a), y.at(b)]), [cx, cy] = placed[0];
    if (each.length > 1) {
      svg.append(make("polyline", { points: placed.join(" "), fill: "none", stroke: colour, "stroke-width": 1.8 }));
    } else {
      svg.append(make("circle", { cx, cy, r: 9, fill: colour, stroke: "#fff" }, make("title", {}, `${name}: ${each[0].map(short).join(", ")}`)));
      text(index + 1, cx, cy + 3.5, { style: "fill: #fff; font-size: 10px; pointer-events: none" });
    }
    legend.append(make("span", {}, make("b", { style: `color: ${colour}` }, each.length > 1 ? "━ " : `${index + 1} `), name));
  }
  return make("figure", {}, svg, legend);
}

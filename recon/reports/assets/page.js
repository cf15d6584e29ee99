const find = (selector) => document.querySelector(selector), every = (selector) => document.querySelectorAll(selector);
const { runs, means, colours } = JSON.parse(find("#data").textContent);
const choice = (name) => find(`[name=${name}]:checked`).value, viewer = meshViewer(find("#viewer"), colours);
const methods = [...new Set(runs.map((run) => run.method))];
const COSTS = { seconds: "Seconds", memory_gb: "Peak memory (GB)", gpu_memory_gb: "Peak GPU memory (GB)" };
let chosen = runs.find((run) => run.mesh) ?? runs[0];

function showCosts(metric, views) {
  const mean = (name) => new Map(means.find((each) => each[0] === name && String(each[1] ?? "") === views)?.[2]);
  const scores = mean(metric), charts = [];
  for (const [name, label] of Object.entries(COSTS)) {
    const costs = mean(name), series = methods.map((method, index) => [method, [[costs.get(method), scores.get(method)]], index]);
    const known = series.filter(([, [point]]) => point.every(Number.isFinite));
    if (known.length && name !== metric && methods.length > 1) charts.push(chart(known, label, COSTS[metric] ?? metric));
  }
  find("#charts").replaceChildren(...charts);
  find("#costs").hidden = !charts.length;
}

function showGallery(metric, views, kind) {
  const rows = new Map();
  for (const run of runs.filter((run) => String(run.views ?? "") === views)) {
    const button = make("button", { title: run.label, class: run === chosen ? "chosen" : "" });
    const src = run.pictures[kind] ?? run.pictures.shade;
    if (src) button.append(make("img", { loading: "lazy", src, alt: run.label }));
    button.append(make("span", { class: run.state }, run.state === "done" ? (run.values[metric] ?? "n/a") : run.state));
    button.onclick = () => {
      find(".chosen")?.classList.remove("chosen");
      button.classList.add("chosen");
      inspect(run);
      find("#inspector").scrollIntoView({ block: "nearest" });
    };
    if (!rows.has(run.object)) rows.set(run.object, make("tr", {}, make("th", {}, run.object)));
    rows.get(run.object).append(make("td", {}, button));
  }
  const heading = make("tr", {}, ...["Object", ...methods].map((name) => make("th", {}, name)));
  find("#gallery").replaceChildren(make("thead", {}, heading), make("tbody", {}, ...rows.values()));
  for (const bar of every(".tools .bar")) bar.hidden = bar.dataset.kind !== kind;
}

function inspect(run) {
  chosen = run;
  find("#label").textContent = run.label;
  find("#note").textContent = run.note;
  const values = Object.entries(run.values).map(([name, value]) => make("span", {}, make("small", {}, `${name} `), value));
  find("#values").replaceChildren(...values);
  find("#turntable").hidden = !run.mesh;
  if (run.mesh) viewer.show(run.mesh, find("#paint").checked);
  for (const figure of every("[data-map]")) {
    figure.hidden = !run.pictures[figure.dataset.map];
    if (!figure.hidden) figure.firstChild.src = run.pictures[figure.dataset.map];
  }
  const curves = Object.entries(run.curves).map(([name, points], index) => [name, points, index]);
  find("#curves").replaceChildren(...(curves.length ? [chart(curves, "Step", "Weighted loss")] : []));
}

function update() {
  const metric = choice("metric"), views = choice("views");
  for (const table of every("[data-metric]")) table.hidden = table.dataset.metric !== metric || table.dataset.views !== views;
  showCosts(metric, views);
  showGallery(metric, views, choice("kind"));
}

function spin() {
  if (!find("#spin").checked) return;
  viewer.move(1, 0);
  requestAnimationFrame(spin);
}

document.body.style.setProperty("--colours", `linear-gradient(90deg, ${colours.map((colour) => `rgb(${colour})`)})`);
const kinds = [...every("[name=kind]")].filter((input) => runs.some((run) => run.pictures[input.value]));
for (const input of every("[name=kind]")) input.parentNode.hidden = !kinds.includes(input);
(kinds[0] ?? find("[name=kind][value=shade]")).checked = true;
for (const input of every("[type=radio]")) input.onchange = update;
find("#paint").onchange = () => inspect(chosen);
find("#spin").onchange = spin;
update();
inspect(chosen);

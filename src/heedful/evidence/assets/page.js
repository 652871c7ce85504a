// Assembles a report: the legend, the index with its filter, and the cards.

const MIN_INDEXED_CARDS = 4;
const VIEW_FACTORIES = {
  passage: createPassageView, sentences: createSentenceTableView, image: createImageView,
  tree: createTreeView, cells: createMatrixView,
};

function createScale(name, className, ticks, getOpacity, formatTick) {
  const samples = ticks.map(tick => {
    const sample = createElement("span", "sample", formatTick(tick));
    setOpacity(sample, getOpacity(tick));
    return sample;
  });
  return createElement("span", `scale ${className}`, `${name} `, ...samples);
}

function createLegend({ cards, legend, scales: { ticks, maxValue, maxImageWeight } }) {
  const maps = cards.flatMap(card => card.maps), scales = createElement("p", "scales");
  const formatNumber = value => String(Number(value.toPrecision(3)));
  const selfAttention = maps.find(map => map.isSelfAttention);
  const weightTicks = maps.some(map => map.negativeBits) ? [-1, -.25, ...ticks] : ticks;
  const getOpacity = tick => Math.sign(tick) * Math.sqrt(Math.abs(tick));
  if (maps.some(map => map.inputs.kind !== "image")) {
    scales.append(createScale("weight", "", weightTicks, getOpacity, tick => `${formatNumber(100 * tick)}%`));
  }
  if (selfAttention) {
    scales.append(createScale(selfAttention.values[0][0], "heat", [0, .25, .5, .75, 1],
      tick => MAX_VALUE_OPACITY * tick, tick => formatNumber(maxValue * tick)));
  }
  if (maps.some(map => map.inputs.kind === "image" && !map.hasWindows)) {
    scales.append(createScale("weight of an image cell", "heat", weightTicks,
      tick => MAX_HEAT_OPACITY * getOpacity(tick), tick => `${formatNumber(100 * maxImageWeight * tick)}%`));
  }
  const hasRibbons = maps.some(map => ["text", "items"].includes(map.inputs.kind) && !map.isSelfAttention);
  const entries = [
    ...legend,
    ...hasRibbons ? [["ribbon", "Joins an input, above, to an output, below. It is thicker for a higher weight."]] : [],
    ["yellow outline", "The selection. Point, tap or use the arrow keys; click to keep it, and press Escape to clear it."],
  ];
  const list = createElement("dl", "", ...entries.map(([term, definition]) =>
    createElement("div", "", createElement("dt", "", term), createElement("dd", "", definition))));
  const details = createElement("details", "", createElement("summary", "", "Legend"), list);
  details.open = innerWidth > 640 && !document.body.matches(".bare");
  return createElement("aside", "legend", scales, details);
}

function createCandidateList({ candidates, candidateCount }) {
  const rows = candidates.map((candidate, index) => createElement("tr", "", createElement("td", "", `${index + 1}`),
    createElement("td", "", candidate.score), createTextElement("td", candidate)));
  const suffix = candidateCount > candidates.length ? ` (the best ${candidates.length} of ${candidateCount})` : "";
  const header = createElement("tr", "", ...["rank", "score", `candidate${suffix}`].map(text => createElement("th", "", text)));
  return createElement("div", "candidates", createElement("table", "", header, ...rows));
}

function appendCard(parent, card, id, scales) {
  const viewContainer = createElement("div"), { maps } = card;
  const titleBar = createElement("div", "title-bar", createElement("b", "", card.label), createElement("span", "", card.note));
  const article = createElement("article", "", titleBar, ...card.answer.text ? [createTextElement("h2", card.answer)] : [],
    viewContainer, ...card.candidates.length > 1 ? [createCandidateList(card)] : []);
  const isCode = maps[0]?.inputs.kind === "code";
  const buttons = isCode || maps.length < 2 ? [] : maps.map((map, index) => createButton(map.name, () => showMap(index)));
  let view;
  function showMap(mapIndex) {
    const map = maps[mapIndex];
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === mapIndex));
    view = isCode ? createCodeView(maps) : map.isSelfAttention ? createSelfAttentionView(map, scales)
      : (VIEW_FACTORIES[map.inputs.kind] ?? createParallelTextView)(map);
    viewContainer.replaceChildren(view.element);
    view.updateLayout?.();
  }
  article.id = id;
  parent.append(article);
  addToolbar(article, buttons);
  if (maps.length) showMap(0);
  new ResizeObserver(() => requestAnimationFrame(() => article.hidden || view?.updateLayout?.())).observe(titleBar);
  return article;
}

function createIndex(cards, articles) {
  const getAxisText = axis => axis.text ?? axis.labels?.join(" ") ?? "";
  const normalizeText = text => text.normalize("NFKC").toLowerCase();
  const links = cards.map((card, index) => {
    const title = card.answer.text || (card.maps.length ? getAxisText(card.maps[0].inputs) : "");
    const link = createElement("a", "", createElement("b", "", card.label || `${index + 1}`), " ", createElement("bdi", "", title.slice(0, 200)));
    return Object.assign(link, { href: `#${articles[index].id}` });
  });
  const searchTexts = cards.map(card => normalizeText([
    card.label, card.note, card.answer.text, ...card.candidates.map(candidate => candidate.text),
    ...card.maps.flatMap(map => [map.inputs, map.outputs].map(getAxisText)),
  ].join("\n")));
  const filter = Object.assign(createElement("input"), { type: "search", placeholder: "Filter by text", ariaLabel: "Filter by text" });
  const summary = createElement("summary");
  filter.oninput = () => {
    const terms = normalizeText(filter.value).split(/\s+/);
    searchTexts.forEach((text, index) => articles[index].hidden = links[index].hidden = !terms.every(term => text.includes(term)));
    summary.textContent = `Index: ${articles.filter(article => !article.hidden).length} of ${cards.length} shown`;
  };
  filter.oninput();
  return createElement("search", "index", filter, createElement("details", "", summary, ...links));
}

// Replaces the page's content. `report` comes from `serialize_cards`.
function renderReport(report) {
  const main = document.querySelector("main"), legend = createLegend(report);
  main.replaceChildren(legend);
  const articles = report.cards.map((card, index) => appendCard(main, card, `card-${index + 1}`, report.scales));
  if (articles.length >= MIN_INDEXED_CARDS) legend.after(createIndex(report.cards, articles));
}

addEventListener("beforeprint", () => document.querySelector(".legend details")?.setAttribute("open", ""));

// Saves a card as rendered, in plain SVG shapes and text that vector editors can open, or as PNG.

const SVG_STYLE_PROPERTIES = [
  "stroke-width", "stroke-linecap", "stroke-linejoin", "opacity", "fill-opacity", "vector-effect",
  "font-family", "font-size", "text-anchor",
];
const PNG_SCALE = 2, MAX_CANVAS_SIDE = 16000, MAX_CANVAS_AREA = 6e7;

// Returns attributes such as {fill, "fill-opacity"}: editors do not read CSS colour functions.
function convertColor(property, color) {
  if (color === "none") return { [property]: "none" };
  const [red, green, blue, alpha = 1] = color.match(/[\d.]+(e-?\d+)?/g).map(Number);
  const scale = color.startsWith("color(") ? 255 : 1;
  const channels = [red, green, blue].map(channel => Math.round(scale * channel));
  return { [property]: `rgb(${channels})`, ...alpha < 1 && { [`${property}-opacity`]: alpha } };
}

function getRectAttributes(rect, inset = 0) {
  return { x: rect.x + inset, y: rect.y + inset, width: rect.width - 2 * inset, height: rect.height - 2 * inset };
}

function* iterateBoxShapes(element, style) {
  const fill = convertColor("fill", style.backgroundColor), rx = parseFloat(style.borderRadius);
  for (const rect of element.getClientRects()) {
    if (fill["fill-opacity"] !== 0) yield createSvgElement("rect", { ...getRectAttributes(rect), rx, ...fill });
    const drawLine = (y, color) => createSvgElement("line", {
      x1: rect.left, x2: rect.right, y1: y, y2: y, ...convertColor("stroke", color),
    });
    if (parseFloat(style.borderTopWidth)) yield drawLine(rect.top, style.borderTopColor);
    if (style.textDecorationLine === "underline") yield drawLine(rect.bottom - 1, style.textDecorationColor);
    if (style.outlineStyle === "solid") {
      const stroke = { ...convertColor("stroke", style.outlineColor), "stroke-width": 2 };
      yield createSvgElement("rect", { ...getRectAttributes(rect, -1), rx, fill: "none", ...stroke });
    }
  }
}

// Yields [text, rect] for each word of a text node, split at line breaks and direction changes.
function* iterateTextRuns(node) {
  const range = new Range();
  function getRects(start, length) {
    range.setStart(node, start);
    range.setEnd(node, start + length);
    return [...range.getClientRects()].filter(rect => rect.width && rect.height);
  }
  for (const { 0: word, index: wordStart } of node.data.matchAll(/\S+/g)) {
    const rects = getRects(wordStart, word.length), texts = rects.map(() => rects.length === 1 ? word : "");
    for (const { segment, index } of rects.length > 1 ? new Intl.Segmenter().segment(word) : []) {
      const [grapheme] = getRects(wordStart + index, segment.length);
      if (!grapheme) continue;
      const x = grapheme.x + grapheme.width / 2, y = grapheme.y + grapheme.height / 2;
      texts[rects.findIndex(rect => rect.left <= x && x <= rect.right && rect.top <= y && y <= rect.bottom)] += segment;
    }
    yield* rects.map((rect, index) => [texts[index], rect]);
  }
}

function* iterateTextShapes(node, style) {
  for (const [text, rect] of iterateTextRuns(node)) {
    const x = rect.x + rect.width / 2, y = rect.y + rect.height / 2;
    yield createSvgElement("text", {
      x, y, ...convertColor("fill", style.color), direction: style.direction,
      "font-family": style.fontFamily, "font-size": style.fontSize, "font-weight": style.fontWeight,
      "font-style": style.fontStyle, "text-anchor": "middle", "dominant-baseline": "central",
      ...style.writingMode === "sideways-lr" && { transform: `rotate(-90 ${x} ${y})` },
      ...style.writingMode === "vertical-lr" && { "writing-mode": "tb" },
    }, text);
  }
}

function copySvgWithStyles(svg) {
  const copy = svg.cloneNode(true), copies = copy.querySelectorAll("*");
  svg.querySelectorAll("*").forEach((element, index) => {
    const style = getComputedStyle(element);
    const attributes = {
      ...Object.fromEntries(SVG_STYLE_PROPERTIES.map(name => [name, style.getPropertyValue(name)])),
      ...convertColor("fill", style.fill), ...convertColor("stroke", style.stroke),
    };
    for (const [name, value] of Object.entries(attributes)) copies[index].setAttribute(name, value);
  });
  const attributes = { ...getRectAttributes(svg.getBoundingClientRect()), overflow: getComputedStyle(svg).overflow };
  for (const [name, value] of Object.entries(attributes)) copy.setAttribute(name, value);
  return copy;
}

function* iterateShapes(element) {
  const style = getComputedStyle(element);
  if (style.display === "none" || style.visibility === "hidden") return;
  yield* iterateBoxShapes(element, style);
  if (element instanceof SVGElement) {
    yield copySvgWithStyles(element);
  } else if (element.matches("img, canvas")) {
    yield createSvgElement("image", {
      ...getRectAttributes(element.getBoundingClientRect()), href: element.src ?? element.toDataURL(),
      preserveAspectRatio: "none", style: `image-rendering:${style.imageRendering}`,
    });
  } else {
    for (const node of element.childNodes) {
      yield* node instanceof Text ? iterateTextShapes(node, style) : iterateShapes(node);
    }
  }
}

// Scrolling regions are expanded first, and the page's colour scales are appended.
function renderCardAsSvg(card) {
  const scrollers = [document.scrollingElement, ...card.querySelectorAll(".matrix, .code, .tree, .candidates")];
  const scrollOffsets = scrollers.map(element => [element.scrollLeft, element.scrollTop]);
  const scales = document.querySelector(".scales")?.cloneNode(true);
  card.classList.add("exporting");
  if (scales) card.append(scales);
  const { x, y, height } = card.getBoundingClientRect(), width = card.scrollWidth + 2;
  const svg = createSvgElement("svg", { width, height: Math.ceil(height), viewBox: `${x} ${y} ${width} ${Math.ceil(height)}` },
    createSvgElement("rect", { x, y, width, height: Math.ceil(height), ...convertColor("fill", getComputedStyle(card).backgroundColor) }));
  for (const child of card.children) for (const shape of iterateShapes(child)) svg.append(shape);
  scales?.remove();
  card.classList.remove("exporting");
  scrollers.forEach((element, index) => element.scrollTo(...scrollOffsets[index]));
  return new XMLSerializer().serializeToString(svg).toWellFormed().replace(/[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]/g, "\ufffd");
}

async function rasterizeSvg(source) {
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(source)}` });
  await image.decode();
  const { width, height } = image;
  const scale = Math.min(PNG_SCALE, MAX_CANVAS_SIDE / Math.max(width, height), Math.sqrt(MAX_CANVAS_AREA / width / height));
  const canvas = Object.assign(createElement("canvas"), { width: scale * width, height: scale * height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise(resolve => canvas.toBlob(resolve));
}

async function downloadCard(card, format) {
  const source = renderCardAsSvg(card);
  const blob = format === "png" ? await rasterizeSvg(source) : new Blob([source], { type: "image/svg+xml" });
  const href = URL.createObjectURL(blob);
  Object.assign(createElement("a"), { href, download: `heedful-${card.id}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Appends a toolbar of `buttons` and the save buttons to the card's title bar.
function addToolbar(card, buttons = []) {
  const saveButtons = ["svg", "png"].map(format =>
    createButton(`Save ${format.toUpperCase()}`, () => downloadCard(card, format)));
  const toolbar = createElement("div", "toolbar", createElement("nav", "", ...buttons), ...saveButtons);
  toolbar.role = "toolbar";
  addArrowKeyNavigation([[...buttons, ...saveButtons]]);
  card.querySelector(".title-bar").append(toolbar);
}

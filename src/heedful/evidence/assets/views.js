// Views of sentence tables, images and trees.

const MAX_HEAT_OPACITY = .7, HEAT_COLOR = [249, 115, 22], NEGATIVE_HEAT_COLOR = [14, 165, 233];

function createSentenceTableView(map) {
  const getOpacity = decodeOpacities(map);
  const header = createElement("tr", "", ...map.outputs.labels.map(label => createElement("th", "", label)));
  const rows = map.inputs.labels.map((text, column) => {
    const cells = map.outputs.labels.map((_, row) => {
      const cell = createElement("td", "word", formatWeight(getOpacity(row, column)));
      setOpacity(cell, getOpacity(row, column));
      return cell;
    });
    return createElement("tr", "", ...cells, createTextElement("td", { text, direction: map.inputs.labelDirections[column] }));
  });
  return { element: createElement("table", "hops", header, ...rows) };
}

function createImageView(map) {
  const [height, width] = map.inputs.shape, getOpacity = decodeOpacities(map);
  const image = Object.assign(createElement("img"), { src: map.inputs.picture, alt: "the input image" });
  const canvas = Object.assign(createElement("canvas"), { width, height });
  const overlay = createSvgElement("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  const windows = Object.fromEntries(map.values);
  function renderWindow(row) {
    const [x, y, width, height] = ["x", "y", "width", "height"].map(name => windows[name][row]);
    const points = windows.x.slice(0, row + 1).map((pastX, index) => `${pastX},${windows.y[index]}`).join(" ");
    overlay.replaceChildren(createSvgElement("polyline", { points }),
      createSvgElement("rect", { x: x - width / 2, y: y - height / 2, width, height }));
  }
  function renderHeatMap(row) {
    const pixels = new ImageData(width, height);
    for (let column = 0; column < width * height; column++) {
      const opacity = getOpacity(row, column), color = opacity < 0 ? NEGATIVE_HEAT_COLOR : HEAT_COLOR;
      pixels.data.set([...color, 255 * MAX_HEAT_OPACITY * Math.abs(opacity)], 4 * column);
    }
    canvas.getContext("2d").putImageData(pixels, 0, 0);
  }
  const content = createElement("div", "picture", image, canvas, overlay);
  return map.hasWindows ? createSteppedView(map, content, renderWindow, windows.x.length - 1)
    : createSteppedView(map, content, renderHeatMap);
}

// Nodes are numbered from 1 in level order: node n has the children 2n and 2n + 1.
function createTreeView(map) {
  const { labels } = map.inputs, getOpacity = decodeOpacities(map), leafCount = (labels.length + 1) / 2;
  const width = 46 * leafCount, height = 48 * Math.log2(leafCount) + 44;
  function getPosition(nodeNumber) {
    const level = Math.floor(Math.log2(nodeNumber));
    return [(nodeNumber - 2 ** level + .5) * width / 2 ** level, 12 + 48 * level];
  }
  const nodes = labels.map((label, index) => {
    const [cx, cy] = getPosition(index + 1), [x2, y2] = getPosition(Math.max((index + 1) >> 1, 1));
    return createSvgElement("g", {}, createSvgElement("line", { x1: cx, y1: cy, x2, y2 }),
      createSvgElement("circle", { cx, cy, r: 6 }), createSvgElement("text", { x: cx, y: cy + 24 }, label));
  });
  const content = createElement("div", "tree", createSvgElement("svg", { width, height }, ...nodes.toReversed()));
  content.style.setProperty("--width", width);
  return createSteppedView(map, content, row =>
    nodes.forEach((node, column) => node.style.setProperty("--opacity", getOpacity(row, column))));
}

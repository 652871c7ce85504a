"use strict";
// Element construction. Users' text reaches the document only as text nodes.

function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

function createSvgElement(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function createTextElement(tag, { text, direction }) {
  return Object.assign(createElement(tag, "", text), { dir: direction });
}

function createButton(label, onclick) {
  return Object.assign(createElement("button", "", label), { type: "button", onclick });
}

// Makes the elements of `rows` a single tab stop. Left and right move along a row in its text
// direction, up and down between rows, Home and End to the ends of a row.
function addArrowKeyNavigation(rows) {
  rows = rows.filter(row => row.length);
  let tabStop = rows[0]?.[0];
  rows.forEach((row, rowIndex) => row.forEach((element, index) => {
    element.tabIndex = element === tabStop ? 0 : -1;
    element.addEventListener("focus", () => {
      tabStop.tabIndex = -1;
      tabStop = element;
      tabStop.tabIndex = 0;
    });
    element.addEventListener("keydown", event => {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      const step = getComputedStyle(element.parentElement).direction === "rtl" ? -1 : 1;
      const getNearest = otherRow => otherRow?.[Math.min(index, otherRow.length - 1)];
      const target = {
        ArrowRight: row[index + step],
        ArrowLeft: row[index - step],
        ArrowDown: getNearest(rows[rowIndex + 1]),
        ArrowUp: getNearest(rows[rowIndex - 1]),
        Home: row[0],
        End: row.at(-1),
      }[event.key];
      if (!target) return;
      event.preventDefault();
      target.focus();
    });
  }));
}

// All content enters the page through these, as text nodes, so no name is ever read as markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);

const ruler = document.createElement("canvas").getContext("2d");

function textWidth(text, size = 12, bold = false) {
  ruler.font = `${bold ? 600 : 400} ${size}px system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

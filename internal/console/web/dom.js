// Building and updating the page. A string only ever becomes a text node.

export const $ = (id) => document.getElementById(id);

const svgTags = new Set(['svg', 'path', 'line', 'text']);
const nodesOf = (children) => children.flat(Infinity).filter((c) => c || c === 0).map((c) => (c instanceof Node ? c : new Text(c)));

// h makes an element. `key` names it among its siblings, for render.
export function h(tag, { onclick, key, ...attributes }, ...children) {
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  for (const [name, value] of Object.entries({ ...attributes, 'data-key': key })) {
    if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.onclick = onclick ?? null;
  element.append(...nodesOf(children));
  return element;
}

// render changes only what differs, so that a refresh leaves the focus, a
// selection and an opened incident where they were.
export function render(parent, ...children) {
  const focused = document.activeElement;
  update(parent, nodesOf(children));
  if (focused?.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ''}`;

function update(parent, wanted) {
  const old = Map.groupBy(parent.childNodes, identity);
  const nodes = wanted.map((fresh) => {
    const kept = old.get(identity(fresh))?.shift();
    return kept ? adopt(kept, fresh) : fresh;
  });
  for (const node of [...old.values()].flat()) node.remove();
  nodes.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

function adopt(kept, fresh) {
  if (kept instanceof Text) {
    if (kept.data !== fresh.data) kept.data = fresh.data;
    return kept;
  }
  for (const name of kept.getAttributeNames()) {
    if (name !== 'open' && !fresh.hasAttribute(name)) kept.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
  }
  kept.onclick = fresh.onclick;
  update(kept, [...fresh.childNodes]);
  return kept;
}

// mark is a state in words, with the shape and colour of its tone: good, warn, bad or idle.
export const mark = (tone, text) => h('span', { class: `mark ${tone}` }, text);

const decisionTones = { allow: 'good', step_up: 'warn', hold: 'warn', deny: 'bad' };
export const decision = (name) => mark(decisionTones[name] ?? 'idle', name);

export const aside = (...text) => h('p', { class: 'pad quiet' }, text);

export const failure = (error) => h('p', { class: 'pad' }, mark('bad', `Could not be read: ${error.message}`));

export const card = (title, remark, ...content) => h('section', { class: 'card' }, h('header', {}, h('h2', {}, title), h('p', {}, remark)), content);

export const fact = (name, ...value) => h('div', {}, h('dt', {}, name), h('dd', {}, value));

// pageButton turns to a page with go. Without go it keeps its place in the tab order, so that the focus is not lost at the last page.
export const pageButton = (label, go) => h('button', { class: 'small', key: label, 'aria-disabled': !go && 'true', onclick: go || undefined }, label);

export const tile = (title, figure, remark) => h('div', {}, h('dt', {}, title), h('dd', { class: 'figure' }, figure), h('dd', {}, remark));

// On a narrow screen a table of records wraps each row, and any other kind
// scrolls sideways. A heading that starts with # is of numbers.
export function table(label, headings, rows, kind = 'records') {
  const head = headings.map((text) => h('th', { scope: 'col', class: text.startsWith('#') && 'number' }, text.replace(/^#/, '')));
  for (const row of rows) [...row.children].forEach((field, i) => { field.dataset.label = head[i].textContent; });
  return h('div', { class: 'scroll', role: 'region', 'aria-label': label, tabindex: 0 },
    h('table', { class: kind }, h('thead', {}, h('tr', {}, head)), h('tbody', {}, rows)));
}

export const cell = (...content) => h('td', {}, content);
export const numberCell = (...content) => h('td', { class: 'number' }, content);

// The review queue: verdicts that are not final, with those that are held first.

import { can, get, now, poll, session } from './api.js';
import { $, aside, cell, decision, failure, h, numberCell, pageButton, render, table } from './dom.js';
import { count, span } from './format.js';
import { openHold, settle, waitsFor } from './hold.js';
import { grounds } from './verdicts.js';

const pageSize = 50;

let filters = {};
// cursors leads to the page in view, which is the last. Those before it lead back.
let cursors = [''];
let refresh;

export function startHolds() {
  const form = $('hold-filters');
  form.elements.tenant.placeholder = session.tenants?.join(', ') ?? 'All';
  form.onchange = form.onsubmit = (event) => {
    event.preventDefault();
    filters = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.replaceAll(' ', '')]).filter(([, value]) => value));
    if (filters.country) filters.country = filters.country.toUpperCase();
    turnTo(['']);
  };
  refresh = poll(3000, load, ([all, page]) => {
    render($('holds-count'), all.counts.hold > 0 && count(all.counts.hold));
    if (page) show(page);
  }, (error) => {
    render($('holds-count'), '?');
    show({ error });
  });
  addEventListener('hashchange', refresh);
}

function turnTo(wanted) {
  cursors = wanted;
  refresh();
}

// load reads a page only while the queue is in view. The count beside its link heeds no filter.
function load() {
  const query = new URLSearchParams({ ...filters, limit: pageSize, after: cursors.at(-1) });
  return Promise.all([get('holds?limit=1'), $('hold-queue').checkVisibility() && get(`holds?${query}`).catch((error) => ({ error }))]);
}

function show({ holds, counts, next, error }) {
  const list = $('hold-list');
  if (error) {
    render($('hold-state'));
    render(list, h('section', { class: 'card', role: 'alert' }, failure(error)));
    return;
  }
  if (holds.length === 0 && cursors.length > 1) { // all of this page have ended
    turnTo(cursors.slice(0, -1));
    return;
  }
  const rechecked = counts.allow + counts.step_up;
  const filtered = Object.keys(filters).length > 0;
  render($('hold-state'), `${count(counts.hold)} held, and ${count(rechecked)} only rechecked${filtered ? ', of those that match' : ''}.`);

  const part = (title, remark, rows) => rows.length > 0 && h('section', { class: 'card', key: title },
    h('header', {}, h('h2', {}, title), h('p', {}, remark)),
    table(title, ['Id', 'Decision', 'Tenant', 'Feature', 'Country', 'Waits for', '#Age', '#Ends', 'Action'], rows.map(row)));
  const pager = (label, to) => pageButton(label, to && (() => turnTo(to)));
  const rows = () => [...list.querySelectorAll('tbody tr')];
  const focusedRow = rows().findIndex((tr) => tr.contains(document.activeElement));
  render(list,
    (next || cursors.length > 1) && h('div', { class: 'row pages' },
      pager('Previous', cursors.length > 1 && cursors.slice(0, -1)), pager('Next', next && [...cursors, next]), `Page ${count(cursors.length)}`),
    holds.length === 0 && h('section', { class: 'card' }, aside(filtered ? 'No hold matches.' : 'Nothing is held.')),
    part('Held', 'The tenant waits for these. Oldest first.', holds.filter((hold) => hold.decision === 'hold')),
    part('Only rechecked', 'The tenant has its answer, which a recheck may still overturn. They need nobody.', holds.filter((hold) => hold.decision !== 'hold')));
  // Whoever settles a row by keyboard goes on from the one that takes its place.
  if (focusedRow >= 0 && !list.contains(document.activeElement)) ((rows()[focusedRow] ?? rows().at(-1))?.querySelector('button') ?? list).focus();
}

function row(hold) {
  const verb = can('cases') ? 'Settle' : 'Show';
  const [what, how] = waitsFor(hold);
  return h('tr', { key: `${hold.tenant} ${hold.id}` },
    h('td', { class: 'typed' }, can('cases')
      ? h('button', { class: 'link', 'aria-label': `Open ${hold.id}`, onclick: () => openHold(hold, refresh) }, hold.id) : h('code', {}, hold.id)),
    cell(decision(hold.decision), h('small', {}, grounds(hold))), cell(hold.tenant), cell(hold.feature), cell(hold.country),
    cell(hold.needs_operator ? h('b', {}, what) : what, h('small', {}, how)),
    numberCell(span(now() - Date.parse(hold.since))), numberCell(`in ${span(Date.parse(hold.until) - now())}`, h('small', {}, `as ${hold.ends_as}`)),
    cell(h('button', { class: 'small', 'aria-label': `${verb} ${hold.id}`, onclick: () => settle(hold, refresh) }, `${verb}…`)));
}

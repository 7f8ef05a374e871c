// The History page. What is searched for stays in this module: it is in no address, and the browser stores none of it.

import { post, session } from './api.js';
import { showCase } from './case.js';
import { $, aside, h, mark, pageButton, render } from './dom.js';
import { count, plural } from './format.js';
import { search, verdictTable } from './verdicts.js';

const pageSize = 25;

const hints = { phone: '+44 7400 123456', account: 'Exactly as the tenant sent it', id: 'The verification’s id' };

export function startHistory() {
  const form = $('history-form');
  const { by, what, tenant } = form.elements;
  render($('history-tenants'), session.tenants?.map((name) => h('option', { value: name })));
  tenant.placeholder = session.tenants?.join(', ') ?? 'All';

  by.onchange = () => {
    what.placeholder = hints[by.value];
    what.required = by.value === 'id';
    for (const field of form.querySelectorAll('[data-with]')) field.hidden = !field.dataset.with.split(' ').includes(by.value);
  };
  by.onchange();
  form.onsubmit = (event) => {
    event.preventDefault();
    const filled = [...form.elements].filter((field) => field.name && field.checkVisibility() && field.value.trim());
    // A space at an end of an account or an id is part of it.
    const { by: kind, what: value, ...query } = Object.fromEntries(filled.map((field) => [field.name, field === what ? field.value : field.value.trim()]));
    if (value) query[kind] = value;
    query.country = query.phone && query.country?.toUpperCase();
    showPage(query, [undefined]);
  };

  let opener;
  addEventListener('opencase', ({ detail }) => {
    if (!$('history-search').hidden) opener = document.activeElement;
    $('history-search').hidden = true;
    $('history-open').hidden = false;
    const arrive = () => {
      scrollTo(0, 0);
      $('history-back').focus();
    };
    if (location.hash === '#history') arrive();
    else addEventListener('hashchange', arrive, { once: true });
    location.hash = '#history';
    showCase($('history-case'), detail.tenant, detail.id);
  });
  $('history-back').onclick = () => {
    $('history-open').hidden = true;
    $('history-search').hidden = false;
    (opener?.checkVisibility() ? opener : what).focus();
  };
}

// withID gives the latest revision in each tenant that has the id. The route lists them all, newest first.
async function withID(query) {
  const { verdicts } = await post('history/search', query);
  return { verdicts: [...Map.groupBy(verdicts, (v) => v.tenant).values()].map(([latest]) => latest) };
}

let latest = 0;

// showPage shows the page at the last of cursors. Those before it lead back.
async function showPage(query, cursors) {
  const turn = ++latest;
  render($('history-state'), 'Searching…');
  let page;
  try {
    page = await (query.id ? withID(query) : search(query, pageSize, cursors.at(-1)));
  } catch (error) {
    if (turn !== latest) return;
    render($('history-state'), mark('bad', `Could not search: ${error.message}.`));
    // A page that failed leaves the one before in view, so that it can be asked for again.
    if (cursors.length === 1) render($('history-results'), error.message.includes('archivist') && h('section', { class: 'card' },
      aside('Only an archivist can search. A hold, or a verdict that is still in the stream, can be found by its id without one.')));
    return;
  }
  if (turn !== latest) return;

  const { verdicts, next } = page;
  const paged = next || cursors.length > 1;
  const none = next ? 'None in this stretch of history. There may be older ones.' : 'No such verdict is kept. It may have expired or been erased.';
  const pager = (label, to) => pageButton(label, to && (() => showPage(query, to)));
  render($('history-state'), paged ? `Page ${count(cursors.length)}, with ${plural(verdicts.length, 'verdict')}.` : `Found ${plural(verdicts.length, 'verdict')}.`);
  render($('history-results'), h('section', { class: 'card' },
    h('header', {}, h('h2', {}, 'Verdicts'), paged
      ? h('div', { class: 'row' }, pager('Newer', cursors.length > 1 ? cursors.slice(0, -1) : undefined), pager('Older', next && [...cursors, next]))
      : h('p', {}, 'Newest first, each at its latest revision.')),
    verdicts.length > 0 ? verdictTable('Verdicts', verdicts) : aside(none)));
}

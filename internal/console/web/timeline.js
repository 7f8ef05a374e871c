// Incidents, from the audit log.

import { can, poll, read, session } from './api.js';
import { $, aside, failure, h, mark, render } from './dom.js';
import { clock, count, country, span } from './format.js';

const maxEntries = 50;

const elsewhere = () => aside('The timeline comes from the audit log. Open the console on the admin listener of the process that keeps it, or run ',
  h('code', {}, 'fuseline audit timeline'), ' against that address.');

// startTimeline returns a function that refreshes it.
export function startTimeline() {
  if (!session.auditor) {
    $('range').hidden = true;
    render($('timeline'), aside('This process runs no auditor.'), elsewhere());
    return () => {};
  }
  const refresh = poll(15_000, () => read(`audit/timeline?from=${$('range').value}`, 120_000), show,
    (error) => render($('timeline'), failure(error), error.status && elsewhere()));
  $('range').onchange = refresh;

  // An outage changes many breakers at once and each refresh scans the log, so refreshes are merged.
  let soon;
  return () => {
    soon ??= setTimeout(() => {
      soon = undefined;
      refresh();
    }, 1500);
  };
}

function show({ body, headers }) {
  const behind = headers.get('Fuseline-Audit-Behind');
  const entries = [
    ...body.incidents.map((i) => ({ at: i.opened_at, ongoing: !i.closed_at, draw: () => incident(i) })),
    ...body.shedding.map((s) => ({ at: s.since, ongoing: false, draw: () => shedding(s) })),
    ...body.gaps.map((g) => ({ at: g.at, ongoing: false, draw: () => gap(g) })),
  ].sort((a, b) => b.ongoing - a.ongoing || Date.parse(b.at) - Date.parse(a.at));
  render($('timeline'),
    behind && aside(mark('warn', `The newest records may be missing: ${behind}.`)),
    entries.slice(0, maxEntries).map((entry) => entry.draw()),
    entries.length === 0 && aside(`No breaker opened ${can('all-tenants') ? 'and nothing was shed ' : ''}in this time.`),
    entries.length > maxEntries && aside(`${count(entries.length - maxEntries)} older ones are left out. `, h('code', {}, 'fuseline audit timeline'), ' has them all.'));
}

const time = (at) => h('time', { datetime: at }, clock(at));

function incident(i) {
  const v = i.verdicts;
  const length = `${i.began_earlier ? 'over ' : ''}${span(i.duration_ms)}`;
  return h('details', { class: 'entry', key: `${i.provider} ${i.country} ${i.opened_at}` },
    h('summary', {}, time(i.opened_at), i.closed_at ? mark('good', `Ended after ${length}`) : mark('bad', 'Ongoing'),
      h('b', {}, `${i.provider} in ${country(i.country)}`), `${i.drill ? ' (a drill)' : ''}: ${i.why}`),
    h('ol', {}, i.events.map((e) => h('li', {}, time(e.at), e.summary))),
    h('p', { class: 'quiet' }, `Verdicts without it: ${count(v.degraded)}. Allowed ${count(v.allowed)}, stepped up ${count(v.stepped_up)}, held ${count(v.held)}, denied ${count(v.denied)}.`));
}

function shedding(s) {
  const shed = Object.entries(s.shed).filter(([, n]) => n > 0).map(([name, n]) => `${count(n)} of ${name.toUpperCase()}`);
  return h('div', { class: 'entry', key: `${s.process} ${s.since}` },
    time(s.since), mark('warn', `Overload for ${span(s.duration_ms)}`), `${s.process} shed ${shed.join(', ')}`);
}

const gap = (g) => h('div', { class: 'entry', key: g.index },
  time(g.at), mark('bad', 'Gap in the log'), `at record ${g.index} (${g.cause}), which may hide incidents`);

// The playground: it explains one verdict, or times a burst of ten.

import { can, post } from './api.js';
import { $, cell, decision, h, mark, numberCell, render, table, tile } from './dom.js';
import { clock, ms, words } from './format.js';

export function startPlayground() {
  const form = $('trial');
  if (!can('operate')) render($('trial-state'), mark('idle', 'This needs an operator’s token.'));
  let busy = false;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    render($('trial-state'), 'Asking…');
    render($('trial-result'));
    try {
      const fields = [...new FormData(form)].map(([name, value]) => [name, value.trim()]);
      const { metadata, ...trial } = Object.fromEntries(fields);
      show(await post('playground', { ...trial, metadata: metadata ? JSON.parse(metadata) : undefined, burst: event.submitter?.value === 'burst' }));
    } catch (error) {
      render($('trial-state'), mark('bad', error.message));
    }
    busy = false;
  };
}

const card = (title, remark, ...content) => h('section', { class: 'card' }, h('header', {}, h('h2', {}, title), h('p', {}, remark)), content);

function show({ runs, latency, verdict, rules }) {
  const decided = runs.filter((run) => !run.problem).length;
  render($('trial-state'), verdict ? `${decided} of ${runs.length} got a verdict.` : mark('bad', `${runs[0].problem.code}: ${runs[0].problem.detail}`));
  if (!verdict) return;
  render($('trial-result'), runs.length > 1 ? burst(runs, latency) : [
    h('dl', { class: 'tiles' },
      tile('Decision', decision(verdict.decision), `${verdict.status}${verdict.final ? '' : ', not final'}`),
      tile('Score', verdict.score, verdict.findings.length > 0 ? `found ${verdict.findings.join(', ')}` : 'nothing bad was found'),
      tile('Coverage', verdict.coverage, verdict.degraded ? mark('warn', 'a provider was unavailable') : 'no provider was unavailable'),
      verdict.unheard && tile('Unheard', verdict.unheard.join(', '), 'a late veto may follow'),
      tile('Took', ms(runs[0].latency_ms), `${verdict.tenant}, ${verdict.class}, ${verdict.country}`)),
    card('Who answered', 'Each is also charged for what it cannot see, as the others vote.',
      table('Signals', ['Provider', 'Answer', '#Weight', '#Score', '#Time', 'Facts'], verdict.signals.map(signalRow))),
    rules && card(`Why ${verdict.decision}`, 'The first rule that holds gives the status, and the strictest gives the decision.',
      table('Rules', ['Rule', 'Gives', 'Because'], rules.map(ruleRow))),
    h('details', { class: 'card pad' }, h('summary', {}, 'The verdict as JSON'), h('pre', {}, JSON.stringify(verdict, null, 2))),
  ]);
}

function signalRow(s) {
  const facts = (bad) => Object.keys(s.facts ?? {}).filter((name) => s.facts[name] === bad);
  const answered = s.score !== undefined;
  return h('tr', {},
    h('th', { scope: 'row' }, s.provider),
    cell(answered ? mark(s.source === 'live' ? 'good' : 'warn', s.via ? `by ${s.via}` : s.source) : mark('bad', 'none'),
      h('small', {}, s.reason && words(s.reason), s.retry_at && ` until ${clock(s.retry_at)}`)),
    numberCell(s.weight.toFixed(3)), numberCell(answered ? s.score.toFixed(3) : '–'), numberCell(s.latency_ms === undefined ? '–' : ms(s.latency_ms)),
    h('td', { class: 'wide' }, facts(true).map((name) => [mark('bad', name), ' ']),
      facts(false).length > 0 && h('div', { class: 'quiet' }, `clear of ${facts(false).join(', ')}`)));
}

const ruleRow = (r) => h('tr', { class: Boolean(r.decision) && 'holds' },
  h('th', { scope: 'row' }, r.name),
  cell(r.decision ? [decision(r.decision), h('small', {}, r.status)] : h('span', { class: 'quiet' }, 'nothing')),
  h('td', { class: 'wide' }, r.why));

const burst = (runs, latency) => [
  h('dl', { class: 'tiles' },
    tile('P50', ms(latency.p50_ms), 'of those with a verdict'),
    tile('P95', ms(latency.p95_ms), 'the slowest, in so small a sample'),
    tile('P99', ms(latency.p99_ms), 'the slowest too')),
  card('The requests', 'Sent at once, and timed in the service.',
    table('Requests', ['Answer', '#Time', 'Beside the slowest'], runs.toSorted((a, b) => a.latency_ms - b.latency_ms).map((run) => h('tr', {},
      cell(run.problem ? [mark('bad', run.problem.code), h('small', {}, run.problem.detail)] : decision(run.decision)),
      numberCell(ms(run.latency_ms)),
      h('td', { class: 'bar' }, h('svg', { 'aria-hidden': 'true' }, h('line', { x2: `${(100 * run.latency_ms) / latency.p99_ms}%`, y1: 4, y2: 4 }))))), 'figures')),
];

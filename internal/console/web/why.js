// The "Why" screen: one revision of a verdict, who answered, and the decision table's account of it.

import { card, cell, decision, h, mark, numberCell, table, tile } from './dom.js';
import { clock, ms, span, words } from './format.js';

export const verdictTiles = (verdict, ...more) => h('dl', { class: 'tiles' },
  tile('Decision', decision(verdict.decision), `${verdict.status}${verdict.final ? '' : ', not final'}`),
  tile('Score', verdict.score, verdict.findings.length > 0 ? `found ${verdict.findings.join(', ')}` : 'nothing bad was found'),
  tile('Coverage', verdict.coverage, verdict.degraded ? mark('warn', 'a provider was unavailable') : 'no provider was unavailable'),
  verdict.unheard && tile('Unheard', verdict.unheard.join(', '), 'a late veto may follow'),
  more);

// why draws the cards. Each caveat is a sentence above the rules. With onlyNames, the
// policy is not known, and the rules say neither what they give nor why.
export const why = (verdict, rules, { caveats = [], onlyNames = false } = {}) => [
  card('Who answered', 'Each is also charged for what it cannot see, as the others vote.',
    table('Signals', ['Provider', 'Answer', '#Weight', '#Score', '#Time', 'Facts'], verdict.signals.map((s) => signalRow(s, verdict)))),
  (rules || caveats.length > 0) && card(`Why ${verdict.decision}`, !onlyNames && 'The first rule that holds gives the status, and the strictest gives the decision.',
    caveats.map((text) => h('p', { class: 'caveat' }, text)),
    rules && (onlyNames ? table('Rules', ['Rule', 'What is known'], rules.map(nameRow)) : table('Rules', ['Rule', 'Gives', 'Because'], rules.map(ruleRow)))),
];

export const asJSON = (verdict) => h('details', { class: 'card pad' }, h('summary', {}, 'The verdict as JSON'), h('pre', {}, JSON.stringify(verdict, null, 2)));

function signalRow(s, verdict) {
  const facts = (bad) => Object.keys(s.facts ?? {}).filter((name) => s.facts[name] === bad);
  const answered = s.score !== undefined;
  return h('tr', {},
    h('th', { scope: 'row' }, s.provider),
    cell(answered ? mark(s.source === 'live' ? 'good' : 'warn', s.via ? `by ${s.via}` : s.source) : mark(s.reason === 'not_needed' ? 'idle' : 'bad', 'none'),
      h('small', {}, s.reason && words(s.reason), s.retry_at && ` until ${clock(s.retry_at)}`)),
    numberCell(s.weight.toFixed(3)), numberCell(answered ? s.score.toFixed(3) : '–'), numberCell(s.latency_ms === undefined ? '–' : ms(s.latency_ms)),
    h('td', { class: 'wide' }, facts(true).map((name) => [mark('bad', name), ' ']),
      s.swapped_at && h('div', {}, swapDate(s.swapped_at, verdict.decided_at)),
      facts(false).length > 0 && h('div', { class: 'quiet' }, `clear of ${facts(false).join(', ')}`)));
}

const swapDate = (swapped, decided) => `SIM last changed ${clock(swapped)}, ${span(Date.parse(decided) - Date.parse(swapped))} before this verdict`;

const ruleRow = (r) => h('tr', { class: Boolean(r.decision) && 'holds' },
  h('th', { scope: 'row' }, r.name),
  cell(r.decision ? [decision(r.decision), h('small', {}, r.status)] : h('span', { class: 'quiet' }, 'nothing')),
  h('td', { class: 'wide' }, r.why));

const nameRow = (r) => h('tr', {}, h('th', { scope: 'row' }, r.name), h('td', { class: 'wide' }, r.why, r.status && ` Its status is ${r.status}.`));

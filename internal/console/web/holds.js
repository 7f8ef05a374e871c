// Verdicts that are not final, and settling one.

import { can, get, now, poll, post } from './api.js';
import { openDialog } from './dialog.js';
import { $, cell, decision, failure, h, note, numberCell, render, table } from './dom.js';
import { clock, country, span } from './format.js';

const limit = 100;

export function startHolds() {
  const refresh = poll(3000, () => get(`holds?limit=${limit}`), ({ holds, more }) => {
    render($('holds-count'), holds.length > 0 && `${holds.length}${more ? '+' : ''}`);
    holds.sort((a, b) => Date.parse(a.since) - Date.parse(b.since));
    render($('hold-list'),
      holds.length === 0 ? note('Nothing is held.')
        : table('Holds', ['Id', 'Decision', 'Tenant', 'Feature', 'Country', 'Waiting for', '#Age', '#Ends in', 'Action'], holds.map((hold) => row(hold, refresh))),
      more && note(`Only ${limit} are shown. `, h('code', {}, 'fuseline holds'), ' lists more.'));
  }, (error) => {
    render($('holds-count'), '?');
    render($('hold-list'), failure(error));
  });
}

function row(hold, refresh) {
  const verb = can('cases') ? 'Settle' : 'Show';
  return h('tr', { key: `${hold.tenant} ${hold.id}` },
    cell(h('code', {}, hold.id)), cell(decision(hold.decision)), cell(hold.tenant), cell(hold.feature), cell(hold.country),
    cell(hold.waiting_for?.join(', ') ?? 'an operator'),
    numberCell(span(now() - Date.parse(hold.since))), numberCell(span(Date.parse(hold.until) - now())),
    cell(h('button', { class: 'small', 'aria-label': `${verb} ${hold.id}`, onclick: () => settle(hold, refresh) }, `${verb}…`)));
}

function settle(hold, refresh) {
  const action = (name, label, hint) => ({
    name, label, hint,
    async run(reason) {
      await post('holds/settle', { tenant: hold.tenant, id: hold.id, revision: hold.revision, decision: name, reason });
      refresh();
      return `${hold.id} is settled: ${name}.`;
    },
  });
  openDialog(`Verdict ${hold.id}`, [
    ['Decision', h('span', {}, decision(hold.decision), `, ${hold.status}`)],
    ['For', `${hold.tenant}, ${hold.feature}, ${country(hold.country)}`],
    ['Findings', hold.findings.join(', ') || 'none'],
    ['Rules', hold.rules?.join(', ') ?? ''],
    ['Still unknown', hold.unknown.join(', ')],
    ['Ends', clock(hold.until)],
  ], [
    action('deny', 'Deny', 'The tenant should refuse it.'),
    action('step_up', 'Step up', 'The tenant should ask its user for more proof.'),
    action('allow', 'Allow', 'The tenant may go ahead. A swap that a provider reports later still follows.'),
  ], 'cases');
}

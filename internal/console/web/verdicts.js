// Searching history, and the table of what was found.

import { post } from './api.js';
import { cell, decision, h, table } from './dom.js';
import { clock, words } from './format.js';

// An archivist may give a page that is short, or empty, although more follow.
const maxRequests = 20;

// search gives up to limit verdicts, and the cursor of the rest if there may be more.
export async function search(query, limit, after) {
  const found = { verdicts: [], next: after };
  for (let i = 0; i < maxRequests; i++) {
    const page = await post('history/search', { ...query, limit: limit - found.verdicts.length, after: found.next });
    found.verdicts.push(...page.verdicts);
    found.next = page.next;
    if (!found.next || found.verdicts.length === limit) break;
  }
  return found;
}

// openCase shows a verification on the History page. It is an event, so that no id is in the address.
export const openCase = ({ tenant, id }) => dispatchEvent(new CustomEvent('opencase', { detail: { tenant, id } }));

// grounds says in a few words what stands behind a decision.
export const grounds = (v) => [
  v.in_doubt && 'in doubt',
  v.findings.length > 0 && `found ${v.findings.join(', ')}`,
  v.rules && `rule ${v.rules.join(', ')}`,
  v.unheard && `${v.unheard.join(', ')} unheard`,
  v.unknown.length > 0 && `unknown ${v.unknown.join(', ')}`,
].filter(Boolean).join('; ') || (v.status === 'ok' ? 'nothing against it' : words(v.status));

// verdictTable leaves out the number and the tenant where they are the same in every row.
export const verdictTable = (label, verdicts, { samePerson = false } = {}) => table(label,
  ['Id', 'Decided', 'Decision', !samePerson && 'Number', 'Account', !samePerson && 'Tenant', 'Feature', 'Grounds'].filter(Boolean),
  verdicts.map((v) => h('tr', { key: `${v.tenant} ${v.id}` },
    h('td', { class: 'typed' }, h('button', { class: 'link', 'aria-label': `Open ${v.id}`, onclick: () => openCase(v) }, v.id)),
    h('td', { class: 'unbroken' }, clock(v.decided_at)),
    cell(decision(v.decision), h('small', {}, v.revision > 1 && `revision ${v.revision}, ${words(v.cause)}`)),
    !samePerson && h('td', { class: 'unbroken' }, v.phone),
    h('td', { class: 'typed' }, v.account ? h('bdi', {}, v.account) : '–'),
    !samePerson && cell(v.tenant), cell(v.feature), cell(grounds(v)))));

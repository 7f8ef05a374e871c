// One verification, whole: whom it is about, each revision on the "Why" screen, its notes, and the number's other verdicts.

import { post } from './api.js';
import { aside, card, cell, decision, fact, failure, h, mark, render, table, tile } from './dom.js';
import { amount, clock, country, jsonText, words } from './format.js';
import { grounds, search, verdictTable } from './verdicts.js';
import { asJSON, verdictTiles, why } from './why.js';

const maxNoteLength = 1000;
const maxOthers = 10;

// shown has, for each container, the case that it was last asked to show.
const shown = new WeakMap();

// showCase draws a verification in a container. Called again for the same one, it
// refreshes it and keeps a note that is half written. It gives the route's answer, or
// nothing after an error, which it shows. Each call is audited, so do not poll it.
export async function showCase(container, tenant, id) {
  const before = shown.get(container);
  const same = before?.tenant === tenant && before.id === id;
  const turn = { tenant, id, form: same ? before.form : undefined };
  shown.set(container, turn);
  container.classList.add('stack', 'case');
  if (!same) container.replaceChildren(aside('Reading…'));
  let found;
  try {
    found = await post('history/case', { tenant, id });
  } catch (error) {
    if (shown.get(container) === turn) container.replaceChildren(h('section', { class: 'card', role: 'alert' }, failure(error)));
    return undefined;
  }
  if (shown.get(container) !== turn) return undefined;

  const { verdict } = found.revisions[0];
  turn.form ??= noteForm(tenant, id);
  const focused = document.activeElement;
  container.replaceChildren();
  render(container, gaps(found), subject(verdict, found.feedback), revisions(found), notes(found, turn.form), others(verdict));
  if (focused.isConnected) focused.focus({ preventScroll: true });
  return found;
}

const withoutArchive = {
  expired: 'This hold is older than its tenant’s retention, so only its latest revision is kept. Its cost, feedback and notes have expired.',
  unavailable: 'No archivist answers, so feedback and notes cannot be read, and early revisions and some of the cost may be missing.',
  none: 'This fleet runs no archivist, so it keeps no feedback or notes, and some of the cost may be missing.',
};

function gaps({ archive, revisions: all }) {
  const latest = all[0].verdict;
  return [
    latest.in_doubt && 'Stored verdicts were lost while this one could still be revised, so a denial may have followed it.',
    withoutArchive[archive] ?? (all.length < latest.revision && 'Its early revisions are no longer kept.'),
  ].map((text) => text && h('p', { class: 'headline warn' }, text));
}

const subject = (v, feedback) => card('The request', `${v.tenant}, ${v.feature}, ${v.class}`,
  h('dl', { class: 'facts pad' },
    fact('Number', h('b', {}, v.phone), h('small', {}, [country(v.country), v.line_type, v.carrier && `carrier ${v.carrier}`].filter(Boolean).join(', '))),
    fact('Account', v.account ? h('b', {}, h('bdi', {}, v.account)) : h('span', { class: 'quiet' }, 'none given')),
    fact('Id', h('code', {}, v.id)),
    v.held_until && fact('Held until', clock(v.held_until)),
    feedback.length > 0 && fact('The tenant’s feedback',
      feedback.toReversed().map((f) => h('div', {}, mark(f.outcome === 'fraud' ? 'bad' : 'good', f.outcome), ' ', h('span', { class: 'quiet' }, clock(f.at)))))),
  metadata(v.metadata));

function metadata(value) {
  const entries = Object.entries(value ?? {});
  return entries.length > 0 && h('div', { class: 'metadata pad' }, h('h3', {}, 'Metadata'),
    h('dl', { class: 'facts' }, entries.map(([name, member]) => fact(name, h('code', {}, jsonText(member))))));
}

const causes = {
  request: 'The first answer', recheck: 'A recheck', late_answer: 'A late answer', operator: 'Settled by a person', expired: 'The hold ran out',
};

// revisions lists them, and explains the one that is chosen.
function revisions(found) {
  const view = h('div', { class: 'stack' });
  const latest = found.revisions[0].verdict;
  const row = (revision, chosen) => {
    const v = revision.verdict;
    return h('tr', { key: v.revision, class: revision === chosen && 'holds' },
      cell(h('button', { class: 'link', 'aria-pressed': String(revision === chosen), onclick: () => draw(revision) }, `Revision ${v.revision}`)),
      cell(decision(v.decision)), cell(causes[v.cause] ?? words(v.cause)), h('td', { class: 'unbroken' }, clock(v.decided_at)), cell(grounds(v)));
  };
  function draw(chosen) {
    const { verdict, rules, policy } = chosen;
    render(view,
      found.revisions.length > 1 && card('Revisions', 'Newest first. Choose one to see why.',
        table('Revisions', ['Revision', 'Decision', 'Cause', 'Decided', 'Grounds'], found.revisions.map((r) => row(r, chosen)))),
      verdict !== latest && h('p', { class: 'headline warn' }, `This revision was replaced. The decision that stands is ${latest.decision}, in revision ${latest.revision}.`),
      verdictTiles(verdict, decided(verdict), cost(found)),
      why(verdict, rules, { caveats: caveats(chosen), onlyNames: policy === 'unknown' }),
      asJSON(verdict));
  }
  draw(found.revisions[0]);
  return view;
}

function decided(v) {
  const [day, time] = new Date(v.decided_at).toISOString().split('T');
  return tile('Decided', time.slice(0, 8), `${day} UTC`);
}

const cost = ({ cost: bill, total_cost: total, currency }) => total > 0 &&
  tile(`Cost in all${currency ? `, ${currency}` : ''}`, amount(total), Object.entries(bill).map(([provider, value]) => `${provider} ${amount(value)}`).join(', '));

function caveats({ verdict, rules, policy, config_hash: hash }) {
  const config = hash && h('code', {}, hash.slice(0, 12));
  return [
    verdict.cause === 'operator' && `A person settled this as ${verdict.decision}. The rules below are as they stood while it waited.`,
    verdict.cause === 'expired' && `The wait ran out, which gives ${verdict.decision}. The rules below are as they stood while it waited.`,
    policy === 'earlier' && ['The config has changed since. These are the rules of the one that was in force then, ', config, '.'],
    policy === 'unknown' && hash && ['This was decided under another config, ', config, ', whose rules are not at hand, and today’s may differ. ',
      'The audit log has that config’s policy.'],
    policy === 'unknown' && !hash && 'An earlier release decided this, and did not store under which config.',
    !rules && 'It was stored without its grounds.',
  ].filter(Boolean);
}

function notes(found, form) {
  const list = h('div', {});
  const draw = (all) => render(list, all.length === 0 && aside('There are none yet.'), all.map((n) => h('div', { class: 'note' },
    h('p', {}, h('b', {}, n.author), ' ', h('time', { class: 'quiet', datetime: n.at }, clock(n.at))), h('p', { class: 'text', dir: 'auto' }, n.text))));
  draw(found.notes);
  form.onsaved = draw;
  return found.archive === 'kept' && card('Notes', 'They expire, and are erased, with this verdict.', list, form);
}

// noteForm calls its onsaved with all of the notes, once it has added one.
function noteForm(tenant, id) {
  const text = h('textarea', { name: 'text', rows: 2, required: '', maxlength: maxNoteLength });
  const state = h('span', { role: 'status' });
  const form = h('form', { class: 'new-note stack pad', autocomplete: 'off' },
    h('label', { class: 'field' }, 'A note, which cannot be changed afterwards', text),
    h('div', { class: 'row' }, h('button', {}, 'Add the note'), state));
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (text.readOnly) return;
    text.readOnly = true;
    render(state, 'Saving…');
    try {
      const saved = await post('history/notes', { tenant, id, text: text.value });
      form.onsaved(saved.notes);
      form.reset();
      render(state, mark('good', 'Saved.'));
    } catch (error) {
      render(state, mark('bad', `${error.status < 500 ? 'Not saved' : 'Perhaps not saved'}: ${error.message}.`));
    }
    text.readOnly = false;
  };
  return form;
}

function others({ tenant, id, phone }) {
  const list = h('div', { class: 'others' }, aside('Reading…'));
  search({ tenant, phone }, maxOthers + 1).then(({ verdicts, next }) => {
    const rest = verdicts.filter((v) => v.id !== id);
    render(list,
      rest.length > 0 ? verdictTable('This number’s other verdicts', rest.slice(0, maxOthers), { samePerson: true }) : !next && aside('No other is kept.'),
      (next || rest.length > maxOthers) && aside('There are older ones. Search for the number on the History page.'));
  }, (error) => render(list, failure(error)));
  return card('This number’s other verdicts', `Those of ${tenant}, newest first.`, list);
}

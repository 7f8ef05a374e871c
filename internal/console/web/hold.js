// One hold: its case, asking the providers about it, and settling it.

import { can, get, post } from './api.js';
import { showCase } from './case.js';
import { notify, openDialog } from './dialog.js';
import { $, cell, decision, fact, failure, h, mark, render, table } from './dom.js';
import { clock, country, jsonText, words } from './format.js';
import { grounds } from './verdicts.js';

// waitsFor says what a hold waits for, as [what, how].
export function waitsFor(hold) {
  const providers = hold.waiting_for?.join(' or ');
  if (!hold.needs_operator) return providers ? ['A recheck', `when ${providers} answers`] : ['Its end', 'since no provider is left to ask'];
  return ['A person', providers ? `a recheck by ${providers} cannot release it` : 'it is not rechecked'];
}

const waitsForText = (hold) => waitsFor(hold).filter(Boolean).join(hold.needs_operator ? ': ' : ', ');
const address = ({ tenant, id }) => new URLSearchParams({ tenant, id });

// Each read of a case is audited, so none is polled.
const readCase = (hold) => get(`holds/case?${address(hold)}`);

// settle opens the dialog for a row of the queue, and calls changed after each try.
export async function settle(hold, changed) {
  try {
    offer(can('cases') ? await readCase(hold) : { hold }, changed);
  } catch (error) {
    notify(`${hold.id} could not be read: ${error.message}.`);
    changed();
  }
}

// offer settles the very revision that it shows. It tells changed whether that was done.
function offer({ hold, phone, account, metadata, recheck }, changed) {
  const action = (name, label, hint) => ({
    name, label, hint,
    async run(reason) {
      try {
        await post('holds/settle', { tenant: hold.tenant, id: hold.id, revision: hold.revision, decision: name, reason });
      } catch (error) {
        if (error.status !== 400) changed(false);
        throw error;
      }
      if (form.isConnected) $('dialog').close(); // which gives the focus back, before changed moves it on
      changed(true);
      return `${hold.id} is settled: ${name}.`;
    },
  });
  const members = Object.entries(metadata ?? {}).map(([name, value]) =>
    h('div', {}, h('bdi', {}, name), ': ', h('b', {}, h('bdi', {}, jsonText(value)))));
  openDialog(`Verdict ${hold.id}`, [
    ['Number', phone && h('b', {}, phone)],
    ['Account', phone && (account ? h('b', {}, h('bdi', {}, account)) : 'none given')],
    ['Metadata', members.length > 0 && members],
    ['For', `${hold.tenant}, ${hold.feature}, ${country(hold.country)}`],
    ['Decision', h('span', {}, decision(hold.decision), `, ${words(hold.status)}`)],
    ['Revision', hold.revision],
    ['Findings', hold.findings.join(', ') || 'none'],
    ['Rules', hold.rules?.join(', ')],
    ['Still unknown', hold.unknown.join(', ')],
    ['Last asked', recheck?.ended_at && [`${clock(recheck.ended_at)} `, summary(recheck)]],
    ['Waits for', waitsForText(hold)],
    ['Ends', `${clock(hold.until)}, as ${hold.ends_as}`],
  ], [
    action('deny', 'Deny', 'The tenant should refuse it.'),
    action('step_up', 'Step up', 'The tenant should ask its user for more proof.'),
    action('allow', 'Allow', 'The tenant may go ahead. A swap that a provider reports later still follows.'),
  ], 'cases');
  const form = $('dialog').firstChild;
}

// opened is the case in view. Its `found` is what the analyst sees, and changes only when they ask.
let opened;

// openHold shows a hold's case in place of the queue, and calls closed on the way back.
export function openHold(hold, closed) {
  const opener = document.activeElement;
  const view = { hold };
  view.close = () => {
    opened = undefined;
    $('hold-open').hidden = true;
    $('hold-queue').hidden = false;
    (opener.isConnected ? opener : $('hold-list')).focus();
    closed();
  };
  opened = view;
  $('hold-back').onclick = view.close;
  $('hold-queue').hidden = true;
  $('hold-open').hidden = false;
  // A new element, so that nothing of the last case shows while this one is read.
  $('hold-case').replaceChildren(view.container = h('div', {}));
  render($('hold-review'));
  scrollTo(0, 0);
  $('hold-back').focus();
  load(view, readCase);
  watch(view);
}

// load shows the case that read gives, and then the verification as history has it.
async function load(view, read) {
  view.busy = true;
  try {
    view.found = await read(view.hold);
    view.outdated = false;
    view.problem = undefined;
  } catch (error) {
    if (error.status === 404) view.found = { hold: view.hold, final: true, gone: true };
    else view.problem = error;
  }
  view.busy = view.asking = false;
  if (opened !== view) return;
  draw(view);
  showCase(view.container, view.hold.tenant, view.hold.id);
}

// watch says when the hold has moved on. It reads the list, which has no personal data.
function watch(view) {
  const timer = setInterval(async () => {
    if (opened !== view) clearInterval(timer);
    const seen = view.found;
    if (opened !== view || !seen || seen.final || view.busy || document.hidden || !$('hold-open').checkVisibility()) return;
    const listing = await get(`holds?${address(view.hold)}`).catch(() => undefined); // the queue's own count shows a failure
    if (!listing || opened !== view || view.found !== seen || view.busy) return;
    view.outdated = listing.holds[0]?.revision !== seen.hold.revision;
    draw(view);
  }, 3000);
}

function ask(view) {
  if (view.busy) return;
  view.asking = true;
  load(view, ({ tenant, id }) => post('holds/recheck', { tenant, id }));
  draw(view);
}

function draw(view) {
  const { found, problem } = view;
  const hold = found?.hold ?? view.hold;
  const open = found && !found.final;
  const unanswered = found?.recheck && !found.recheck.ended_at;
  const button = (label, attributes, onclick) => h('button', { key: label, 'aria-disabled': view.asking && 'true', ...attributes, onclick }, label);
  const settled = (done) => (done ? view.close() : load(view, readCase));
  const hadFocus = $('hold-review').contains(document.activeElement);
  render($('hold-review'),
    h('header', {}, h('h2', {}, 'Hold ', h('bdi', {}, hold.id)), h('p', {}, open && `Revision ${hold.revision}`)),
    open && h('dl', { class: 'facts pad' },
      fact('Decision', decision(hold.decision), h('small', {}, grounds(hold))),
      fact('Waits for', waitsForText(hold)),
      fact('If nothing ends it sooner', decision(hold.ends_as), h('small', {}, `at ${clock(hold.until)}`))),
    h('div', { class: 'row pad', key: 'actions' },
      open && button('Settle…', { class: 'primary', id: 'hold-settle' }, () => !view.busy && offer(view.found, settled)),
      open && button('Ask the providers now', { id: 'hold-ask' }, () => ask(view)),
      (view.outdated || unanswered || !found) && button('Look again', { id: 'hold-again' }, () => !view.busy && load(view, readCase)),
      h('span', { role: 'status' }, state(view, unanswered))),
    problem && !view.asking && h('div', { role: 'alert' }, found ? h('p', { class: 'pad' }, mark('bad', `Not done: ${problem.message}.`)) : failure(problem)),
    found?.recheck?.ended_at && answers(found.recheck));
  if (hadFocus && !$('hold-review').contains(document.activeElement)) ($('hold-settle') ?? $('hold-back')).focus();
}

function state({ found, asking, outdated }, unanswered) {
  if (asking) return 'Asking…';
  if (!found) return '';
  if (found.gone) return mark('idle', 'This hold has ended. Its last revision is below.');
  if (found.final) return [mark('idle', 'This hold has ended as'), ' ', decision(found.hold.decision)];
  if (outdated) return mark('warn', 'It has been revised, or has ended, since you opened it.');
  if (unanswered) return mark('warn', `The providers were to be asked at ${clock(found.recheck.asked_at)}, and have not answered yet.`);
  if (found.recheck) return [summary(found.recheck), found.hold.needs_operator && ' It still waits for a person.'];
  return h('span', { class: 'quiet' }, `Asking makes live calls, which are billed. ${clean(found.hold)}`);
}

const clean = (hold) => (hold.needs_operator ? 'Clean answers will not release it.' : 'Clean answers from those that it waits for can end it.');

function summary(recheck) {
  const named = (...results) => recheck.answers.filter((a) => results.includes(a.result)).map((a) => a.provider).join(', ');
  const [bad, unheard] = [named('bad_news'), named('not_heard', 'partly_heard')];
  return [bad && mark('bad', `Bad news from ${bad}. `), unheard && mark('warn', `Not fully heard: ${unheard}.`), !bad && !unheard && 'Nobody reported bad news.'];
}

const tones = { bad_news: 'bad', clean: 'good', partly_heard: 'warn', not_heard: 'warn', no_data: 'idle' };

const answers = (recheck) => h('div', { class: 'answers' },
  h('h3', { class: 'pad' }, `What the providers said at ${clock(recheck.ended_at)}`),
  table('What the providers said', ['Provider', 'Answer', 'Found', 'Ruled out'], recheck.answers.map((a) => h('tr', { key: a.provider },
    h('th', { scope: 'row' }, a.provider),
    cell(mark(tones[a.result], words(a.result)), h('small', {}, words(a.reason ?? ''))),
    cell(a.findings.join(', ') || '–', a.swapped_at && h('small', {}, `SIM last changed ${clock(a.swapped_at)}`)),
    cell(a.clean.join(', ') || '–')))));

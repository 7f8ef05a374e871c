// The dialog through which an operator acts: it shows the facts, offers the actions and asks for a reason.

import { can, session } from './api.js';
import { $, h } from './dom.js';

let noticeTimer;

export function notify(text) {
  $('notice').textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => $('notice').replaceChildren(), 8000);
}

// openDialog shows facts, as [name, value], and offers actions, as {name, label,
// hint, run}. run takes the reason, and gives a sentence that says what was done.
// The actions are offered only to a token with the permission.
export function openDialog(title, facts, actions, permission = 'operate') {
  const dialog = $('dialog');
  const error = h('p', { class: 'error', role: 'alert' });
  const offered = can(permission) && actions.length > 0;
  // Of several actions none is preselected, so that a stray Enter cannot allow a held verdict.
  const choices = actions.map((a) => h('label', {},
    h('input', { type: 'radio', name: 'choice', value: a.name, required: '', checked: actions.length === 1 && '' }),
    h('span', {}, a.label, h('small', {}, a.hint))));

  const form = h('form', { class: 'stack' },
    h('h2', { id: 'dialog-title' }, title),
    h('dl', {}, facts.filter(([, value]) => value).map(([name, value]) => [h('dt', {}, name), h('dd', {}, value)])),
    offered && [
      h('fieldset', {}, h('legend', {}, 'Action'), choices),
      h('label', { class: 'field' }, 'Reason, kept for ever in the audit log: leave out personal data',
        h('input', { name: 'reason', required: '', maxlength: 500, autocomplete: 'off' })),
    ],
    actions.length > 0 && !offered && h('p', { class: 'quiet' }, `The ${session.role} role can change nothing here.`),
    error,
    h('div', { class: 'row' },
      offered && h('button', { class: 'primary' }, 'Confirm'),
      h('button', { type: 'button', onclick: () => dialog.close() }, offered ? 'Cancel' : 'Close')));

  let busy = false;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    const entered = new FormData(form);
    try {
      notify(await actions.find((a) => a.name === entered.get('choice')).run(entered.get('reason')));
      if (form.isConnected) dialog.close();
    } catch (refusal) {
      error.textContent = refusal.status < 500 ? `Not done: ${refusal.message}.` : `Perhaps not done: ${refusal.message}.`;
      if (!form.isConnected || !dialog.open) notify(error.textContent);
    }
    busy = false;
  };
  dialog.replaceChildren(form);
  dialog.showModal();
}

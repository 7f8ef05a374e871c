import { can, get, session, token } from './api.js';
import { startDeliveries } from './deliveries.js';
import { startDemo } from './demo.js';
import { $, h, render } from './dom.js';
import { startHistory } from './history.js';
import { startHolds } from './holds.js';
import { startOverview } from './overview.js';
import { startPlayground } from './playground.js';

const starters = { overview: startOverview, holds: startHolds, history: startHistory, deliveries: startDeliveries, playground: startPlayground };

// removeForbidden takes away each part whose data-needs the token lacks, and the links to such pages.
function removeForbidden() {
  for (const part of document.querySelectorAll('[data-needs]')) {
    if (part.dataset.needs.split(' ').every(can)) continue;
    document.querySelector(`nav [href="#${part.dataset.page}"]`)?.remove();
    part.remove();
  }
}

function showPage() {
  const pages = [...document.querySelectorAll('[data-page]')];
  const current = pages.find((page) => `#${page.dataset.page}` === location.hash) ?? pages[0];
  for (const page of pages) page.hidden = page !== current;
  for (const link of document.querySelectorAll('nav a')) {
    link.ariaCurrent = link.hash === `#${current.dataset.page}` ? 'page' : null;
  }
}

// takeLinkedToken takes a token from the fragment, which is never sent to a server, and clears it from the address.
function takeLinkedToken() {
  const linked = /^#token=(.+)/.exec(location.hash)?.[1];
  if (!linked) return false;
  history.replaceState(null, '', location.pathname);
  try {
    token.set(decodeURIComponent(linked));
  } catch {
    token.set(linked);
  }
  return true;
}

function askForToken(problem) {
  $('sign-in').hidden = false;
  $('sign-in-error').textContent = problem;
  $('token').focus();
}

function whyRefused(error) {
  const wrongToken = !/^[ -~]+$/.test(token.get()) || error.message.includes('Bearer');
  return wrongToken ? 'That is not one of this service’s admin tokens.' : `Not signed in: ${error.message}.`;
}

async function signIn() {
  let granted;
  try {
    granted = await get('session');
  } catch (error) {
    askForToken(whyRefused(error));
    if (error.status === 401) token.forget();
    return;
  }
  if (session.operator) return; // the form was sent twice
  Object.assign(session, granted);
  $('token').value = '';
  $('sign-in').hidden = true;
  $('app').hidden = false;
  render($('who'), `${session.operator}, ${session.role}`, session.tenants && ` for ${session.tenants.join(', ')}`,
    h('span', { class: 'detail' }, ` · ${session.process} · ${session.version}`));
  removeForbidden();
  showPage();
  for (const page of document.querySelectorAll('[data-page]')) starters[page.dataset.page]();
  if (session.demo && can('operate') && can('all-tenants')) startDemo();
}

$('sign-in').onsubmit = (event) => {
  event.preventDefault();
  token.set($('token').value.trim());
  signIn();
};
// Loading the page anew drops everything that was on it.
$('sign-out').onclick = () => {
  token.forget();
  location.reload();
};
addEventListener('refused', () => location.reload());
addEventListener('hashchange', () => (takeLinkedToken() ? location.reload() : showPage()));

takeLinkedToken();
if (token.get()) signIn();
else askForToken('');

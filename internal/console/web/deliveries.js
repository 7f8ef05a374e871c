// Endpoints and dead letters, and the actions on them.

import { can, get, poll, post } from './api.js';
import { openDialog } from './dialog.js';
import { $, aside, cell, failure, h, mark, numberCell, render, table } from './dom.js';
import { clock, count, ms, plural, words } from './format.js';

const limit = 100;
const tones = { ok: 'good', failing: 'warn', disabled: 'bad' };

export function startDeliveries() {
  // Dead letters are read only while their page is in view.
  const load = () => Promise.all([get('webhooks'), location.hash === '#deliveries' ? get(`webhooks/dead-letters?limit=${limit}`) : null]);
  const refresh = poll(3000, load, ([{ endpoints }, dead]) => {
    const unhealthy = endpoints.filter((e) => e.state !== 'ok').length;
    const letters = endpoints.reduce((sum, e) => sum + e.dead_letters, 0);
    render($('deliveries-count'), unhealthy > 0 ? `${unhealthy} down` : letters > 0 && count(letters));
    render($('endpoints'), endpoints.length === 0 ? aside(can('all-tenants') ? 'The config has no webhooks, receivers or alerts.' : 'Your tenants have no webhooks or receivers.')
      : table('Endpoints', ['Endpoint', 'State', 'Host', '#Waiting', '#Dead letters', 'Action'], endpoints.map((e) => endpointRow(e, refresh))));
    if (!dead) return;
    render($('dead-letters'),
      dead.deliveries.length === 0 ? aside('There are no dead letters.')
        : table('Dead letters', ['Event', 'Endpoint', 'Made', 'Why', 'State', 'Action'], dead.deliveries.map((d) => letterRow(d, refresh))),
      dead.more && aside(`Only ${limit} are shown. An endpoint’s replay takes in all of its own.`));
  }, (error) => {
    render($('deliveries-count'), '?');
    render($('endpoints'), failure(error));
    render($('dead-letters'), failure(error));
  });
  addEventListener('hashchange', refresh);
}

function actionCell(verb, subject, onclick) {
  const label = can('operate') ? verb : 'Show';
  return cell(h('button', { class: 'small', 'aria-label': `${label} ${subject}`, onclick }, `${label}…`));
}

// action posts to the route of its name. tell turns the answer into a sentence.
const action = (name, label, hint, body, tell, refresh) => ({
  name, label, hint,
  async run(reason) {
    const answer = await post(`webhooks/${name}`, { ...body, reason });
    refresh();
    return tell(answer);
  },
});

const replayed = (r) => `${plural(r.replayed, 'dead letter')} queued again.${r.left > 0 ? ` The backlog has no room for ${count(r.left)} more.` : ''}`;

const tested = (a) => (a.error ? `The test failed: ${a.error}.` : `The test was delivered in ${ms(a.latency_ms)}.`);

function endpointRow(e, refresh) {
  const { endpoint } = e;
  const manage = () => openDialog(endpoint, [
    ['State', mark(tones[e.state], e.state)],
    ['Since', e.since && clock(e.since)],
    ['Last error', e.error],
    ['Waiting', `${count(e.backlog)}, of at most ${count(e.max_backlog)}`],
    ['Dead letters', count(e.dead_letters)],
  ], [
    action('test', 'Send a test', 'One request, now.', { endpoint }, tested, refresh),
    e.state !== 'ok' && action('enable', 'Enable', 'Try what is waiting at once.', { endpoint }, (s) => `${endpoint} is ${s.state}.`, refresh),
    e.dead_letters > 0 && action('replay', 'Replay its dead letters', 'All that no replay has delivered yet.', { endpoint, all: true, undelivered: true }, replayed, refresh),
  ].filter(Boolean));
  return h('tr', { key: endpoint },
    h('th', { scope: 'row' }, endpoint),
    cell(mark(tones[e.state], e.state), e.error && h('small', {}, e.error), e.full_since && h('small', {}, 'its backlog is full')),
    cell(e.host), numberCell(count(e.backlog)), numberCell(count(e.dead_letters)), actionCell('Manage', endpoint, manage));
}

function letterRow(d, refresh) {
  const state = () => (d.delivered_at ? mark('good', 'delivered by a replay') : mark('bad', 'not delivered'));
  const replay = () => openDialog(`Dead letter ${d.id}`, [
    ['State', state()],
    ['Event', `${d.type} ${d.event ?? ''}`],
    ['Endpoint', d.endpoint],
    ...(d.attempts ?? []).map((a) => [clock(a.at), a.error ?? 'delivered']),
    ['Kept until', d.expires_at && clock(d.expires_at)],
  ], [action('replay', 'Replay', 'Send it again, with the same id.', { endpoint: d.endpoint, id: d.id }, replayed, refresh)]);
  return h('tr', { key: `${d.endpoint} ${d.id}` },
    cell(h('code', {}, d.event ?? d.id), h('small', {}, d.type)), cell(d.endpoint), cell(clock(d.created_at)),
    cell(words(d.cause ?? ''), h('small', {}, d.attempts?.at(-1)?.error)), cell(state()), actionCell('Replay', d.event ?? d.id, replay));
}

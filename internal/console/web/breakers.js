// The grid of breakers, and the actions on one.

import { can, now, post } from './api.js';
import { openDialog } from './dialog.js';
import { $, aside, h, mark, render, table } from './dom.js';
import { clock, country, ms, percent, plural, span, words } from './format.js';

// defaultRows is how many countries are shown, unless more are in trouble.
const defaultRows = 10;
let showAll = false;

export const isTroubled = (b) => b.state !== 'closed' || Boolean(b.paused_until);

const causes = {
  failure_rate: 'too many calls failed',
  slow_p95: 'calls were too slow',
  streak: 'the latest calls all failed',
  account: 'account refused',
  probe_failed: 'a probe failed',
  forced: 'held by an operator',
  drill: 'a drill',
};

// describe puts a breaker's state in a few words.
function describe(b) {
  const until = (time) => span(Date.parse(time) - now());
  const cause = (name) => name && (causes[name] ?? words(name));
  if (b.state === 'open') return { tone: 'bad', state: 'Open', detail: b.retry_at ? `probe in ${until(b.retry_at)}` : 'until released', cause: cause(b.cause) };
  if (b.state === 'half_open') return { tone: 'warn', state: 'Half-open', detail: plural(b.traffic?.good_probes ?? 0, 'good probe'), cause: cause(b.origin) };
  if (b.paused_until) return { tone: 'warn', state: 'Paused', detail: `for ${until(b.paused_until)}`, cause: 'the provider is throttling' };
  const t = b.traffic;
  if (t?.failures > 0) return { tone: 'warn', state: 'Closed', detail: `${percent(t.failure_rate)} failing` };
  return { tone: 'good', state: 'Closed', detail: t?.calls > 0 && ms(t.p95_ms) };
}

export function showBreakers(breakers, refresh) {
  const isVoice = (name) => name.startsWith('voice-');
  const providers = [...new Set(breakers.map((b) => b.provider))].sort((a, b) => isVoice(a) - isVoice(b) || a.localeCompare(b));
  const rank = ([code, row]) => (code === '*' ? 0 : row.some(isTroubled) ? 1 : 2);
  const rows = [...Map.groupBy(breakers, (b) => b.country)].sort((a, b) => rank(a) - rank(b) || a[0].localeCompare(b[0]));
  const usual = rows.filter((row, i) => i <= defaultRows || rank(row) < 2);
  const providerWide = breakers.filter((b) => b.country === '*');

  const cellOf = (provider, b) => {
    const column = { key: provider, class: isVoice(provider) && 'voice' };
    if (!b) return h('td', column, h('span', { class: 'quiet', title: can('all-tenants') ? 'Not called here' : 'Not stopped here' }, '–'));
    // A country's own breaker stays closed while its provider's stops every call.
    const blocked = b.country !== '*' && !isTroubled(b) && providerWide.some((w) => w.provider === b.provider && isTroubled(w));
    const { tone, state, detail, cause } = blocked ? { tone: 'idle', state: 'Closed', detail: 'provider is out' } : describe(b);
    const label = [`${b.provider}, ${country(b.country)}: ${state}`, detail, cause].filter(Boolean).join(', ');
    return h('td', column,
      h('button', { class: `cell ${tone}`, 'aria-label': label, 'aria-haspopup': 'dialog', onclick: () => inspect(b, refresh) },
        mark(tone, state), detail && h('small', {}, detail), cause && h('small', { class: 'cause' }, cause)));
  };
  const toggle = () => {
    showAll = !showAll;
    refresh();
  };
  render($('breakers'),
    table('Breakers', ['Country', ...providers], (showAll ? rows : usual).map(([code, row]) => h('tr', { key: code },
      h('th', { scope: 'row' }, code === '*' ? 'All' : code, ' ', h('small', { class: 'beside' }, code === '*' ? 'whole provider' : country(code))),
      providers.map((name) => cellOf(name, row.find((b) => b.provider === name))))), 'grid'),
    usual.length < rows.length && aside(h('button', { class: 'small', onclick: toggle },
      showAll ? 'Show fewer countries' : `Show ${rows.length - usual.length} more, all closed`)));
}

function inspect(b, refresh) {
  const name = `${b.provider} in ${country(b.country)}`;
  const action = (verb, label, hint) => ({
    name: verb, label, hint,
    async run(reason) {
      const receipt = await post(`breakers/${verb}`, { provider: b.provider, country: b.country, reason });
      refresh();
      return receipt.applied ? `${name} is now ${words(receipt.breaker.state)}.` : 'The order is stored, and no fuser has acted on it yet.';
    },
  });
  const { tone, state } = describe(b);
  const forced = b.state === 'open' && !b.retry_at;
  const t = b.traffic;
  openDialog(name, [
    ['State', mark(tone, state)],
    ['Since', clock(b.since)],
    ['Why', b.why],
    ['Next probe', b.retry_at && clock(b.retry_at)],
    ['Paused until', b.paused_until && clock(b.paused_until)],
    ['In its window', t?.calls > 0 && `${plural(t.calls, 'call')}, ${t.failures} failed, P95 ${ms(t.p95_ms)}`],
  ], !can('all-tenants') ? [] : [
    forced ? action('release', 'Release', 'Let probes decide.') : action('open', 'Force open', 'Stop its calls until it is released or reset.'),
    action('reset', 'Reset', 'Close it now, and forget its calls and cooldowns.'),
    b.state === 'closed' && action('drill', 'Run a drill', 'Open it with staged failures. Real probes close it.'),
  ].filter(Boolean));
}

// The first page: whether anything is wrong, the latency against the SLO, and what is being shed.

import { can, get, now, poll } from './api.js';
import { isTroubled, showBreakers } from './breakers.js';
import { $, h, mark, numberCell, render, table, tile } from './dom.js';
import { clock, count, country, ms, percent, plural, span } from './format.js';
import { startSpend } from './spend.js';
import { startTimeline } from './timeline.js';

export function startOverview() {
  const refreshTimeline = can('audit') ? startTimeline() : () => {};
  if (!can('view')) {
    render($('headline'), 'This token reads the audit log. To export it with a proof, run ', h('code', {}, 'fuseline audit export'), '.');
    return;
  }
  const spentBudgets = startSpend();
  let shownAt;
  let troubles;
  const refresh = poll(1000, () => Promise.all([get('breakers'), can('all-tenants') && get('admission')]), ([{ breakers }, stats]) => {
    shownAt = now();
    showHeadline(...summarise(breakers, stats, spentBudgets()), false);
    showBreakers(breakers, refresh);
    if (stats) {
      showFigures(stats);
      showChart(stats);
      showClasses(stats);
    }

    const current = breakers.filter(isTroubled).map((b) => b.provider + b.country + b.state).join();
    if (troubles !== undefined && troubles !== current) refreshTimeline();
    troubles = current;
  }, (error) => {
    showHeadline('bad', `Not live: ${error.message}.`, shownAt && `What is shown is from ${clock(shownAt)}.`, true);
  });
}

// The share inside the SLO, unlike P99, does not count slow providers against the service.
const missesSLO = (stats) => stats.inside_slo < 0.99;

function loadTroubles(stats) {
  const shedding = stats.classes.filter((c) => c.shed > 0).map((c) => c.class.toUpperCase());
  return [
    stats.ingests === 0 && 'No ingest is reporting.',
    shedding.length > 0 && `Shedding ${shedding.join(', ')}.`,
    missesSLO(stats) && 'The SLO is being missed.',
  ];
}

// summarise gives the headline as [tone, what, details]. A screen reader speaks each change of it, so it holds no figure that changes every second.
function summarise(breakers, stats, spent) {
  const troubled = breakers.filter(isTroubled);
  const others = [
    ...(stats ? loadTroubles(stats) : []),
    spent.length > 0 && `The daily budget is spent: ${spent.join(', ')}.`,
  ].filter(Boolean);
  if (troubled.length > 0) {
    const names = troubled.slice(0, 4).map((b) => `${b.provider} in ${country(b.country)}`).join(', ');
    const what = `${plural(troubled.length, 'breaker')} ${troubled.length === 1 ? 'is' : 'are'} stopping calls:`;
    return ['bad', what, [`${names}${troubled.length > 4 ? ' and more' : ''}.`, ...others].join(' ')];
  }
  if (others.length > 0) return ['warn', others.join(' '), 'Every breaker is closed.'];
  if (!stats) return ['good', 'Every breaker is closed.', 'The fleet’s load is not shown to this token.'];
  return ['good', 'All is well.', 'Every breaker is closed, and nothing is being shed.'];
}

function showHeadline(tone, what, details, stale) {
  const headline = $('headline');
  headline.className = `headline ${tone}`;
  headline.parentElement.classList.toggle('stale', stale);
  render(headline, mark(tone, what), ' ', details);
  document.title = `${tone === 'good' ? '' : '(!) '}Fuseline console`;
}

function showFigures(stats) {
  const timed = (text) => (stats.finished > 0 ? text : 'no data');
  const slo = `the ${ms(stats.slo_ms)} SLO`;
  const over = missesSLO(stats) ? mark('warn', `over ${slo}`) : `over ${slo} only by the wait on providers`;
  const against = stats.p99_ms > stats.slo_ms ? over : mark('good', `inside ${slo}`);
  const p0 = stats.classes[0];
  render($('figures'),
    tile('P99, end to end', timed(ms(stats.p99_ms)), stats.finished > 0 ? against : `for ${slo}`),
    tile('P99, our own part', timed(ms(stats.own_p99_ms)), 'without the wait on providers'),
    tile('Inside the SLO', timed(percent(stats.inside_slo)), `of ${plural(stats.finished, 'verdict')} in ${stats.window_seconds} s`),
    tile('P0 shed', stats.ingests > 0 ? percent(p0.shed_share) : 'no data', p0.shed > 0 ? mark('bad', 'it should be none') : `of ${plural(p0.admitted, 'urgent request')}`));
}

const shortestSpan = 20_000;
const longestSpan = 180_000;
// A longer silence than this is drawn as a gap.
const chartGap = 8000;
let samples = [];

function showChart(stats) {
  const at = Date.now();
  samples = samples.filter((s) => at - s.at < longestSpan);
  if (stats.finished > 0) samples.push({ at, whole: stats.p99_ms, own: stats.own_p99_ms });
  const highest = Math.max(0, ...samples.map((s) => s.whole));
  const top = stats.slo_ms * Math.max(1.5, Math.ceil((1.05 * highest) / stats.slo_ms));
  const across = Math.max(shortestSpan, at - (samples[0]?.at ?? at));
  const y = (value) => (100 * (1 - value / top)).toFixed(2);
  const trace = (name) => h('path', {
    class: name,
    d: samples.map((s, i) => `${s.at - samples[i - 1]?.at < chartGap ? 'L' : 'M'}${(100 * (1 - (at - s.at) / across)).toFixed(2)} ${y(s[name])}h0`).join(''),
  });
  const level = (kind, value, labelled) => [
    h('line', { class: kind, x2: '100%', y1: `${y(value)}%`, y2: `${y(value)}%` }),
    labelled && h('text', { x: -8, y: `${y(value)}%`, dy: 4, 'text-anchor': 'end' }, ms(value)),
  ];
  render($('chart'), h('svg', { role: 'img', 'aria-label': `P99 over the last ${span(across)}, at most ${ms(highest)}` },
    level('axis', top, true), level('axis', 0, true), level('slo', stats.slo_ms, top <= 7 * stats.slo_ms),
    h('text', { y: '100%', dy: 15 }, `${span(across)} ago`), h('text', { x: '100%', y: '100%', dy: 15, 'text-anchor': 'end' }, 'now'),
    h('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none' }, trace('own'), trace('whole'))));
}

const classUses = { p0: 'urgent', p1: 'primary', p2: 'secondary', p3: 'batch' };

function showClasses(stats) {
  render($('ceiling'), `${count(stats.waiting)} waiting, ceiling ${count(stats.ceiling)} · last ${stats.window_seconds} s`);
  render($('classes'), table('Admission by class', ['Class', '#Admitted', '#Rate limited', '#Shed', '#Share shed'], stats.classes.map((c) => h('tr', { key: c.class },
    h('th', { scope: 'row' }, c.class.toUpperCase(), ' ', h('small', { class: 'beside' }, classUses[c.class])),
    numberCell(count(c.admitted)), numberCell(count(c.rate_limited)), numberCell(count(c.shed)),
    numberCell(c.shed > 0 ? mark('warn', percent(c.shed_share)) : '0%'))), 'figures'));
}

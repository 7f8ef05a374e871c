// The playground: it explains one verdict, or times a burst of ten.

import { post } from './api.js';
import { $, card, cell, decision, h, mark, numberCell, render, table, tile } from './dom.js';
import { ms } from './format.js';
import { asJSON, verdictTiles, why } from './why.js';

export function startPlayground() {
  const form = $('trial');
  let busy = false;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    render($('trial-state'), 'Asking…');
    render($('trial-result'));
    try {
      const fields = [...new FormData(form)].map(([name, value]) => [name, value.trim()]);
      const { metadata, ...trial } = Object.fromEntries(fields);
      show(await post('playground', { ...trial, metadata: metadata ? JSON.parse(metadata) : undefined, burst: event.submitter?.value === 'burst' }));
    } catch (error) {
      render($('trial-state'), mark('bad', error.message));
    }
    busy = false;
  };
}

function show({ runs, latency, verdict, rules }) {
  const decided = runs.filter((run) => !run.problem).length;
  render($('trial-state'), verdict ? `${decided} of ${runs.length} got a verdict.` : mark('bad', `${runs[0].problem.code}: ${runs[0].problem.detail}`));
  if (!verdict) return;
  render($('trial-result'), runs.length > 1 ? burst(runs, latency) : [
    verdictTiles(verdict, tile('Took', ms(runs[0].latency_ms), `${verdict.tenant}, ${verdict.class}, ${verdict.country}`)),
    why(verdict, rules),
    asJSON(verdict),
  ]);
}

const burst = (runs, latency) => [
  h('dl', { class: 'tiles' },
    tile('P50', ms(latency.p50_ms), 'of those with a verdict'),
    tile('P95', ms(latency.p95_ms), 'the slowest, in so small a sample'),
    tile('P99', ms(latency.p99_ms), 'the slowest too')),
  card('The requests', 'Sent at once, and timed in the service.',
    table('Requests', ['Answer', '#Time', 'Beside the slowest'], runs.toSorted((a, b) => a.latency_ms - b.latency_ms).map((run) => h('tr', {},
      cell(run.problem ? [mark('bad', run.problem.code), h('small', {}, run.problem.detail)] : decision(run.decision)),
      numberCell(ms(run.latency_ms)),
      h('td', { class: 'bar' }, h('svg', { 'aria-hidden': 'true' }, h('line', { x2: `${(100 * run.latency_ms) / latency.p99_ms}%`, y1: 4, y2: 4 }))))), 'figures')),
];

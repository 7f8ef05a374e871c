// The demo's buttons and story. No other process has their routes.

import { get, poll, post } from './api.js';
import { notify } from './dialog.js';
import { $, failure, h, mark, render } from './dom.js';

export function startDemo() {
  $('demo').hidden = false;
  let linesShown;
  const refresh = poll(1000, () => get('demo'), ({ key, faults, story }) => {
    if (linesShown === undefined) {
      const fields = $('trial').elements;
      fields.key.value ||= key;
      fields.phone.value ||= fields.phone.placeholder;
    }
    const press = (fault) => post('demo/faults', { name: fault.name, on: !fault.on }).then(refresh, (error) => notify(`Not done: ${error.message}.`));
    render($('faults'), faults.map((fault) => h('button', { key: fault.name, 'aria-pressed': String(fault.on), onclick: () => press(fault) },
      fault.label, fault.on ? mark('bad', 'on') : mark('idle', 'off'))));

    if (linesShown === story.length) return;
    linesShown = story.length;
    render($('story'), [...Map.groupBy(story, (line) => line.scene)].map(([scene, lines]) => [
      h('h3', {}, scene),
      lines.map((line) => h('p', {}, line.failed ? mark('bad', line.text) : line.text)),
    ]));
    $('story').scrollTop = $('story').scrollHeight;
  }, (error) => render($('faults'), failure(error)));
}

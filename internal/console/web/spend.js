// Today's billed lookups and budgets. The card is hidden until a price or a budget is in use.

import { get, poll } from './api.js';
import { $, cell, failure, h, mark, numberCell, render, table } from './dom.js';
import { amount, count } from './format.js';

// startSpend returns a function that names those whose budget is spent.
export function startSpend() {
  let spent = [];
  poll(5000, () => get('usage?from=today&by=provider'), ({ currency, rows, total, budgets = [] }) => {
    const line = (name, { calls, cost }) => h('tr', { key: name }, h('th', { scope: 'row' }, name), numberCell(count(calls)), numberCell(amount(cost, currency)));
    spent = budgets.filter((b) => b.spent >= b.daily_budget).map(holder);
    $('spend').hidden = total.cost === 0 && budgets.length === 0;
    render($('spend-tables'),
      table('Spend by provider', ['Provider', '#Billed lookups', '#Cost'], [...rows.map((r) => line(r.provider, r)), line('All providers', total)], 'figures'),
      budgets.length > 0 && table('Budgets', ['Budget of', '#Spent', '#A day', 'State'], budgets.map((b) => budgetRow(b, currency)), 'figures'));
  }, (error) => render($('spend-tables'), failure(error)));
  return () => spent;
}

const holder = (budget) => (budget.provider ? `provider ${budget.provider}` : `tenant ${budget.tenant}`);

function budgetRow(budget, currency) {
  const name = holder(budget);
  return h('tr', { key: name }, h('th', { scope: 'row' }, name), numberCell(amount(budget.spent, currency)), numberCell(amount(budget.daily_budget, currency)), cell(state(budget)));
}

function state({ spent, daily_budget: limit }) {
  if (spent >= limit) return mark('bad', 'spent until 00:00 UTC');
  const used = `${Math.floor((100 * spent) / limit)}% used`;
  return mark(5 * spent >= 4 * limit ? 'warn' : 'good', used);
}

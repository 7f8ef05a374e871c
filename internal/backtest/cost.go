package backtest

import (
	"slices"

	"github.com/fuseline/fuseline/internal/money"
	"github.com/fuseline/fuseline/internal/verification"
)

// Cost is what the verifications' lookups come to, follow-ups and rechecks included.
type Cost struct {
	Currency string `json:"currency"`
	// Then is what they did cost, and Repriced what the same lookups would under the policy.
	Then     money.Amount `json:"then"`
	Repriced money.Amount `json:"repriced"`
	// Now is for the lookups that the policy would make. An unknowable verdict counts as in Repriced.
	Now money.Amount `json:"now"`
}

func (c *Cost) add(other Cost) {
	c.Then, c.Repriced, c.Now = c.Then.Plus(other.Then), c.Repriced.Plus(other.Repriced), c.Now.Plus(other.Now)
}

// billed counts a provider's billed lookups: the one that the first verdict asked for,
// and those after it. If its price at the time is known, the bill gives the exact number.
// If not, the first counts unless it failed, and no later one does.
func billed(c *lookup, paid, priceThen money.Amount) (first, later int64) {
	if c != nil && !c.cached() && (c.answer != nil || c.late || c.reason == verification.ReasonNoData) {
		first = 1
	}
	if priceThen == 0 {
		return first, 0
	}
	all := int64((paid + priceThen/2) / priceThen)
	first = min(first, all)
	return first, all - first
}

// costOf prices a verification as it was, and as a decision would have it.
func costOf(r *recording, d *decision, now Country, then *decider) (cost Cost) {
	bill := r.Cost()
	cost.Then = bill.Total()
	// Follow-ups and rechecks are taken to go as they did, unless the decision differs.
	sameCourse := d.Verdict != nil && d.Verdict.Decision == string(r.Decision) && d.Verdict.Final == r.Final
	for name, p := range now.Providers {
		price := p.purchase(r.Dated).Price
		if price == 0 {
			continue
		}
		var priceThen money.Amount
		if then != nil {
			priceThen = then.providers(r).Providers[name].purchase(r.Dated).Price
		}
		c := r.lookup(name)
		first, later := billed(c, bill[name], priceThen)
		cost.Repriced = cost.Repriced.Plus(price * money.Amount(first+later))
		switch asked := slices.Contains(d.Asked, name); {
		case d.unknowable != "":
		case asked && c == nil: // it was not asked then, and its answer could not lift the denial
			first, later = 1, 0
		case asked && !sameCourse:
			later = 0
		case !asked:
			first = 0
			if !sameCourse || r.Final && c != nil || !slices.Contains(verification.Names(now.Weighted), name) {
				later = 0
			}
		}
		cost.Now = cost.Now.Plus(price * money.Amount(first+later))
	}
	return cost
}

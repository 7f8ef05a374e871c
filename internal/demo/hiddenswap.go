package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/historyapi"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
)

// hiddenSwap is the sign-in of a customer whose SIM was swapped, which only Vonage can see.
var hiddenSwap = streams.Request{Phone: germany + sim.EndSwappedVonage, Account: "user-42"}

var errNoSignIn = errors.New("it needs the sign-in that was allowed during the outage")

func (d *demo) hiddenSwap(ctx context.Context) error {
	first := d.hiddenSwapVerdict
	if first == nil {
		return errNoSignIn
	}
	if len(first.Unheard) == 0 {
		return errors.New("the sign-in's verdict should have named a provider as unheard")
	}
	d.narrator.say("The customer's sign-in was allowed with %s unheard, so the service kept the question open.", strings.Join(first.Unheard, " and "))
	var v streams.Verdict
	err := await(ctx, "the sign-in to be revised", func() (found bool, _ error) {
		v, found = d.simulators.revisedWebhook(first.ID)
		return found, nil
	})
	if err != nil {
		return err
	}
	d.pause(ctx, 1)
	d.narrator.say("A webhook takes the allow back: %s, in revision %d, by %s (%s).", v.Decision, v.Revision, v.Cause, describe(&v))
	if v.Decision != "deny" {
		return errors.New("the decision should have been deny")
	}
	return nil
}

func (d *demo) supportLookUp(ctx context.Context) error {
	if d.hiddenSwapVerdict == nil {
		return errNoSignIn
	}
	var page streams.Page
	if err := d.clients.post(ctx, historyapi.SearchPath, historyapi.OperatorSearch{Search: streams.Search{Account: hiddenSwap.Account}}, &page); err != nil {
		return err
	}
	i := slices.IndexFunc(page.Verdicts, func(v streams.Verdict) bool { return v.ID == d.hiddenSwapVerdict.ID })
	if i < 0 {
		return errors.New("a search for the account should have found its sign-in")
	}
	id := historyapi.CaseID{Tenant: page.Verdicts[i].Tenant, ID: page.Verdicts[i].ID}
	var found historyapi.Case
	if err := d.clients.post(ctx, historyapi.CasePath, id, &found); err != nil {
		return err
	}
	var revisions []string
	for _, r := range slices.Backward(found.Revisions) {
		revisions = append(revisions, r.Verdict.Decision)
	}
	d.narrator.say("The customer rings to ask about being signed out. Support searches for the account, and finds %s: %s.",
		page.Verdicts[i].Phone, strings.Join(revisions, ", then "))
	d.pause(ctx, 1)

	rules := found.Revisions[0].Rules
	if i = slices.IndexFunc(rules, func(r fusion.Explanation) bool { return r.Decision == fusion.Deny }); i < 0 {
		return errors.New("a rule should have explained the denial")
	}
	d.narrator.say("Why: %s", rules[i].Why)

	var notes historyapi.Notes
	note := historyapi.NewNote{CaseID: id, Text: "No new SIM was ordered. Told the customer to ring the carrier."}
	if err := d.clients.post(ctx, historyapi.NotesPath, note, &notes); err != nil {
		return fmt.Errorf("leave a note: %w", err)
	}
	d.narrator.say("Support leaves a note: %q To see it all, search for the account %s on the console's History page.", notes.Notes[len(notes.Notes)-1].Text, hiddenSwap.Account)
	return nil
}

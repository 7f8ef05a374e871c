package breakers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers/breakerstest"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

const phone = "+4915123456789"

func failedFor(phone string) Attempt {
	c := failed
	c.Phone = phone
	return c
}

func awaitSharedKey(t *testing.T, a, b *process) tagKey {
	t.Helper()
	bustest.Eventually(t, "the fleet to share a key", func() bool { return *a.tagKey.Load() == *b.tagKey.Load() })
	return *a.tagKey.Load()
}

func TestOneNumberCountsOnceInTheWholeFleet(t *testing.T) {
	f := newFleet(t, "{cooldown: 1h, max_cooldown: 2h, min_calls: 2, streak: {failures: 0}}")
	f.consumer()
	a, b := f.view(), f.view()
	awaitSharedKey(t, a, b)
	for _, p := range []*process{a, b} {
		p.calls("DE", 8, failedFor(phone))
		p.settle()
	}
	f.wantHistory("DE", "")
	b.calls("DE", 1, failedFor("+4915123456780"))
	b.await("DE", health.Open, 1)

	a.calls("GB", 2, failed) // calls with no number, as on a voice route, all count
	a.await("GB", health.Open, 1)
}

func TestAJobsRetriesOpenNothingAsTheKeyChanges(t *testing.T) {
	f := newFleet(t, "{cooldown: 1h, max_cooldown: 2h, min_calls: 1000, streak: {failures: 3, lasting: 1ns}}")
	f.consumer()
	p := f.view()
	Report := func(key *tagKey, phone string) {
		job, live := failedFor(phone), failedFor(phone)
		job.Permit, live.Permit = p.CheckBackground("vonage", "DE"), p.Check("vonage", "GB")
		p.tagKey.Store(key)
		p.Report(0, live, job)
		p.flushReport()
	}
	for range 10 {
		Report(newTagKey(), phone)
	}
	p.await("GB", health.Open, 1)
	p.settle()
	f.wantHistory("DE", "")

	key := awaitSharedKey(t, p, f.view())
	for i := range 3 {
		Report(&key, fmt.Sprint(phone, i))
		p.settle()
	}
	f.wantHistory("DE", "1:streak")
}

func TestStoredTagsCannotBeTracedToANumber(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	first := f.consumer()
	a, b := f.view(), f.view()
	key := awaitSharedKey(t, a, b)
	permit := a.Check("vonage", "DE")
	a.Report(0,
		Attempt{Permit: permit, Phone: phone, Result: Good},
		Attempt{Permit: permit, Result: Failed},
		Attempt{Permit: permit, Phone: phone, Result: BadRequest},
		Attempt{Permit: permit, Phone: phone, Result: Failed},
	)
	a.settle()
	var tags []uint32
	f.readEntries(subjectReports, func(msg bus.Message) error {
		if stored := fmt.Sprint(msg.Header, string(msg.Data)); strings.Contains(stored, phone[3:]) {
			t.Errorf("the stream holds %q", stored)
		}
		e, err := DecodeEntry(msg)
		for _, o := range e.Report.Observations {
			tags = append(tags, o.Tag)
		}
		return err
	})
	if want := []uint32{0, 0, 0, key.tag(phone)}; fmt.Sprint(tags) != fmt.Sprint(want) {
		t.Errorf("the tags are %v, want %v", tags, want)
	}

	// Nothing that is stored or configured gives the key back.
	first.stop()
	f.consumer()
	bustest.Eventually(t, "the number to get another tag", func() bool { return a.tagKey.Load().tag(phone) != key.tag(phone) })
}

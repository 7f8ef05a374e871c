package archive

import (
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/fuseline/fuseline/internal/history"
)

// damaged is an archive with 10 verifications of one tenant, whose first cannot be read.
func (w *world) damaged() *Archive {
	a := w.openWith("/archive", w.options(vfs.NewMem()))
	events := w.fresh("aardvark", 10)
	w.apply(a, events...)
	check(w, a.db.Set(recordKey("aardvark", nanos(events[0].Time)), []byte{0xff}, nil))
	return a
}

func TestOneTenantsDamageHoldsUpNoOthersExpiry(t *testing.T) {
	w := newWorld(t)
	a := w.damaged()
	w.apply(a, w.fresh("globex", 3*sweepBatch)...)
	w.pass(time.Hour)
	w.keep(Retention{Default: time.Minute})
	if err := a.Maintain(t.Context()); err == nil || a.Stats().Verifications != 10 {
		t.Errorf("%d verifications are left, and the error is %v", a.Stats().Verifications, err)
	}
}

func TestNoLiveVerificationGoesInPlaceOfExpiredOnes(t *testing.T) {
	w := newWorld(t)
	a := w.damaged()
	w.pass(time.Hour)
	w.apply(a, w.fresh("globex", 20)...)
	w.keep(Retention{Default: time.Minute, MaxVerdicts: 25})
	if err := a.Maintain(t.Context()); err == nil || a.currentTenants()["globex"].Verifications != 20 {
		t.Errorf("%d of 20 are left, and the error is %v", a.currentTenants()["globex"].Verifications, err)
	}
}

func TestOneTenantsDamageSparesNoOthersErasure(t *testing.T) {
	w := newWorld(t)
	a := w.damaged()
	w.apply(a, w.marked())
	at := w.now()
	ledger := history.Erasures{Last: at, Of: func(person history.Token) (time.Time, bool) { return at, person == markedToken }}
	for _, want := range []int{1, 0} { // the damage is met again, and not taken for done
		if removed, err := a.EraseAgain(t.Context(), ledger); removed != want || err == nil {
			t.Errorf("%d were removed, and the error is %v", removed, err)
		}
	}
}

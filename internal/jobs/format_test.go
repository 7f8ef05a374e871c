package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

func TestTheFirstFormatStaysReadable(t *testing.T) {
	text, err := os.ReadFile("testdata/job-v1.json")
	must(t, err)
	var stored struct {
		Subject string
		Header  nats.Header
		Data    string
	}
	must(t, json.Unmarshal(text, &stored))
	got, err := decode(bus.Format{Newest: 2}, "hold", &jetstream.RawStreamMsg{Sequence: 7, Header: stored.Header, Data: []byte(stored.Data)})
	must(t, err)
	want := Job{
		Kind: "hold", Queue: "acme", Key: "order-17", Due: time.Date(2026, 1, 2, 3, 4, 5, 678e6, time.UTC), Attempts: 3,
		State: []byte(`{"step":2}`), Format: 1, Revision: 7, lease: leaseState{holder: "fuser/1", superseded: true}, failures: 1,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got.subject() != stored.Subject {
		t.Errorf("looked for on %s, stored on %s", got.subject(), stored.Subject)
	}
	if indexed := parsePosition(7, stored.Header); indexed != want.position() {
		t.Errorf("indexed as %+v, want %+v", indexed, want.position())
	}
}

func TestAJobKeepsItsFormatThroughEveryRewrite(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	ctx, older, newer := t.Context(), newProcess(t, server.Connect()), newProcess(t, server.Connect())
	newer.Declare(kind, 4)
	wantStored := func(after string, want int) {
		if j, err := newer.Get(ctx, kind, "", "job"); err != nil || j.Format != want {
			t.Errorf("after %s: format %d, %v; want %d", after, j.Format, err, want)
		}
	}
	if older.Create(ctx, Job{Kind: kind, Key: "job", Format: 2}) == nil {
		t.Fatal("stored a format that was not declared")
	}
	must(t, newer.Create(ctx, Job{Kind: kind, Key: "job", Format: 2}))
	must(t, newer.Modify(ctx, kind, "", "job", func(*Job) error { return nil }))
	_, err := older.Get(ctx, kind, "", "job")
	wantErr(t, "reading it in an older release", err, bus.ErrNewerFormat)

	newer.run(t, 1, func(ctx context.Context, j *Job) (bool, error) {
		switch j.Attempts {
		case 1:
			wantStored("a claim", 2)
			j.Format = 3
			return false, errors.New("nothing is saved")
		case 2:
			wantStored("a failed run", 2)
			j.Format = 3
			err := j.Save(ctx)
			wantStored("a save", 3)
			j.Format = 4
			return false, err
		default:
			wantStored("a run", 4)
			return true, nil
		}
	})
	older.awaitEmpty(t)
}

package bus_test

import (
	"errors"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

var note = bus.Format{Name: "note", Newest: 1}

func TestOnlyAMessageThatNamesANewerVersionIsKeptFromAnOlderRelease(t *testing.T) {
	newer := bus.Format{Name: "note", Newest: 2}
	for _, c := range []struct {
		writer bus.Format
		header string
		older  error
	}{
		{newer, "1", nil},
		{newer.At(0), "1", nil},
		{newer.At(2), "2", bus.ErrNewerFormat},
	} {
		msg, err := c.writer.Encode("subject", "text")
		must(t, err)
		if got := msg.Header.Get("Fl-Format"); got != c.header {
			t.Errorf("written as %q, want %q", got, c.header)
		}
		var text string
		if err := newer.Decode(msg.Header, msg.Data, &text); err != nil || text != "text" {
			t.Errorf("version %s reads back as %q, %v", c.header, text, err)
		}
		if err := note.Decode(msg.Header, msg.Data, &text); !errors.Is(err, c.older) {
			t.Errorf("version %s in an older release: %v, want %v", c.header, err, c.older)
		}
	}
	if _, err := newer.At(3).Encode("subject", "text"); err == nil {
		t.Error("wrote a version that it cannot read")
	}
	if _, err := newer.Version(nats.Header{}); err == nil || errors.Is(err, bus.ErrNewerFormat) {
		t.Errorf("a message with no version: %v", err)
	}
}

func TestAStreamsVersionRisesOnlyWhenNeededAndNeverFalls(t *testing.T) {
	b := bustest.NewServer(t).Connect()
	for _, step := range []struct {
		newest, version int
		want            string
		err             error
	}{
		{newest: 2, want: "1"},
		{want: "1"},
		{newest: 2, version: 2, want: "2"},
		{newest: 2, want: "2"},
		{want: "2", err: bus.ErrNewerFormat},
	} {
		_, err := b.EnsureStream(t.Context(), bus.StreamSpec{Config: jetstream.StreamConfig{Name: "NOTES"}, Newest: step.newest, Version: step.version})
		stream, infoErr := b.JS.Stream(t.Context(), "NOTES")
		must(t, infoErr)
		if got := stream.CachedInfo().Config.Metadata["fuseline.format"]; got != step.want || !errors.Is(err, step.err) {
			t.Errorf("%+v: version %s, %v", step, got, err)
		}
	}
}

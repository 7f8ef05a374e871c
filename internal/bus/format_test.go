package bus_test

import (
	"errors"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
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

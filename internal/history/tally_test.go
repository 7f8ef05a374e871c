package history

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

func TestWhichMessagesMayChangeATally(t *testing.T) {
	const phone, other = "+4915123000001", "+4915123000002"
	must := func(msg *nats.Msg, err error) *nats.Msg {
		if err != nil {
			t.Fatal(err)
		}
		return msg
	}
	verdict := func(phone string) *nats.Msg {
		data, err := wire.Marshal(streams.Verdict{Phone: phone})
		return must((&Revision{Key: "key", JSON: data}).Msg(), err)
	}
	counts, fraud := Tally{Phone: phone}, Tally{Phone: phone, ReportedFraud: true}
	for name, c := range map[string]struct {
		q    Tally
		msg  *nats.Msg
		want bool
	}{
		"the number's verdict": {counts, verdict(phone), true},
		"another's":            {fraud, verdict(other), false},
		"a newer format":       {counts, revisionFormat.At(2).NewMsg(bus.VerdictSubject("key"), nil), true},
		"feedback, for fraud":  {fraud, must((&Feedback{}).Msg()), true},
		"feedback, for counts": {counts, must((&Feedback{}).Msg()), false},
		"an erasure":           {counts, must((&Erasure{}).Msg()), true},
	} {
		if got := c.q.MayChangeWith(bus.Message{Subject: c.msg.Subject, Header: c.msg.Header, Data: c.msg.Data}); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

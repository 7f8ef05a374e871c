package breakers

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/bus"
)

// Report is the attempts that one process reported within a few milliseconds. They
// are many, and are kept for days, so the stored form is binary:
//
//	report  = version:byte source:text active:uvarint outcome*
//	outcome = flags:byte provider:text country:text micros:uvarint
//	          generation:uvarint wholeGeneration:uvarint
//	          [lease:uvarint] [refused:uvarint] [detail:text]
//	text    = length:uvarint bytes
//
// A report with failed calls also has headers, which older readers ignore:
//
//	headerTags        eight hex digits for each such call, in order
//	headerTagKeyID    eight hex digits
//	headerBackground  for each such call, 1 if background work made it and otherwise 0
type Report struct {
	source       string
	active       int
	Observations []Observation
}

// Observation is an attempt as it is stored: the outcome that a breaker
// judges, and what only the alerts need.
type Observation struct {
	health.Outcome
	noData, badRequest bool
	refused            fusion.Facts
}

const (
	reportVersion    = 1
	maxDetail        = 200
	headerTags       = "Fuseline-Tags"
	headerTagKeyID   = "Fuseline-Tag-Key-Id"
	headerBackground = "Fuseline-Jobs"
)

// The low two bits of an outcome's flags are its health.Result. flagEmpty
// means "no data" on a good call, and a bad request on an inconclusive one.
const (
	resultMask = 3
	flagEmpty  = 1 << (iota + 1)
	flagOwnCredentials
	flagDrill
	flagLease
	flagRefused
	flagDetail
)

func appendReportHead(buf []byte, source string, active int) []byte {
	return binary.AppendUvarint(appendText(append(buf, reportVersion), source), uint64(max(active, 0)))
}

func appendObservation(buf []byte, o Observation) []byte {
	buf = append(buf, byte(o.Result)|flag(o.noData || o.badRequest, flagEmpty)|flag(o.OwnCredentials, flagOwnCredentials)|
		flag(o.Drill, flagDrill)|flag(o.Lease != 0, flagLease)|flag(o.refused != 0, flagRefused)|flag(o.Detail != "", flagDetail))
	buf = appendText(appendText(buf, o.Provider), o.Country)
	buf = binary.AppendUvarint(buf, uint64(max(o.Latency.Microseconds(), 0)))
	buf = binary.AppendUvarint(buf, o.Generation)
	buf = binary.AppendUvarint(buf, o.WholeGeneration)
	if o.Lease != 0 {
		buf = binary.AppendUvarint(buf, o.Lease)
	}
	if o.refused != 0 {
		buf = binary.AppendUvarint(buf, uint64(o.refused))
	}
	if o.Detail != "" {
		buf = appendText(buf, strings.ToValidUTF8(o.Detail[:min(len(o.Detail), maxDetail)], ""))
	}
	return buf
}

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

func appendText(buf []byte, text string) []byte {
	return append(binary.AppendUvarint(buf, uint64(len(text))), text...)
}

func decodeReport(data []byte) (*Report, error) {
	r := reader{data: data, text: string(data)}
	if version := r.byte(); version > reportVersion {
		return nil, fmt.Errorf("report version %d: %w", version, bus.ErrNewerFormat)
	}
	rep := &Report{source: r.string(), active: int(r.uvarint()), Observations: make([]Observation, 0, 4)}
	for r.at < len(data) {
		flags := r.byte()
		var o Observation
		o.Result, o.OwnCredentials, o.Drill = health.Result(flags&resultMask), flags&flagOwnCredentials != 0, flags&flagDrill != 0
		if flags&flagEmpty != 0 {
			o.noData, o.badRequest = o.Result == health.Good, o.Result == health.Inconclusive
		}
		o.Provider, o.Country = r.string(), r.string()
		o.Latency = time.Duration(r.uvarint()) * time.Microsecond
		o.Generation, o.WholeGeneration = r.uvarint(), r.uvarint()
		if flags&flagLease != 0 {
			o.Lease = r.uvarint()
		}
		if flags&flagRefused != 0 {
			o.refused = fusion.Facts(r.uvarint())
		}
		if flags&flagDetail != 0 {
			o.Detail = r.string()
		}
		if err := checkKey(o.Key); err != nil {
			return nil, err
		}
		rep.Observations = append(rep.Observations, o)
	}
	if r.short {
		return nil, errors.New("the report is cut short")
	}
	return rep, nil
}

// tagsHeader describes a report's failed calls. It is nil unless one has a number.
func tagsHeader(key *tagKey, failed []Attempt) nats.Header {
	if !slices.ContainsFunc(failed, func(a Attempt) bool { return a.Phone != "" }) {
		return nil
	}
	var tags, background []byte
	for _, a := range failed {
		tags = binary.BigEndian.AppendUint32(tags, key.tag(a.Phone))
		background = append(background, '0'+flag(a.Permit.Background, 1))
	}
	return nats.Header{
		headerTags: {hex.EncodeToString(tags)}, headerTagKeyID: {fmt.Sprintf("%08x", key.id())}, headerBackground: {string(background)},
	}
}

// readTags adds what the headers say to the failed attempts. Where a header is
// missing or damaged, an attempt is taken as live traffic with no tag, so it still counts.
func (r *Report) readTags(header nats.Header) {
	tags, _ := hex.DecodeString(header.Get(headerTags))
	if len(tags) == 0 {
		return
	}
	keyID, _ := strconv.ParseUint(header.Get(headerTagKeyID), 16, 32)
	background := header.Get(headerBackground)
	for i := range r.Observations {
		if o := &r.Observations[i]; o.Result == health.Failed && len(tags) >= 4 {
			o.Tag, o.TagKeyID, o.Background = binary.BigEndian.Uint32(tags), uint32(keyID), strings.HasPrefix(background, "1")
			tags, background = tags[4:], background[min(1, len(background)):]
		}
	}
}

// checkKey refuses a key that has no subject, since a transition that cannot
// be published would hold up every later one.
func checkKey(k health.Key) error {
	token := func(s string) bool { return s != "" && !strings.ContainsAny(s, ".*> \t\r\n") }
	if !token(k.Provider) || !token(k.Country) && k.Country != health.AllCountries {
		return errors.New("an entry names no breaker")
	}
	return nil
}

// reader yields zeros once it runs out of data, and sets short.
type reader struct {
	data  []byte
	text  string // the same bytes, so that all strings share one allocation
	at    int
	short bool
}

func (r *reader) take(n uint64) string {
	if n > uint64(len(r.data)-r.at) {
		r.at, r.short = len(r.data), true
		return ""
	}
	r.at += int(n)
	return r.text[r.at-int(n) : r.at]
}

func (r *reader) string() string { return r.take(r.uvarint()) }

func (r *reader) byte() byte {
	if b := r.take(1); b != "" {
		return b[0]
	}
	return 0
}

func (r *reader) uvarint() uint64 {
	v, n := binary.Uvarint(r.data[r.at:])
	if n <= 0 {
		r.at, r.short = len(r.data), true
		return 0
	}
	r.at += n
	return v
}

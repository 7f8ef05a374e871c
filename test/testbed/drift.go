package testbed

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/app/fuserrole"
	"github.com/fuseline/fuseline/internal/bus"
)

// ReloadIngest is Reload for the process that is ingest, archivist and auditor, and not for the fuser.
func (s *Service) ReloadIngest(overlays ...string) {
	s.T.Helper()
	s.Configure(overlays...)
	s.must(s.broker.Reload(s.config()))
	s.must(s.door.Reload(s.T.Context()))
}

// ReloadFuser is Reload for the fuser alone.
func (s *Service) ReloadFuser(overlays ...string) {
	s.T.Helper()
	s.Configure(overlays...)
	s.must(s.fuser.Reload(s.T.Context()))
}

var datedField = regexp.MustCompile(`"(ts|received)":"[^"]+"`)

// StartFuserAhead is StartFuser for one whose clock is ahead of the ingest's and the
// NATS server's. There is only one clock, so the times in its orders, and those that the
// server tells it, are set back instead.
func (s *Service) StartFuserAhead(by time.Duration) {
	s.T.Helper()
	s.startTampered(func(f *frame) {
		order := strings.HasPrefix(f.subject, "fl.lane.")
		if order { // its reply subject ends in the time of storing, and a count
			tokens := strings.Split(f.reply, ".")
			stored, _ := strconv.ParseInt(tokens[len(tokens)-2], 10, 64) // the server wrote it
			tokens[len(tokens)-2] = strconv.FormatInt(stored-int64(by), 10)
			f.reply = strings.Join(tokens, ".")
		}
		if order || strings.Contains(f.body, "stream_info_response") {
			f.body = datedField.ReplaceAllStringFunc(f.body, func(field string) string {
				name, value, _ := strings.Cut(field, ":")
				at, _ := time.Parse(time.RFC3339Nano, strings.Trim(value, `"`)) // Go wrote it
				return name + ":" + strconv.Quote(at.Add(-by).Format(time.RFC3339Nano))
			})
		}
	})
}

// StartFuserThatLags is StartFuser for one that reads each entry of the outcome stream late.
func (s *Service) StartFuserThatLags(by time.Duration) {
	s.T.Helper()
	s.startTampered(func(f *frame) {
		if strings.HasPrefix(f.subject, bus.SubjectOutcomes) {
			f.late = by
		}
	})
}

func (s *Service) startTampered(tamper func(*frame)) {
	s.T.Helper()
	s.fuser = s.startAs(&process{link: natsLink{faulty: true, tamper: tamper}}, "fuser", fuserrole.Role())
}

// frame is a message from the NATS server.
type frame struct {
	subject, sid, reply, header, body string
	// late holds it back, in order with the others that are late.
	late time.Duration
}

func (f *frame) String() string {
	if f.header == "" {
		return fmt.Sprintf("MSG %s %s %s %d\r\n%s\r\n", f.subject, f.sid, f.reply, len(f.body), f.body)
	}
	return fmt.Sprintf("HMSG %s %s %s %d %d\r\n%s%s\r\n", f.subject, f.sid, f.reply, len(f.header), len(f.header)+len(f.body), f.header, f.body)
}

// relay passes on what the server sends, until it closes. Write errors are left
// to the other direction, which sees a closed connection too.
func relay(to io.Writer, from *bufio.Reader, tamper func(*frame)) {
	previous := make(chan struct{})
	close(previous)
	for {
		line, err := from.ReadString('\n')
		if err != nil {
			return
		}
		words := strings.Fields(line)
		if words[0] != "MSG" && words[0] != "HMSG" {
			_, _ = io.WriteString(to, line)
			continue
		}
		takeSize := func() int {
			size, _ := strconv.Atoi(words[len(words)-1]) // the server wrote it
			words = words[:len(words)-1]
			return size
		}
		size, headerSize := takeSize(), 0
		if words[0] == "HMSG" {
			headerSize = takeSize()
		}
		payload := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(from, payload); err != nil {
			return
		}
		f := &frame{subject: words[1], sid: words[2], reply: strings.Join(words[3:], ""), header: string(payload[:headerSize]), body: string(payload[headerSize:size])}
		if tamper(f); f.late == 0 {
			_, _ = io.WriteString(to, f.String())
			continue
		}
		// Its reader must not take the silence for a lost connection.
		_, _ = io.WriteString(to, (&frame{subject: f.subject, sid: f.sid, header: "NATS/1.0 100 Idle Heartbeat\r\n\r\n"}).String())
		before, sent := previous, make(chan struct{})
		previous = sent
		time.AfterFunc(f.late, func() {
			defer close(sent)
			<-before
			_, _ = io.WriteString(to, f.String())
		})
	}
}

package broker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync/atomic"
)

// logger passes the server's log to slog.
type logger struct {
	log *slog.Logger
	// fatal holds the first reason why the server cannot run.
	fatal chan error
	// writeFailed is set once the server has given up on a file. It says so only in its log.
	writeFailed atomic.Bool
}

// Notices only describe the server's start-up and reloads, so they are debug lines.
func (l *logger) Noticef(format string, args ...any) { l.write(slog.LevelDebug, format, args) }
func (l *logger) Errorf(format string, args ...any)  { l.write(slog.LevelError, format, args) }
func (l *logger) Debugf(string, ...any)              {}
func (l *logger) Tracef(string, ...any)              {}

func (l *logger) Warnf(format string, args ...any) {
	// The warning about plaintext passwords is meant for config files, and this
	// server's config is only in memory.
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.write(slog.LevelWarn, format, args)
	}
}

func (l *logger) Fatalf(format string, args ...any) {
	l.write(slog.LevelError, format, args)
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}

var (
	aboutClient = regexp.MustCompile(`(?s)^(\S+ - cid:\d+)(?: - "[^\n]*?")* - (.*)$`)
	failedWrite = regexp.MustCompile(`(?i)critical write error|no space left|disk quota exceeded|will be disabled|disabling JetStream`)
	knownFault  = regexp.MustCompile(`(?i)authentication (error|timeout)|(publish|subscription|permissions) violation|` +
		`slow consumer|TLS handshake|parser error|maximum [a-z ]+ exceeded`)
)

func (l *logger) write(level slog.Level, format string, args []any) {
	text := fmt.Sprintf(format, args...)
	// A line about a client quotes what it sent: its name, its login, a subject
	// or raw bytes. Any of them may be a key or a phone number.
	if parts := aboutClient.FindStringSubmatch(text); parts != nil {
		fault := cmp.Or(knownFault.FindString(parts[2]), "protocol fault")
		level, text = min(level, slog.LevelWarn), parts[1]+": "+fault
	} else if level >= slog.LevelWarn && failedWrite.MatchString(text) {
		l.writeFailed.Store(true)
	}
	l.log.Log(context.Background(), level, "embedded NATS", "detail", text)
}

package pebbledir

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"golang.org/x/time/rate"
)

// logger passes Pebble's messages on.
type logger struct {
	log   *slog.Logger
	label string
	// Pebble repeats a failed flush without a pause.
	errors *rate.Sometimes
}

func newLogger(log *slog.Logger, label string) logger {
	return logger{log: log, label: label, errors: &rate.Sometimes{First: 10, Interval: 10 * time.Second}}
}

func (l logger) Infof(format string, args ...any) {
	l.write(slog.LevelDebug, l.label, slog.String("detail", fmt.Sprintf(format, args...)))
}

func (l logger) Errorf(format string, args ...any) {
	l.errors.Do(func() { l.write(slog.LevelError, l.label, slog.String("err", fmt.Sprintf(format, args...))) })
}

// Fatalf must not return: Pebble cannot go on after a failed commit.
func (l logger) Fatalf(format string, args ...any) {
	l.write(slog.LevelError, l.label+" cannot go on", slog.String("err", fmt.Sprintf(format, args...)))
	os.Exit(1)
}

func (l logger) write(level slog.Level, msg string, attr slog.Attr) {
	l.log.LogAttrs(context.Background(), level, msg, attr) //nolint:sloglint // each kind of store has fixed messages
}

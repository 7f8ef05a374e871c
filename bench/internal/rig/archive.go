package rig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/internal/archive"
	"github.com/fuseline/fuseline/internal/archive/archivetest"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/lanes"
)

// FillArchive makes an archive of count verdicts in dir, unless that has one. It writes to
// the store directly, which is many times quicker than asking for so many.
func FillArchive(ctx context.Context, dir string, count int) (err error) {
	const gap, batch = time.Second / 1500, 250
	a, err := archive.Open(dir, archive.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	start := time.Now().Add(-time.Duration(count) * gap)
	events := make([]history.Event, 0, batch)
	for n := int(a.Stats().Verifications); n < count && ctx.Err() == nil; n++ {
		at := start.Add(time.Duration(n) * gap)
		_, revision := archivetest.Verdict(n, at)
		if events = append(events, history.Event{Seq: uint64(n + 1), Time: at, Revision: revision}); len(events) == batch || n == count-1 {
			if _, err := a.Apply(events, nil); err != nil {
				return err
			}
			events = events[:0]
		}
	}
	// Writing at ten times a service's peak leaves compactions undone. Each run would inherit them.
	for busy := true; busy && bus.Pause(ctx, 100*time.Millisecond); {
		busy = a.Stats().Compacting
	}
	return errors.Join(ctx.Err(), a.Sync())
}

// cloneArchive copies a folder. Pebble never changes a table, so those are only linked.
// They are read all the same, which puts them in the page cache.
func cloneArchive(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		target := filepath.Join(to, strings.TrimPrefix(path, from))
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(target, 0o700)
		}
		data, err := os.ReadFile(path)
		if err != nil || strings.HasSuffix(path, ".sst") && os.Link(path, target) == nil {
			return err
		}
		return os.WriteFile(target, data, 0o600)
	})
}

// TimeHistory times a look-up by id and a search by number, over HTTP, for the nth
// verdict of FillArchive.
func (r *Rig) TimeHistory(ctx context.Context, n int) (lookUp, search time.Duration, _ error) {
	v, _ := archivetest.Verdict(n, time.Now())
	ask := func(method, path, body string) (time.Duration, error) {
		began := time.Now()
		answer, err := fetchAs(ctx, load.Key(Tenant, lanes.P1), method, "http://"+r.HTTP+path, body)
		if err == nil && !strings.Contains(string(answer), v.Phone) {
			err = fmt.Errorf("%s did not find verdict %d", path, n)
		}
		return time.Since(began), err
	}
	lookUp, err := ask(http.MethodGet, "/v1/verifications/"+v.ID, "")
	if err != nil {
		return 0, 0, err
	}
	search, err = ask(http.MethodPost, "/v1/history/search", fmt.Sprintf(`{"phone":%q,"limit":20}`, v.Phone))
	return lookUp, search, err
}

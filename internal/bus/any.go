package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"

	"github.com/nats-io/nats.go/jetstream"
)

// Place is a subject, which may have wildcards, in a stream.
type Place struct {
	Stream, Subject string
	// Finder, if set, is read in place of a stream, and Stream only names it.
	Finder Finder
}

// Finder is a store other than a stream, such as the archive.
type Finder interface {
	HasAny(ctx context.Context, subjects []string) (bool, error)
}

// maxShared is well under the 1,024 messages that the server lets one read find.
const maxShared = 256

// sharedRead asks a stream whether any of some subjects has a message.
type sharedRead struct {
	subjects []string
	done     chan struct{}
	found    bool
	err      error
}

// Any reports whether any of the places has a message. Like Last, it sees every
// write that was confirmed before the call. The streams are read at once, so a
// message that moves from one to another meanwhile can be missed. The first place
// that has one or fails decides the result.
//
// It is for places that are nearly always empty: callers that come together share
// one read of each stream, and read for themselves only if that finds something.
func (b *Bus) Any(ctx context.Context, places ...Place) (bool, error) {
	reads := make([]*sharedRead, 0, 4)
	for _, place := range places {
		reads = append(reads, b.joinRead(place))
	}
	for i, read := range reads {
		select {
		case <-read.done:
		case <-ctx.Done():
			return false, fmt.Errorf("read %s: %w", places[i].Stream, ctx.Err())
		}
		found, err := read.found, read.err
		if found && len(read.subjects) > 1 {
			found, err = b.has(ctx, places[i])
		}
		if found || err != nil {
			return found, err
		}
	}
	return false, nil
}

func (b *Bus) has(ctx context.Context, place Place) (bool, error) {
	if place.Finder != nil {
		return place.Finder.HasAny(ctx, []string{place.Subject})
	}
	_, err := b.Last(ctx, place.Stream, place.Subject)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// joinRead adds a subject to a read that has not been sent yet.
func (b *Bus) joinRead(place Place) *sharedRead {
	b.mu.Lock()
	defer b.mu.Unlock()
	read := b.unsent[place.Stream]
	if read == nil || len(read.subjects) == maxShared {
		read = &sharedRead{done: make(chan struct{})}
		// Only a direct get takes many subjects, and replicated streams allow none.
		if place.Finder != nil || b.streams[place.Stream].CachedInfo().Config.AllowDirect {
			b.unsent[place.Stream] = read
		}
		go b.sendRead(place, read)
	}
	read.subjects = append(read.subjects, place.Subject)
	return read
}

func (b *Bus) sendRead(first Place, read *sharedRead) {
	defer close(read.done)
	stream := first.Stream
	runtime.Gosched() // callers that are ready to run can join, and an idle process waits for none
	b.mu.Lock()
	if b.unsent[stream] == read {
		delete(b.unsent, stream)
	}
	b.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), AttemptTimeout)
	defer cancel()
	if len(read.subjects) == 1 {
		read.found, read.err = b.has(ctx, first)
	} else if first.Finder != nil {
		read.found, read.err = first.Finder.HasAny(ctx, read.subjects)
	} else if read.found, read.err = b.hasAny(ctx, stream, read.subjects); read.err != nil {
		read.err = fmt.Errorf("read %s: %w", stream, read.err)
	}
}

// hasAny reports false only for the server's "no results". After any other answer, each
// caller goes on to a read of its own.
func (b *Bus) hasAny(ctx context.Context, stream string, subjects []string) (bool, error) {
	request, err := json.Marshal(struct {
		Subjects []string `json:"multi_last"`
		Batch    int      `json:"batch"`
	}{subjects, 1})
	if err != nil {
		return false, err
	}
	reply, err := b.Conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"DIRECT.GET."+stream, request)
	if err != nil {
		return false, err
	}
	return reply.Header.Get("Status") != "404" || reply.Header.Get("Description") != "No Results", nil
}

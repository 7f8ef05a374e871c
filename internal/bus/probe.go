package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// subjectFailing carries the name of a vital stream that some process cannot write to.
	subjectFailing = "fl.failing"
	probeEvery     = 250 * time.Millisecond
	probeTimeout   = time.Second
	// probeBytes is more than a verdict, or a store with room only for probes would look well.
	probeBytes = 4 << 10
)

// WatchWrites probes each vital stream that is Failing until it stores again, since
// nothing else is sent to it meanwhile. It has the other processes probe it too: only
// fusers write verdicts, but it is the ingests that must refuse requests. While all
// is well it sends nothing. It runs until ctx ends.
func (b *Bus) WatchWrites(ctx context.Context) error {
	doubted := make(chan string, 64)
	sub, err := b.Conn.Subscribe(subjectFailing, func(m *nats.Msg) {
		if stream := string(m.Data); slices.Contains(vitalStreams, stream) {
			b.faults.interruptions.Add(1)
			select {
			case doubted <- stream:
			default:
			}
		}
	})
	if err != nil {
		return fmt.Errorf("subscribe to failing streams: %w", err)
	}
	defer sub.Unsubscribe() //nolint:errcheck // it fails only when the connection is gone

	var probes sync.WaitGroup
	defer probes.Wait()
	wake := map[string]chan struct{}{}
	for _, stream := range vitalStreams {
		due := make(chan struct{}, 1)
		wake[stream] = due
		probes.Go(func() { b.probeWhenWoken(ctx, stream, due) })
	}
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return nil
		case stream := <-doubted:
			Notify(wake[stream])
			continue
		case <-b.faults.found:
		case <-tick:
		}
		b.forgetFaults(time.Now().Add(-forgetFaultAfter))
		for _, stream := range vitalStreams {
			if b.Failing(stream) {
				Notify(wake[stream])
				_ = b.Conn.Publish(subjectFailing, []byte(stream)) // the next tick says it again
			}
		}
	}
}

func (b *Bus) probeWhenWoken(ctx context.Context, stream string, wake <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		}
		for !b.probe(ctx, stream) && Pause(ctx, probeEvery) {
		}
	}
}

// probe writes filler and removes it, and reports whether both worked.
// Nothing less will do: a server whose disk has failed still answers questions.
func (b *Bus) probe(ctx context.Context, stream string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	filler := FillerSubject(stream)
	_, err := b.publish(ctx, &nats.Msg{Subject: filler, Data: make([]byte, probeBytes)})
	if errors.Is(err, jetstream.ErrNoStreamResponse) && b.lacksOnlyFiller(ctx, stream) {
		b.endFault(stream) // the first release takes the subject away, so requests have to find out
		return true
	}
	b.noteWrite(filler, err)
	if err != nil || stream == StreamVerdicts { // archivists would miss the message, and their trim removes it
		return err == nil
	}
	return b.Stream(stream).Purge(ctx, jetstream.WithPurgeSubject(filler)) == nil
}

func (b *Bus) lacksOnlyFiller(ctx context.Context, stream string) bool {
	handle, err := b.JS.Stream(ctx, stream)
	if err != nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Equal(append(handle.CachedInfo().Config.Subjects, FillerSubject(stream)), b.declared[stream].Subjects)
}

package broker

import (
	"errors"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/disk"
)

const (
	guardEvery = 100 * time.Millisecond
	// The server stops with less than stopBelow free, and starts with startAbove.
	stopBelow  = 8 << 20
	startAbove = 16 << 20
	// restartPause keeps a disk that fails every write from restarting the server in a tight loop.
	restartPause = 2 * time.Second
)

// StartGuarded is Start for a server that must outlive a full disk. nats-server
// never writes to a stream again once a write has failed. So this one is stopped
// when the disk is about to fill or a write fails, and started again when there is
// room. Its clients see an outage. On a full disk it returns before the server runs.
func StartGuarded(o Options) (*Broker, error) {
	b, err := newBroker(o)
	if err != nil {
		return nil, err
	}
	b.guarded = make(chan struct{})
	if free, _ := b.measure(); free >= startAbove {
		if err := b.start(); err != nil {
			return nil, err
		}
	}
	go b.guard()
	return b, nil
}

// Room fails while no new work should be taken: the disk is nearly full, or the
// server is stopped. It does not block.
func (b *Broker) Room() error {
	if err := b.noRoom.Load(); err != nil {
		return *err
	}
	return nil
}

// measure gives the disk's free bytes, and why they are too few for new work, if they are.
func (b *Broker) measure() (free uint64, low error) {
	usage, err := disk.Usage(b.options.Dir)
	if err != nil {
		return startAbove, nil //nolint:nilerr // a disk that cannot be measured is not known to be full: a write will tell
	}
	// New work stops before the auditor and the archivist do, so that they take in
	// what was accepted, and history can still expire.
	reserve := disk.Reserve(usage)
	stop, resume := reserve+reserve/8, reserve+reserve/4
	if b.low = usage.AvailBytes < stop || b.low && usage.AvailBytes < resume; b.low {
		low = fmt.Errorf("%w: requests are taken again when %d MiB are free", disk.ErrNearlyFull, resume>>20)
		b.setRoom(low)
	}
	return usage.AvailBytes, low
}

func (b *Broker) setRoom(err error) {
	if err == nil {
		if b.noRoom.Swap(nil) != nil {
			b.options.Log.Info("the disk has room again, and requests are taken")
		}
	} else if before := b.noRoom.Swap(&err); before == nil || (*before).Error() != err.Error() {
		b.options.Log.Error("requests are refused", "why", err.Error())
	}
}

func (b *Broker) guard() {
	defer close(b.guarded)
	var notBefore time.Time
	for tick := time.Tick(guardEvery); ; {
		select {
		case <-b.stopping:
			return
		case <-tick:
		}
		free, low := b.measure()
		switch running := b.running.Load(); {
		case running != nil && (free < stopBelow || running.log.writeFailed.Load()):
			if low == nil {
				b.setRoom(errors.New("the embedded NATS server restarts after a failed write"))
			}
			b.options.Log.Error("the embedded NATS server stops until its disk can be written to", "free_bytes", free)
			b.stop()
			notBefore = time.Now().Add(restartPause)
		case running != nil && low == nil:
			b.setRoom(nil)
		case running == nil && free >= startAbove && time.Now().After(notBefore):
			if err := b.start(); err != nil {
				b.setRoom(err)
				notBefore = time.Now().Add(restartPause)
			} else {
				b.options.Log.Info("the embedded NATS server is running again")
			}
		}
	}
}

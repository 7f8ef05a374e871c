package config

import "sync/atomic"

// Live holds the config in force. It is safe for concurrent use.
type Live struct {
	current atomic.Pointer[version]
}

type version struct {
	config   *Config
	replaced chan struct{}
}

// NewLive returns a Live that holds c.
func NewLive(c *Config) *Live {
	l := &Live{}
	l.Swap(c)
	return l
}

// Get returns the config in force. Call it once for each piece of work, so
// that a reload cannot change the rules halfway.
func (l *Live) Get() *Config { return l.current.Load().config }

// Swap puts c in force.
func (l *Live) Swap(c *Config) {
	if old := l.current.Swap(&version{c, make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}

// Changed returns a channel that is closed at the next Swap. To miss no
// change, call it before Get.
func (l *Live) Changed() <-chan struct{} { return l.current.Load().replaced }

package ingest

import (
	"slices"
	"sync"

	"github.com/fuseline/fuseline/internal/verdicts"
)

// waiters are the callers who wait for a verdict, by its key.
type waiters struct {
	mu    sync.Mutex
	byKey map[string][]chan verdicts.Reply
}

func (w *waiters) add(key string) chan verdicts.Reply {
	replies := make(chan verdicts.Reply, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byKey == nil {
		w.byKey = map[string][]chan verdicts.Reply{}
	}
	w.byKey[key] = append(w.byKey[key], replies)
	return replies
}

func (w *waiters) remove(key string, replies chan verdicts.Reply) {
	w.mu.Lock()
	defer w.mu.Unlock()
	rest := slices.DeleteFunc(w.byKey[key], func(c chan verdicts.Reply) bool { return c == replies })
	if len(rest) == 0 {
		delete(w.byKey, key)
	} else {
		w.byKey[key] = rest
	}
}

func (w *waiters) deliver(reply verdicts.Reply) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, replies := range w.byKey[reply.Key] {
		replies <- reply
	}
	delete(w.byKey, reply.Key)
}

package sim

import (
	"strings"
	"sync"
)

// memo remembers results that are costly to compute. When full, it starts again.
type memo[V any] struct {
	mu     sync.RWMutex
	values map[string]V
}

const memoSize = 1 << 15

func (m *memo[V]) get(key string) (V, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	value, ok := m.values[key]
	return value, ok
}

func (m *memo[V]) put(key string, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil || len(m.values) >= memoSize {
		m.values = map[string]V{}
	}
	m.values[strings.Clone(key)] = value
}

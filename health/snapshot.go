package health

import (
	"encoding/json"
	"fmt"
	"time"
)

const snapshotVersion = 1

type snapshot struct {
	Version  int             `json:"version"`
	Seq      uint64          `json:"seq"`
	Now      time.Time       `json:"now"`
	Settings Settings        `json:"settings"`
	Breakers []*breaker      `json:"breakers"`
	Loads    map[string]load `json:"loads,omitempty"`
}

// MarshalJSON takes a snapshot. A machine restored from it makes the same
// transitions as this one from then on. What has not been drained is left out.
func (m *Machine) MarshalJSON() ([]byte, error) {
	m.expireWindows()
	return json.Marshal(snapshot{snapshotVersion, m.seq, m.now, m.settings, m.sorted(), m.loads})
}

// UnmarshalJSON restores a snapshot.
func (m *Machine) UnmarshalJSON(data []byte) error {
	var s snapshot
	if err := json.Unmarshal(data, &s); err != nil {
		return fmt.Errorf("read health snapshot: %w", err)
	}
	if s.Version != snapshotVersion {
		return fmt.Errorf("health snapshot has version %d, and this build reads %d", s.Version, snapshotVersion)
	}
	*m = Machine{seq: s.Seq, now: s.Now, settings: s.Settings, loads: s.Loads, breakers: map[Key]*breaker{}}
	for _, b := range s.Breakers {
		if b != nil {
			m.breakers[b.Last.Key] = b
		}
	}
	m.schedule()
	return nil
}

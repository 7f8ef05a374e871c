package loss

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fuseline/fuseline/internal/bus"
)

var fileFormat = bus.Format{Name: "file of marks", Newest: 1}

type file struct {
	Format int              `json:"format"`
	Marks  map[string]*mark `json:"marks"`
	Losses register         `json:"losses,omitempty"`
}

// load takes up the marks of the last run. Without them the process only sees less, so it goes on.
func (m *Monitor) load() {
	if m.File == "" || len(m.marks) > 0 {
		return
	}
	var f file
	data, err := os.ReadFile(m.File)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	if err == nil {
		err = errors.Join(json.Unmarshal(data, &f), fileFormat.Check(f.Format))
	}
	if err != nil {
		m.Log.Warn("the marks of the last run cannot be read, so a loss since then may go unseen", "file", m.File, "err", err)
		return
	}
	for name, k := range f.Marks {
		if k != nil {
			m.marks[name] = k
		}
	}
	m.learn(f.Losses)
}

// save writes the file. It needs the turn.
func (m *Monitor) save() {
	if m.File == "" {
		return
	}
	data, _ := json.Marshal(file{Format: fileFormat.Written(), Marks: m.marks, Losses: m.known()}) // cannot fail
	err := replaceFile(m.File, data)
	if err != nil && !m.saveFails {
		m.Log.Warn("the streams' marks cannot be saved, so a loss during a restart may go unseen", "err", err)
	}
	m.saveFails = err != nil
}

// replaceFile leaves the old file or the new one, whenever it is cut short.
func replaceFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	next := path + ".new"
	f, err := os.OpenFile(filepath.Clean(next), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(next, path)
}

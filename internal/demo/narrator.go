package demo

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/wire"
)

// line is one thing that was told.
type line struct {
	At     time.Time `json:"at"`
	Scene  string    `json:"scene"`
	Text   string    `json:"text"`
	Failed bool      `json:"failed,omitempty"`
}

// narrator tells the story to the terminal, and keeps it for the console.
type narrator struct {
	out io.Writer

	mu    sync.Mutex
	scene string
	lines []line
}

func (n *narrator) print(text string) { fmt.Fprint(n.out, text) }

func (n *narrator) begin(scene string) {
	n.mu.Lock()
	n.scene = scene
	n.mu.Unlock()
	n.print("\n" + scene + "\n")
}

func (n *narrator) say(format string, args ...any) { n.add(fmt.Sprintf(format, args...), false) }

func (n *narrator) regret(err error) { n.add("This did not go as it should: "+err.Error()+".", true) }

func (n *narrator) add(text string, failed bool) {
	now := time.Now()
	n.mu.Lock()
	n.lines = append(n.lines, line{now.UTC(), n.scene, text, failed})
	n.mu.Unlock()
	n.print("  " + now.Format(time.TimeOnly) + "  " + text + "\n")
}

func (n *narrator) told() []line {
	n.mu.Lock()
	defer n.mu.Unlock()
	return append([]line{}, n.lines...)
}

// panel is the demo's part of the console.
type panel struct {
	// Key is the demo tenant's, for the playground.
	Key    string   `json:"key"`
	Faults []button `json:"faults"`
	Story  []line   `json:"story"`
}

func (d *demo) routes(mux *admin.Mux) {
	show := func(w http.ResponseWriter, _ *admin.Request) error {
		wire.WriteJSON(w, http.StatusOK, panel{d.secrets.key, d.world.buttons(), d.voice.told()})
		return nil
	}
	mux.Act("GET /admin/v1/demo", show)
	mux.Act("POST /admin/v1/demo/faults", func(w http.ResponseWriter, r *admin.Request) error {
		var press button
		if err := r.Decode(&press); err != nil {
			return err
		}
		if !slices.ContainsFunc(buttons, func(b button) bool { return b.Name == press.Name }) {
			return wire.Invalid("name", "must be one of the faults that GET /admin/v1/demo lists")
		}
		d.world.set(press.Name, press.On)
		return show(w, r)
	})
}

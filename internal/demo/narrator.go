package demo

import (
	"fmt"
	"io"
	"sync"
	"time"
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

func (n *narrator) fail(err error) { n.add("This did not go as it should: "+err.Error()+".", true) }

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

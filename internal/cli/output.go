package cli

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/wire"
)

// outputFlag chooses between text for people and JSON for programs.
type outputFlag struct {
	Output string `short:"o" default:"text" enum:"text,json" help:"text or json."`
}

// print writes v as one line of JSON, or has text write it.
func (f outputFlag) print(w io.Writer, v any, text func() error) error {
	if f.Output != "json" {
		return text()
	}
	line, err := wire.Marshal(v)
	if err == nil {
		_, err = fmt.Fprintf(w, "%s\n", line)
	}
	return err
}

// oneLine turns control characters into spaces, so that others' text cannot steer the terminal.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// printTable aligns rows under a header. A cell may be a user's text.
func printTable(w io.Writer, header []string, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// roundDuration rounds a duration to what a person wants to read.
func roundDuration(d time.Duration) string {
	if d < time.Second {
		return max(d, 0).Round(time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func countOf(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func warningsTo(s *program.Stdio) *slog.Logger {
	return program.LogFlags{LogLevel: slog.LevelWarn}.Logger(s.Stderr)
}

package cli_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/archive"
	"github.com/fuseline/fuseline/internal/cli"
	"github.com/fuseline/fuseline/internal/program"
)

func TestHistoryBackupAndRestorePrintJSONButNeverIntoTheBackup(t *testing.T) {
	t.Chdir(t.TempDir())
	kept, err := archive.Open("kept", archive.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var backup bytes.Buffer
	for _, err := range []error{kept.Backup(&backup), kept.Close()} {
		if err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(backup.Bytes()) }))
	defer server.Close()
	command := func(line string) []string {
		return strings.Fields("history " + line + " --admin-token token --admin-url " + server.URL)
	}

	for _, c := range []struct{ line, want string }{
		{"backup --out plain", ""},
		{"backup --out saved -o json", fmt.Sprintf(`{"file":"saved","bytes":%d}`+"\n", backup.Len())},
		{"backup --out - -o json", backup.String()},
		{"restore plain --data-dir one", "Restored history in " + filepath.Join("one", "history") + ".\n"},
		{"restore saved --data-dir two -o json", fmt.Sprintf(`{"folder":%q}`+"\n", filepath.Join("two", "history"))},
		{"accept-loss --data-dir three -o json", fmt.Sprintf(`{"folder":%q}`+"\n", filepath.Join("three", "history"))},
	} {
		if got, _ := expectExit(t, 0, "", command(c.line)...); got != c.want {
			t.Errorf("%s printed %q, want %q", c.line, got, c.want)
		}
	}

	// The link leads to standard output, as /dev/stdout does.
	stdout, err := os.Create("stdout")
	if err != nil {
		t.Fatal(err)
	}
	defer stdout.Close()
	if err := os.Symlink("stdout", "link"); err != nil {
		t.Fatal(err)
	}
	var errs strings.Builder
	code := cli.Program.Run(t.Context(), command("backup --out link -o json"), &program.Stdio{Stdout: stdout, Stderr: &errs})
	if got, err := os.ReadFile("stdout"); code != 0 || err != nil || !bytes.Equal(got, backup.Bytes()) {
		t.Errorf("exit code %d, %v: %s; standard output has %q", code, err, &errs, got)
	}
}

package e2e_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestTheHistoryAndEraseCommands(t *testing.T) {
	t.Parallel()
	n := testbed.New(t).Serve()
	const swapped = ukPrefix + sim.EndSwapped
	n.Send(http.MethodPost, n.URL+"/v1/verifications", testbed.OtherKey, streams.Request{ID: "theirs", Phone: swapped})
	n.Verify(streams.Request{ID: "first", Phone: swapped})
	if _, stderr, code := n.CLI("verify", swapped, "--account", "ann", "--id", "second", "--url", "$URL", "--key", testbed.Key); code != 0 {
		t.Fatal(stderr)
	}
	run := func(line string) (stdout, stderr string, code int) {
		return n.CLI(append(strings.Fields(line), "--admin-url", "$ADMIN_URL", "--admin-token", testbed.OperatorToken)...)
	}
	wantIDs := func(args, want string, stoppedEarly bool) {
		t.Helper()
		stdout, stderr, _ := run("history " + args + " -o json")
		var page streams.Page
		var ids []string
		err := json.Unmarshal([]byte(stdout), &page)
		for _, v := range page.Verdicts {
			ids = append(ids, v.ID)
		}
		if err != nil || page.Verdicts == nil || page.Next != "" || strings.Join(ids, " ") != want || strings.Contains(stderr, "--limit") != stoppedEarly {
			t.Errorf("history %s gave %v and %q, want %s", args, ids, stderr, want)
		}
	}
	wantIDs(swapped, "second first theirs", false)
	wantIDs("07400 "+sim.EndSwapped+" --country gb --tenant acme --from 1h --to 9999-12-31", "second first", false)
	wantIDs(swapped+" --limit 2", "second first", true)
	wantIDs(swapped+" --limit 3", "second first theirs", false)
	wantIDs(swapped+" --to 1h", "", false)
	wantIDs("--account ann", "second", false)
	wantIDs("--id theirs", "theirs", false)
	if table := n.Operate("history", "--account", "ann"); !strings.Contains(table, swapped) || !strings.Contains(table, "deny") || !strings.Contains(table, "found sim_swap") {
		t.Errorf("the table is\n%s", table)
	}
	n.Admin(http.MethodPost, "/admin/v1/history/notes", `{"tenant": "acme", "id": "first", "text": "She rang,\ntwice."}`)
	if table := n.Operate("history", "--id", "first"); !strings.HasSuffix(table, "acme    oncall  She rang, twice.\n") {
		t.Errorf("with a note, the table is\n%s", table)
	}
	if got := n.Operate("history", "--id", "first", "-o", "json"); !strings.Contains(got, `"notes":[{"tenant":"acme","author":"oncall","text":"She rang,\ntwice."`) {
		t.Errorf("with a note, the JSON is %s", got)
	}

	for line, want := range map[string]string{
		"history":                                   "give one of",
		"history " + swapped + " --account ann":     "give one of",
		"history --id first --from 1h":              "takes no --from",
		"history " + swapped + " --from tuesday":    "--from",
		"history " + swapped + " --tenant acne":     "tenant is not in the config",
		"history 07400123456":                       "phone",
		"erase " + swapped:                          "--reason",
		"erase --reason asked":                      "give either",
		"erase " + swapped + " --reason " + swapped: "reason must not hold",
	} {
		if stdout, stderr, code := run(line); code != 2 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s exited with %d: %s", line, code, stderr)
		}
	}

	if got := n.Operate("erase", "--account", "ann", "--tenant", "acme", "--reason", "planned in ticket 7"); got != "Erased 1 verification.\n" {
		t.Errorf("erase printed %q", got)
	}
	if got := n.Operate("erase", swapped, "--reason", "ticket 8", "-o", "json"); got != `{"erased":2}`+"\n" {
		t.Errorf("erase printed %q", got)
	}
	wantIDs(swapped, "", false)
}

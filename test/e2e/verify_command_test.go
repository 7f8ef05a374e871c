package e2e_test

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/test/testbed"
)

func runVerify(n *testbed.Node, args ...string) (stdout, stderr string, code int) {
	return n.CLI(append([]string{"verify", "--url", n.URL, "--key", testbed.Key}, args...)...)
}

func writeCustomerList(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "customers.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func numberedCustomers(rows int) string {
	list := "name,phone\n"
	for i := range rows {
		list += fmt.Sprintf("Customer %d,+4474001%05d\n", i, i)
	}
	return list
}

func TestVerifyCommand(t *testing.T) {
	t.Parallel()
	n := testbed.New(t).Serve()
	const list = "Export\n\nName;Mobile\nAnn;447400123456\nBo;4,474E+11\n=cmd;+447400" + sim.EndSwapped + "\n"
	file := writeCustomerList(t, list)
	book, workbook := excelize.NewFile(), filepath.Join(t.TempDir(), "customers.xlsx")
	if err := errors.Join(book.SetSheetRow("Sheet1", "A1", &[]any{"Land", "Handy"}), book.SetSheetRow("Sheet1", "A2", &[]any{"Niederlande", 623456789}), book.SaveAs(workbook)); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		args           []string
		code           int
		stdout, stderr string
	}{
		{[]string{"+44", "7400", "123456"}, 0, "+447400123456 (GB): allow, ok", ""},
		{[]string{"07400" + sim.EndSwapped, "--country", "uk"}, 0, "deny, vetoed", ""},
		{[]string{"+447400123456", "-o", "json", "--id", "one"}, 0, `{"id":"one",`, ""},
		{[]string{"+447400123457", "-o", "json", "--id", "one"}, 1, `"code":"id_conflict"`, "id_conflict"},
		{[]string{"4.474E+11", "-o", "json"}, 1, `"code":"invalid_phone"`, "scientific notation"},
		{[]string{"+447400123456", "--key", "wrong"}, 1, "", "check --key"},
		{nil, 2, "", "either a phone number or --file"},
		{[]string{"--file", file}, 0, "'=cmd;'+447400999001;deny;vetoed;", "3 rows, 1 allow, 1 deny, 1 error."},
		{[]string{"--file", file, "--key", testbed.OtherKey, "-o", "json"}, 1, "", "p3 is not allowed for this key; add it"},
		{[]string{"--file", file, "--key", testbed.OtherKey, "--class", "p1"}, 0, "allow", "3 rows"},
		{[]string{"--file", file, "--feature", "nope", "-o", "json"}, 1, "", "unknown_feature"},
		{[]string{"--file", file, "--column", "cell"}, 2, "", `1 "Name", 2 "Mobile"`},
		{[]string{"--file", file, "--country", "Britain"}, 2, "", "ISO 3166"},
		{[]string{"--file", workbook, "--country", "France"}, 0, "'+31623456789", `of sheet "Sheet1"; countries from column 1 ("Land"); assuming FR`},
		{[]string{"--file", file, "--out", file}, 2, "", "--out is the input"},
		{[]string{"--file", file + ".missing"}, 2, "", "no such file"},
		{[]string{"--file", "-"}, 2, "", "empty"},
		{[]string{"--file", writeCustomerList(t, "07400123456\n")}, 1, "pass --country", "no row could be verified"},
	} {
		stdout, stderr, code := runVerify(n, tc.args...)
		if code != tc.code || !strings.Contains(stdout, tc.stdout) || !strings.Contains(stderr, tc.stderr) || tc.stdout == "" && stdout != "" {
			t.Errorf("%v exited with %d:\n%s%s", tc.args, code, stdout, stderr)
		}
	}

	stdout, _, _ := runVerify(n, "--file", file, "-o", "json")
	var got []string
	for line := range strings.Lines(stdout) {
		var row struct {
			Line                  int
			Class, Decision, Code string
		}
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatal(err)
		}
		got = append(got, fmt.Sprint(row))
	}
	if want := []string{"{4 p3 allow }", "{5   invalid_phone}", "{6 p3 deny }"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestKilledListResumesWithoutPayingTwice(t *testing.T) {
	t.Parallel()
	const rows = 120
	n := testbed.New(t, "tenants: {acme: {rate: 100, burst: 3}}").Serve()
	file := writeCustomerList(t, numberedCustomers(rows))

	first := exec.Command(testbed.Binary(t, "fuseline"), "verify", "--file", file, "-o", "json")
	first.Env = append(os.Environ(), "FUSELINE_URL="+n.URL, "FUSELINE_KEY="+testbed.Key)
	output, err := first.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := first.Start(); err != nil {
		t.Fatal(err)
	}
	if !bufio.NewScanner(output).Scan() {
		t.Error("the first run wrote nothing")
	}
	_ = first.Process.Kill()
	if first.Wait() == nil {
		t.Fatal("the first run finished before it was killed")
	}

	out := filepath.Join(t.TempDir(), "checked.csv")
	if _, stderr, code := runVerify(n, "--file", file, "--out", out); code != 0 || !strings.Contains(stderr, "from an earlier run") {
		t.Fatalf("the second run exited with %d: %s", code, stderr)
	}
	written, err := os.ReadFile(out)
	if err != nil {
		t.Fatal(err)
	}
	table, err := csv.NewReader(strings.NewReader(string(written))).ReadAll()
	if err != nil || len(table) != rows+1 {
		t.Fatalf("got %d rows, %v", len(table), err)
	}
	for i, row := range table[1:] {
		if row[0] != fmt.Sprint("Customer ", i) || row[2] != "allow" {
			t.Errorf("row %d is %q", i, row)
		}
	}
	if paid := n.Sim.Calls(sim.Twilio, "*"); paid != rows {
		t.Errorf("%d rows cost %d calls", rows, paid)
	}
	if n.Metric("fuseline_shed_total") == 0 {
		t.Error("no request met the rate limit, so patience went untested")
	}

	namesake := writeCustomerList(t, numberedCustomers(1))
	runVerify(n, "--file", namesake)
	runVerify(n, "--file", namesake, "--run", "afresh")
	if paid := n.Sim.Calls(sim.Twilio, "*") - rows; paid != 2 {
		t.Errorf("a file in another folder and a run with a new name should each ask again, but made %d calls", paid)
	}
}

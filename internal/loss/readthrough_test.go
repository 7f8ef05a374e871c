package loss

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestARepairThatIsCutShortLosesNoMore(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		const name, jobs, damaged = "JOBS", 300, 100
		text := func(i int) string { return fmt.Sprintf("job %03d", i) }
		server := bustest.NewServer(t)
		s := newTable(t, server.Connect(), name)
		for i := range jobs {
			s.write(fmt.Sprint(i), nil, text(i))
		}
		server.Stop()
		folder := filepath.Join(server.Dir(), "jetstream", "$G", "streams", name, "msgs")
		block, err := os.ReadFile(filepath.Join(folder, "1.blk"))
		must(t, err)
		block[bytes.Index(block, []byte(text(damaged)))] ^= 1
		must(t, os.WriteFile(filepath.Join(folder, "1.blk"), block, 0o600))
		server.Start()

		// The process dies as soon as it has written a job again.
		s = newTable(t, server.Connect(), name)
		dying := s.Bus.Conn
		_, err = dying.Subscribe(name+".>", func(*nats.Msg) { dying.Close() })
		must(t, err)
		if s.ReadTablesThrough(t.Context()) == nil {
			t.Fatal("the repair was not cut short")
		}

		s = newTable(t, server.Connect(), name)
		must(t, s.ReadTablesThrough(t.Context()))
		must(t, s.refresh(t.Context()))
		if loss := s.known()[name].Loss; loss.Cause != causeDamaged || loss.Missing != 1 {
			t.Errorf("the register has %+v", loss)
		}
		s.write(fmt.Sprint(damaged), nil, text(damaged))

		// Without its index, as after a crash, the server cuts a file at the first bad message.
		synctest.Wait()
		server.Stop()
		must(t, os.Remove(filepath.Join(folder, "index.db")))
		server.Start()
		left := 0
		must(t, server.Connect().Scan(t.Context(), name, 0, func(m bus.Message) error {
			if m.Subject != bus.FillerSubject(name) {
				left++
			}
			return nil
		}))
		if left != jobs {
			t.Errorf("%d of %d jobs are left", left, jobs)
		}
	})
}

package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/fuseline/fuseline/internal/disktest"
)

const (
	crashEvents = 360
	crashBatch  = 30
)

// progress is what a writer has been told is safe.
type progress struct {
	Appended, Released int64
	Key                string
}

// write does what the auditor does: it goes on from the stored position, with
// a few repeats in each batch, until every event is in.
func write(f folder, confirm func(progress)) error {
	f.memTable = 32 << 10 // so that faults also hit flushes and compactions
	l, err := open(f, newKeys)
	if err != nil {
		return err
	}
	p := progress{Key: l.Key()}
	confirm(p)
	next, _ := strconv.Atoi(string(l.Position()))
	for ; next < crashEvents && err == nil; next += crashBatch {
		end := next + crashBatch
		if err = l.Append(events(max(next-3, 0), end), []byte(strconv.Itoa(end))); err != nil {
			break
		}
		p.Appended = int64(end)
		confirm(p)
		if err = l.Release(); err == nil {
			p.Released = p.Appended
			confirm(p)
		}
	}
	return errors.Join(err, l.Close())
}

// wantRecovery checks that a log kept its promises, and can finish the work.
func wantRecovery(t *testing.T, f folder, p progress) {
	t.Helper()
	l := openIn(t, f, newKeys)
	next, _ := strconv.Atoi(string(l.Position()))
	if size := l.Head().Size; size != int64(next) || size < p.Appended || l.Released() < p.Released {
		t.Fatalf("%d records (%d released) at position %d, after %+v was confirmed", size, l.Released(), next, p)
	}
	if p.Key != "" && p.Key != l.Key() {
		t.Fatal("the key changed")
	}
	wantEvents(t, add(t, l, events(max(next-40, 0), crashEvents)), crashEvents)
}

// thinning is 1, or more under the race detector, where a recovery is some
// twenty times slower. It is odd so that both kinds of power loss are kept.
func thinning() int {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 7
	}
	return 1
}

// steadyFS keeps CrashClone away from the operations in which MemFS takes its
// read lock twice, and so would deadlock.
type steadyFS struct {
	*vfs.MemFS
	cloning *sync.Mutex
}

func (s steadyFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	s.cloning.Lock()
	defer s.cloning.Unlock()
	return s.MemFS.ReuseForWrite(oldName, newName, category)
}

func (s steadyFS) Lock(name string) (io.Closer, error) {
	s.cloning.Lock()
	defer s.cloning.Unlock()
	return s.MemFS.Lock(name)
}

func TestPowerLossAtEveryWrite(t *testing.T) {
	t.Parallel()
	type wreck struct {
		disk      *vfs.MemFS
		confirmed progress
	}
	var (
		mu        sync.Mutex
		wrecks    []wreck
		confirmed progress
		disk      = vfs.NewCrashableMem()
		random    = rand.New(rand.NewPCG(1, 2))
	)
	crashBeforeWrites := errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			for _, kept := range []int{0, 50} {
				wrecks = append(wrecks, wreck{disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: random}), confirmed})
			}
		}
		return nil
	})
	check(t, write(inMemory(errorfs.Wrap(steadyFS{disk, &mu}, crashBeforeWrites)), func(p progress) {
		mu.Lock()
		defer mu.Unlock()
		confirmed = p
	}))
	if len(wrecks) < 200 {
		t.Fatalf("only %d crashes were tried", len(wrecks))
	}
	// Between two syncs, most power losses leave the very same disk.
	type state struct {
		files     [sha256.Size]byte
		confirmed progress
	}
	tried := map[state]bool{}
	for i := 0; i < len(wrecks); i += thinning() {
		w := wrecks[i]
		s := state{sha256.Sum256(contents(t, w.disk, "/")), w.confirmed}
		if tried[s] {
			continue
		}
		tried[s] = true
		t.Run(strconv.Itoa(i), func(t *testing.T) { wantRecovery(t, inMemory(w.disk), w.confirmed) })
	}
}

// contents gives the name and the bytes of everything under a path.
func contents(t *testing.T, disk vfs.FS, path string) []byte {
	t.Helper()
	info, err := disk.Stat(path)
	check(t, err)
	all := fmt.Appendf(nil, "%q %d\n", path, info.Size())
	if info.IsDir() {
		names, err := disk.List(path)
		check(t, err)
		slices.Sort(names)
		for _, name := range names {
			all = append(all, contents(t, disk, disk.PathJoin(path, name))...)
		}
		return all
	}
	file, err := disk.Open(path)
	check(t, err)
	defer file.Close()
	data, err := io.ReadAll(file)
	check(t, err)
	return append(all, data...)
}

// Pebble answers some errors by ending the process, so the writers that meet
// them run in a child: this test binary, with these set.
const (
	failAtVariable = "AUDIT_TEST_FAIL_AT" // the first operation to fail, and the step to the next
	dirVariable    = "AUDIT_TEST_DIR"
	exitNoFault    = 7 // the work had fewer operations than that
)

// unsyncedFS spares a test the cost of syncs, which can still be made to fail.
// What a process has written outlives it without them.
type unsyncedFS struct{ vfs.FS }

type unsyncedFile struct{ vfs.File }

func unsynced(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return unsyncedFile{f}, nil
}

func (u unsyncedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return unsynced(u.FS.Create(name, category))
}

func (u unsyncedFS) ReuseForWrite(oldName, newName string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return unsynced(u.FS.ReuseForWrite(oldName, newName, category))
}

func (u unsyncedFS) OpenDir(name string) (vfs.File, error) { return unsynced(u.FS.OpenDir(name)) }

func (unsyncedFile) Sync() error     { return nil }
func (unsyncedFile) SyncData() error { return nil }

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // each of hundreds of recoveries opens a store and drops it
	var failAt, step int64
	if _, err := fmt.Sscan(os.Getenv(failAtVariable), &failAt, &step); err != nil {
		disktest.KeepInMemory()
		os.Exit(m.Run())
	}
	// Starting a process costs more than the writing, so one goes on for as long as Pebble lets it.
	for writeWithFault(os.Getenv(dirVariable), failAt) {
		failAt += step
	}
	os.Exit(exitNoFault)
}

// attempt is how far a writer got, whose file operation number FailAt failed.
type attempt struct {
	FailAt    int64
	Confirmed progress
	Finished  bool
}

func (a attempt) name() string { return strconv.FormatInt(a.FailAt, 10) }

// writeWithFault writes a new log under dir, and prints its attempt at each change.
// It reports whether the writer came as far as the fault.
func writeWithFault(dir string, failAt int64) bool {
	a, out := attempt{FailAt: failAt}, json.NewEncoder(os.Stdout)
	tell := func() {
		if err := out.Encode(a); err != nil {
			panic(err)
		}
	}
	var left atomic.Int64
	left.Store(failAt)
	f := onDisk(filepath.Join(dir, a.name()), quiet)
	f.fs = errorfs.Wrap(unsyncedFS{f.fs}, errorfs.InjectorFunc(func(errorfs.Op) error {
		if left.Add(-1) == 0 {
			return errorfs.ErrInjected
		}
		return nil
	}))
	tell()
	err := write(f, func(p progress) {
		a.Confirmed = p
		tell()
	})
	if err != nil && left.Load() > 0 {
		panic(err) // no fault explains it
	}
	a.Finished = err == nil
	tell()
	return left.Load() <= 0
}

var ioStride = flag.Int("io-stride", 5, "TestIOErrors fails every nth file operation")

func TestIOErrors(t *testing.T) {
	t.Parallel()
	const workers = 8
	var (
		failures atomic.Int64
		working  sync.WaitGroup
		stride   = int64(*ioStride * thinning())
	)
	failFrom := func(t *testing.T, failAt int64) {
		for more := true; more && !t.Failed(); {
			dir := t.TempDir()
			var attempts []attempt
			attempts, more = writeInChild(t, dir, failAt, workers*stride)
			for _, a := range attempts {
				failAt = a.FailAt + workers*stride
				if !a.Finished {
					failures.Add(1)
				}
				f := onDisk(filepath.Join(dir, a.name()), quiet)
				f.fs = unsyncedFS{f.fs}
				t.Run(a.name(), func(t *testing.T) { wantRecovery(t, f, a.Confirmed) })
			}
		}
	}
	for i := range int64(workers) {
		working.Go(func() { t.Run(fmt.Sprint("worker ", i), func(t *testing.T) { failFrom(t, 1+i*stride) }) })
	}
	working.Wait()
	if failures.Load() < 100/stride {
		t.Errorf("only %d errors stopped the writer", failures.Load())
	}
}

// writeInChild gives the last word of each of a child's writers, and whether there are faults left to try.
func writeInChild(t *testing.T, dir string, failAt, step int64) (attempts []attempt, more bool) {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	child := exec.CommandContext(t.Context(), self)
	child.Env = append(os.Environ(), fmt.Sprint(failAtVariable, "=", failAt, " ", step), dirVariable+"="+dir, "GORACE=atexit_sleep_ms=0")
	out, err := child.Output()
	for line := range bytes.Lines(out) {
		var a attempt
		check(t, json.Unmarshal(line, &a))
		attempts = append(slices.DeleteFunc(attempts, func(earlier attempt) bool { return earlier.FailAt == a.FailAt }), a)
	}
	if len(attempts) == 0 {
		t.Fatalf("the child began no log: %v", err)
	}
	return attempts, child.ProcessState.ExitCode() != exitNoFault
}

package testbed

import (
	"os"
	"path/filepath"
	"slices"
	"testing/synctest"
)

// Restart stops every process and the NATS server, and starts again on the same data folder.
func (s *Service) Restart() {
	s.T.Helper()
	s.RestartAfter(func() {})
}

// RestartAfter is Restart, and calls meanwhile when all has stopped.
func (s *Service) RestartAfter(meanwhile func()) {
	s.T.Helper()
	for _, p := range slices.Backward(s.processes) {
		p.stop()
	}
	s.broker.Stop()
	meanwhile()
	s.startBroker("")
	s.door = s.start("ingest", s.door.roles...)
	s.URL, s.AdminURL = s.door.URL(), s.door.AdminURL()
	s.StartFuser()
	s.Eventually("the service to be ready", s.Ready)
}

// CrashAnd is RestartAfter with the data folder as kill -9 would leave it now.
func (s *Service) CrashAnd(meanwhile func()) {
	s.T.Helper()
	synctest.Wait()
	image := filepath.Join(s.T.TempDir(), "data")
	s.must(os.CopyFS(image, os.DirFS(s.DataDir)))
	s.RestartAfter(func() {
		s.must(os.RemoveAll(s.DataDir))
		s.must(os.Rename(image, s.DataDir))
		meanwhile()
	})
}

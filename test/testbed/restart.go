package testbed

import "slices"

// Restart stops every process and the NATS server, and starts again on the same data folder.
func (s *Service) Restart() {
	s.T.Helper()
	for _, p := range slices.Backward(s.processes) {
		p.stop()
	}
	s.broker.Stop()
	s.startBroker("")
	s.door = s.start("ingest", s.door.roles...)
	s.URL, s.AdminURL = s.door.URL(), s.door.AdminURL()
	s.StartFuser()
	s.Eventually("the service to be ready", s.Ready)
}

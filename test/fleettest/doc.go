// Package fleettest holds the tests that need a whole fleet: the real binaries
// on a real three-node NATS cluster. They take minutes, so they are built only with the
// tag fleet, and each runs only when asked for:
//
//	go test -tags fleet ./test/fleettest -v -run Faults -faults=short [-seed=N]
//	go test -tags fleet ./test/fleettest -v -run Faults -faults=long -timeout=2h
//	go test -tags fleet ./test/fleettest -v -run Faults -faults=mixed -seeds=10 -parallel=4 -timeout=1h
//	go test -tags fleet ./test/fleettest -v -run Compose -compose
//
// They need Linux, where every address in 127.0.0.0/8 is loopback.
package fleettest

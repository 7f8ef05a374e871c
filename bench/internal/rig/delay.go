package rig

import (
	"net"
	"time"
)

// delay listens on loopback, and passes each connection on to address with so
// much latency each way, until the listener is closed.
func delay(address string, each time.Duration) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", address)
			if err != nil {
				near.Close() // its client tries again
				continue
			}
			go copyLate(far, near, each)
			go copyLate(near, far, each)
		}
	}()
	return listener, nil
}

// copyLate goes on reading while it holds bytes back, so that messages sent
// together arrive together.
func copyLate(to, from net.Conn, by time.Duration) {
	type chunk struct {
		bytes []byte
		due   time.Time
	}
	held := make(chan chunk, 1024)
	defer close(held)
	go func() {
		defer to.Close()
		for c := range held {
			time.Sleep(time.Until(c.due))
			_, _ = to.Write(c.bytes) // the copy the other way ends a broken connection
		}
	}()
	for {
		buffer := make([]byte, 8<<10)
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		held <- chunk{buffer[:n], time.Now().Add(by)}
	}
}

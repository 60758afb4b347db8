package storetest

import (
	"bytes"
	"net"
	"net/url"
	"sync/atomic"
	"time"
)

// A Link stands for the network between a store and its PostgreSQL server.
type Link struct {
	Location string // of the store, through the link

	listener   net.Listener
	oneWay     time.Duration
	roundTrips atomic.Int64
}

// NewLink starts a link that adds a delay to each round trip.
func NewLink(location string, delay time.Duration) (*Link, error) {
	u, err := url.Parse(location)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	server := u.Host
	u.Host = listener.Addr().String()
	l := &Link{Location: u.String(), listener: listener, oneWay: delay / 2}
	go l.serve(server)
	return l, nil
}

// RoundTrips counts the times that a client has begun to speak, at first or after an answer.
func (l *Link) RoundTrips() int64 { return l.roundTrips.Load() }

// Close refuses further connections.
func (l *Link) Close() { l.listener.Close() }

func (l *Link) serve(server string) {
	for {
		near, err := l.listener.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", server)
		if err != nil {
			near.Close()
			continue
		}
		var asking atomic.Bool
		go l.relay(far, near, func() {
			if !asking.Swap(true) {
				l.roundTrips.Add(1)
			}
		})
		go l.relay(near, far, func() { asking.Store(false) })
	}
}

func (l *Link) relay(to, from net.Conn, noteData func()) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1024)
	defer close(packets)
	go func() {
		defer to.Close()
		for p := range packets {
			time.Sleep(time.Until(p.due))
			to.Write(p.data) // if this fails, so does the other direction's read
		}
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		noteData()
		packets <- packet{bytes.Clone(buffer[:n]), time.Now().Add(l.oneWay)}
	}
}

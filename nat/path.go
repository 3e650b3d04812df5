package nat

import (
	"fmt"
	"net"
	"time"
)

// Path is a direct connection to the peer that has passed its trial.
type Path struct {
	// Conn is a *net.TCPConn, unencrypted, if Method is TCP. Otherwise it is a
	// QUIC stream under the Peer's TLS. Closing it releases everything.
	Conn   net.Conn
	Method Method
	// RTT is the round trip that the dialler measured; the acceptor's is zero.
	RTT time.Duration

	losses func() lossCount
}

// A path in use is given up after lossyPeriods in a row that each lose more
// than useLossPercent of at least leastPackets. The bar is higher than the
// trial's, because a transfer that fills a path causes some loss itself.
const (
	lossPeriod     = time.Second
	lossyPeriods   = 3
	leastPackets   = 50
	useLossPercent = 6
)

// Watch returns ErrLossy if the path comes to lose packets heavily, or nil once done is closed.
// Each second it gives check the packets lost so far, and returns any error of that.
func (p *Path) Watch(done <-chan struct{}, check func(lost uint32) error) error {
	before, lossy := p.losses(), 0
	for {
		select {
		case <-done:
			return nil
		case <-time.After(lossPeriod):
		}
		now := p.losses()
		if err := check(now.Lost); err != nil {
			return err
		}
		period := lossCount{now.Sent - before.Sent, now.Lost - before.Lost}
		if period.Sent < leastPackets {
			continue // a quiet period runs on until there is enough to judge
		}
		before = now
		if !period.exceeds(useLossPercent) {
			lossy = 0
		} else if lossy++; lossy == lossyPeriods {
			return fmt.Errorf("%w: %d of %d", ErrLossy, period.Lost, period.Sent)
		}
	}
}

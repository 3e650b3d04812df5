package nat

import (
	"context"
	"net/netip"
	"sync"
	"testing"
	"time"

	"example.com/halfway/internal/wait"
)

func TestChecksToASilentAddressAreThinned(t *testing.T) {
	silent := listenUDP(t)
	conn := newCheckConn(t.Context(), listenUDP(t))
	for range 3 * maxChecks {
		must(conn.WriteTo([]byte("check"), silent.LocalAddr()))
	}
	must(conn.PacketConn.WriteTo([]byte("end"), silent.LocalAddr()))
	arrived := 0
	for must(silent.Read(make([]byte, maxDatagram))) == len("check") {
		arrived++
	}
	if arrived != 13 {
		t.Errorf("%d checks were sent", arrived)
	}
}

// The peer starts late when its copy of the offer had to be sent again. Until then its NAT drops our checks.
func TestAPeerThatStartsAfterTheLastCheckIsReached(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	near, far := listenUDP(t), listenUDP(t)
	ours, theirs := offer{Secret: "ours", UDPPort: 1024}, offer{Secret: "theirs", UDPPort: 1025}
	early := must((&attempt{ours: ours, theirs: theirs}).newChecker(ctx, near, []netip.AddrPort{addrPortOf(far.LocalAddr())}))
	defer early.stop()
	feed := func(c *checker) func([]byte, netip.AddrPort) bool {
		return func(packet []byte, from netip.AddrPort) bool { return c.take(packet, from) || true }
	}
	running.Go(func() { readPackets(ctx, near, feed(early)) })
	running.Go(func() {
		lost := 0
		readPackets(ctx, far, func([]byte, netip.AddrPort) bool { lost++; return lost < 13 })
		wait.Sleep(ctx, 300*time.Millisecond) // a dozen more of pion's rounds
		late := must((&attempt{ours: theirs, theirs: ours}).newChecker(ctx, far, []netip.AddrPort{addrPortOf(near.LocalAddr())}))
		defer late.stop()
		running.Go(func() { late.follow(ctx) })
		readPackets(ctx, far, feed(late))
	})
	if peer, err := early.nominate(ctx); err != nil || peer != addrPortOf(far.LocalAddr()) {
		t.Errorf("ICE selected %v: %v", peer, err)
	}
}

package relay

import (
	"time"

	"example.com/halfway/internal/socket"
)

// liveness is how closely a carrier is watched. A direct one is given up quickly,
// because the relay is there to fall back on.
type liveness struct {
	tick       time.Duration // between probes while data flows
	withStream time.Duration // between probes while streams are open but quiet
	patience   time.Duration // for an answer, besides four round trips
}

// idleProbe is well inside the time after which NATs and proxies drop a quiet flow.
const idleProbe = 10 * time.Second

func livenessOf(route Route) liveness {
	if route.Direct() {
		return liveness{200 * time.Millisecond, 800 * time.Millisecond, 1200 * time.Millisecond}
	}
	return liveness{time.Second, 5 * time.Second, 8 * time.Second}
}

// watch probes an attachment, gives it up when it goes quiet, and closes its
// carrier. It counts ticks and not time, so a pause of this process is not held
// against the path.
func (p *pipe) watch(a *attachment) {
	defer a.Close()
	live := livenessOf(a.route)
	ticker := time.NewTicker(live.tick)
	defer ticker.Stop()
	var unanswered, sinceProbe time.Duration
	var traffic uint64
	var resent, disordered uint32
	for {
		select {
		case <-a.gone:
			return
		case <-ticker.C:
		}
		interval := idleProbe
		if p.tick(live.tick) {
			interval = live.withStream
		}
		nowResent, nowDisordered := socket.Losses(a.socket)
		p.mu.Lock()
		if a.flight.lossyTicks = max(a.flight.lossyTicks-1, 0); nowResent != resent {
			a.flight.lossyTicks = lossMemory
		}
		// The other end cannot see what is lost beyond the node.
		a.lossyDue, resent, disordered = a.lossyDue || nowDisordered != disordered, nowResent, nowDisordered
		// A writer stuck on a dead path sends no probe, so one that is due counts too.
		if unanswered += live.tick; a.heard.Swap(false) || len(a.flight.probes) == 0 && !a.probeDue {
			unanswered = 0
		}
		if sinceProbe += live.tick; sinceProbe >= interval || traffic != p.sent.end+p.received {
			sinceProbe, traffic, a.probeDue = 0, p.sent.end+p.received, true
			a.nudge()
		}
		if unanswered >= live.patience+4*a.flight.delay() && p.attached == a {
			p.detachLocked(a)
		}
		p.mu.Unlock()
	}
}

package relay

import "time"

const (
	minFlight     = 16 << 10
	initialFlight = 256 << 10
	maxFlight     = 16 << 20

	// flightSlack covers scheduling delays at both ends, which matter on short paths.
	flightSlack = 10 * time.Millisecond
	rateSpan    = 250 * time.Millisecond
	delaySpan   = 2500 * time.Millisecond
	maxProbes   = 256 // outstanding; the oldest is forgotten
)

// flight decides how many bytes may be unacknowledged on one carrier: twice what
// the path holds. More would only wait in its buffers, ahead of every keystroke.
// It learns the path's rate and delay from probes sent among the data.
type flight struct {
	window int
	probes []probe
	next   uint64 // sequence
	// ackedAt is when the last acknowledgement came, or the path last left idleness.
	ackedAt time.Time

	rates     [2]float64 // the highest, in bytes a second: this span's and the last's
	rateSince time.Time

	delays     [2]time.Duration // the lowest likewise; 0 is unknown
	delaySince time.Time
	// Until dipUntil the window is cut, so that the queue empties and the path's
	// own delay shows.
	dipUntil time.Time
}

type probe struct {
	sequence uint64
	sent     time.Time
	acked    uint64 // when it was sent
	ackedAt  time.Time
	full     bool // the window was what held data back, so the rate is the path's
}

func (f *flight) limit() int {
	if !f.dipUntil.IsZero() {
		return max(f.window/3, minFlight)
	}
	return f.window
}

func (f *flight) delay() time.Duration {
	if f.delays[1] == 0 {
		return f.delays[0]
	}
	return min(f.delays[0], f.delays[1])
}

func (f *flight) probed(now time.Time, acked uint64, inFlight int) (sequence uint64) {
	if f.next++; len(f.probes) == maxProbes {
		f.probes = f.probes[1:]
	}
	f.probes = append(f.probes, probe{f.next, now, acked, f.ackedAt, f.dipUntil.IsZero() && inFlight >= f.window/2})
	return f.next
}

func (f *flight) answered(now time.Time, sequence, acked uint64) {
	var p probe
	for len(f.probes) > 0 && f.probes[0].sequence <= sequence {
		p, f.probes = f.probes[0], f.probes[1:]
	}
	if f.ackedAt = now; p.sequence == 0 {
		return
	}
	trip := max(now.Sub(p.sent), time.Microsecond)
	f.observeDelay(now, trip, p.full)

	// A sample from an idle link says only that the path is at least that fast.
	if p.full && now.Sub(f.rateSince) > max(rateSpan, 4*trip) {
		f.rates, f.rateSince = [2]float64{0, f.rates[0]}, now
	}
	f.rates[0] = max(f.rates[0], float64(acked-p.acked)/max(now.Sub(p.ackedAt), trip).Seconds())
	target := max(f.rates[0], f.rates[1]) * (2*f.delay() + flightSlack).Seconds()
	if window := int(min(max(target, minFlight), maxFlight)); p.full || window > f.window {
		f.window = window
	}
}

func (f *flight) observeDelay(now time.Time, trip time.Duration, full bool) {
	if now.After(f.dipUntil) {
		f.dipUntil = time.Time{}
	}
	switch {
	case now.Sub(f.delaySince) <= max(delaySpan, 20*f.delay()):
		f.delays[0] = min(f.delays[0], trip)
	case full && f.delays[0] != 0:
		f.dipUntil = now.Add(2 * trip)
		fallthrough
	default:
		f.delays, f.delaySince = [2]time.Duration{trip, f.delays[0]}, now
	}
}

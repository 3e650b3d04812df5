package relay

import "time"

const (
	minFlight     = 16 << 10
	initialFlight = 256 << 10
	maxFlight     = 16 << 20

	// Slack is added to the path's delay for its jitter, and for scheduling at both ends.
	minSlack  = time.Millisecond
	maxSlack  = 20 * time.Millisecond
	minSample = 10 * time.Millisecond
	rateSpan  = 250 * time.Millisecond
	delaySpan = 2500 * time.Millisecond
	// hurryFor spans the pauses of someone typing.
	hurryFor   = 2 * time.Second
	lossMemory = 5   // ticks of the watchdog
	maxProbes  = 256 // outstanding; the oldest is forgotten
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
	sampled   progress

	delays     [2]time.Duration // the lowest likewise; 0 is unknown
	delaySince time.Time
	// jitter is the usual excess over that delay when nothing of ours is queued. On a
	// radio link it can be most of the round trip.
	jitter time.Duration
	// lossyTicks counts down from when either end last saw this direction lose packets.
	lossyTicks int
	// Until dipUntil the window is cut, so that the queue empties and the path's
	// own delay shows.
	dipUntil time.Time
	// Until hurryUntil a conversation shares the path with a transfer, which gives up
	// some of its margin.
	hurryUntil time.Time
}

type progress struct {
	offset uint64
	at     time.Time
}

type probe struct {
	sequence uint64
	sent     time.Time
	acked    progress // when it was sent
	light    bool     // too little was in flight to have queued
	full     bool     // the window was what held data back, so the rate is the path's
}

func (f *flight) limit() int {
	if !f.dipUntil.IsZero() {
		return f.dipWindow()
	}
	return f.window
}

// dipWindow is less than the path holds, even if the window was widened for loss.
func (f *flight) dipWindow() int {
	return max(int(float64(f.window)*f.steadySpan().Seconds()/f.span().Seconds())/3, minFlight)
}

// frame is the size at which writes are cut: small enough that on a slow path none
// takes long, and on a fast one as large as pays.
func (f *flight) frame() int {
	const quick = 2 * time.Millisecond
	return max(f.limit()/8, min(int(f.rate()*quick.Seconds()), f.limit()/3))
}

func (f *flight) rate() float64 { return max(f.rates[0], f.rates[1]) }

func (f *flight) delay() time.Duration {
	if f.delays[1] == 0 {
		return f.delays[0]
	}
	return min(f.delays[0], f.delays[1])
}

func (f *flight) steadySpan() time.Duration {
	if f.ackedAt.Before(f.hurryUntil) {
		return f.delay()*3/2 + min(minSlack/4+f.jitter, maxSlack)
	}
	return 2*f.delay() + min(minSlack+f.jitter*3/2, maxSlack)
}

// span is how long a window's worth of data should take. Each lost packet holds up
// all behind it, which looks like a queue; shrinking for that would starve a fast path.
func (f *flight) span() time.Duration {
	if f.lossyTicks > 0 && f.window >= initialFlight {
		return f.steadySpan() + 4*f.delay()
	}
	return f.steadySpan()
}

// resume notes that data flows again, so that the pause counts in no rate.
func (f *flight) resume(now time.Time, acked uint64) {
	if now.Sub(f.ackedAt) >= minSample {
		f.sampled = progress{acked, now}
	}
	f.ackedAt = now
}

func (f *flight) probed(now time.Time, acked uint64, inFlight int) (sequence uint64) {
	if f.next++; len(f.probes) == maxProbes {
		f.probes = f.probes[1:]
	}
	light, full := inFlight <= f.dipWindow()*5/4, f.dipUntil.IsZero() && inFlight >= f.window/2
	f.probes = append(f.probes, probe{f.next, now, progress{acked, f.ackedAt}, light, full})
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
	if f.observeDelay(now, trip, p.full); p.light {
		f.jitter += (min(trip-f.delay(), maxSlack) - f.jitter) / 8
	}

	// Over a very short time, a rate is that of a burst out of some buffer.
	from := p.acked
	if now.Sub(from.at) < minSample {
		from = f.sampled
	}
	if now.Sub(from.at) >= minSample {
		// A sample from an idle link says only that the path is at least that fast.
		if p.full && now.Sub(f.rateSince) > max(rateSpan, 4*trip) {
			f.rates, f.rateSince = [2]float64{0, f.rates[0]}, now
		}
		f.rates[0], f.sampled = max(f.rates[0], float64(acked-from.offset)/now.Sub(from.at).Seconds()), progress{acked, now}
	}
	target := f.rate() * f.span().Seconds()
	if window := int(min(max(target, minFlight), maxFlight)); p.full && f.rate() > 0 || window > f.window {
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

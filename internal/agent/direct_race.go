package agent

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"example.com/halfway/internal/wait"
	"example.com/halfway/relay"
)

// quic-go halves its pace at every lost packet. At 1% loss a path carries less than a
// megabyte a second, where the relay may carry fifty: its packets take another way, or its
// TCP is BBR. Only trying tells, so a path that loss holds back is raced against the relay.
const (
	// An end is held back if it waits for the path while heldLosses packets are lost,
	// for leastHeld to mostHeld seconds.
	heldLosses          = 3
	leastHeld, mostHeld = 2, 5
	// A path is not raced if it is this fast, in bytes a second, or this near.
	fastEnough = 12.5e6
	nearEnough = 5 * time.Millisecond

	// The relay has raceTime to carry winningRatio times as much in a second. It then
	// keeps the link for as long as it does so once in each reign.
	winningRatio = 2
	raceTime     = 5 * time.Second
	reign        = time.Minute
	// rematchAfter is the wait of a relay that has lost, or could not be reached.
	rematchAfter = 10 * time.Minute
)

var errRaced = errors.New("the relay is not, or no longer, faster than the direct path")

// lossBrake notices that this end is held back.
type lossBrake struct {
	seconds    int
	lostBefore uint32
}

// applied is called once a second, with the packets lost so far.
func (b *lossBrake) applied(saturated bool, lost uint32) bool {
	b.seconds++
	// QUIC takes back a loss when the packet turns up, so the difference may be negative.
	held := saturated && b.seconds >= leastHeld && int32(lost-b.lostBefore) >= heldLosses
	if held || !saturated || b.seconds == mostHeld {
		*b = lossBrake{lostBefore: lost}
	}
	return held
}

// racer is the consumer's part, for one link.
type racer struct {
	status func() relay.Status
	// retreat moves the link to the relay. If it fails, the link is where it was.
	retreat func(context.Context) error
	log     *slog.Logger

	rematch  time.Time
	carried  int64
	measured time.Time
	rates    [2]float64 // the last two
}

// measure returns the bytes a second, both ways, since it was last called.
func (r *racer) measure() float64 {
	status, now := r.status(), time.Now()
	carried := status.Sent + status.Received
	r.rates = [2]float64{float64(carried-r.carried) / now.Sub(r.measured).Seconds(), r.rates[0]}
	r.carried, r.measured = carried, now
	return r.rates[0]
}

// consider is called once a second on a direct path. If it has moved the link, it
// returns errRaced when the link may go direct again.
func (r *racer) consider(ctx context.Context, held bool) error {
	r.measure()
	direct := (r.rates[0] + r.rates[1]) / 2
	if !held || direct >= fastEnough || r.status().RoundTrip < nearEnough || time.Now().Before(r.rematch) {
		return nil
	}
	r.log.Debug("lost packets hold the direct path back; trying the relay", "kB/s", int(direct/1e3))
	if r.retreat(ctx) != nil {
		r.rematch = time.Now().Add(rematchAfter)
		return nil
	}
	r.measure()
	due, won := time.Now().Add(raceTime), false
	for now := range wait.Every(ctx, time.Second) {
		rate := r.measure()
		if rate > winningRatio*direct {
			due, won = now.Add(reign), true
		}
		if !now.Before(due) {
			if !won && rate > direct/winningRatio { // otherwise the transfer may only have ended
				r.rematch = now.Add(rematchAfter)
			}
			break
		}
	}
	return errRaced
}

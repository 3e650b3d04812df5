package agent

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/relay"
)

func TestOnlyAnEndThatWaitsWhilePacketsAreLostIsHeldBack(t *testing.T) {
	for name, c := range map[string]struct {
		saturated bool
		lostBy    func(second uint32) uint32
		heldAt    uint32
	}{
		"a transfer":      {true, func(s uint32) uint32 { return 5 * s }, 2},
		"with less loss":  {true, func(s uint32) uint32 { return s }, 3},
		"a full line":     {true, func(s uint32) uint32 { return s / 4 }, 0},
		"a call":          {false, func(s uint32) uint32 { return 5 * s }, 0},
		"losses, revoked": {true, func(s uint32) uint32 { return -s }, 0},
	} {
		var brake lossBrake
		var heldAt uint32
		for second := uint32(1); second < 100 && heldAt == 0; second++ {
			if brake.applied(c.saturated, c.lostBy(second)) {
				heldAt = second
			}
		}
		if heldAt != c.heldAt {
			t.Errorf("%s: held at second %d, and not %d", name, heldAt, c.heldAt)
		}
	}
}

func TestTheRelayKeepsALinkOnlyWhileItIsFaster(t *testing.T) {
	const slow, far = 500_000, 40 * time.Millisecond
	for name, c := range map[string]struct {
		direct, relayed int64 // bytes a second
		trip, lasts     time.Duration
		unreachable     bool
		stays           time.Duration
		tries           int // in two chances, a minute apart
	}{
		"a faster relay":       {slow, 9 * slow, far, 30 * time.Second, false, 30*time.Second + reign, 2},
		"a relay no faster":    {slow, slow, far, time.Hour, false, raceTime, 1},
		"a transfer that ends": {slow, slow, far, time.Second, false, raceTime, 2},
		"no relay":             {slow, 0, far, 0, true, 0, 1},
		"a fast path":          {fastEnough, 0, far, 0, false, 0, 0},
		"a near path":          {slow, 0, time.Millisecond, 0, false, 0, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			status, tries := relay.Status{RoundTrip: c.trip}, 0
			var moved time.Time
			r := &racer{log: slog.New(slog.DiscardHandler), status: func() relay.Status {
				now := status
				if !moved.IsZero() {
					now.Received += c.relayed * int64(min(time.Since(moved), c.lasts).Seconds())
				}
				return now
			}, retreat: func(context.Context) error {
				if tries++; c.unreachable {
					return errors.New("no node")
				}
				moved = time.Now()
				return nil
			}}
			chance := func() (stayed time.Duration) {
				moved = time.Time{}
				r.measure()
				for _, held := range []bool{false, true} {
					time.Sleep(time.Second)
					status.Received += c.direct
					if err := r.consider(t.Context(), held); errors.Is(err, errRaced) {
						return time.Since(moved)
					}
				}
				return 0
			}
			stayed := chance()
			time.Sleep(time.Minute)
			if chance(); stayed != c.stays || tries != c.tries {
				t.Errorf("%s: %s on the relay and %d tries, and not %s and %d", name, stayed, tries, c.stays, c.tries)
			}
		})
	}
}

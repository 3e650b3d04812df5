package agent

import (
	"context"
	"math/rand/v2"
	"time"

	"example.com/halfway/relay"
)

// backoff paces retries. They stay a second apart while a link could still be
// resumed, so that streams stall little longer than an outage lasts.
type backoff struct {
	since time.Time
	delay time.Duration
}

// wait returns false if ctx has ended. sooner, which may be nil, ends it early.
func (b *backoff) wait(ctx context.Context, sooner <-chan struct{}) bool {
	if b.since.IsZero() {
		b.since = time.Now()
	}
	limit := time.Second
	if time.Since(b.since) > relay.ResumePeriod {
		limit = 10 * time.Second
	}
	b.delay = min(max(2*b.delay, 50*time.Millisecond), limit)
	timer := time.NewTimer(b.delay/2 + rand.N(b.delay/2))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-sooner:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// beacon wakes all who wait for a change. Its owner's mutex guards it.
type beacon struct{ lit chan struct{} }

func (b *beacon) next() <-chan struct{} {
	if b.lit == nil {
		b.lit = make(chan struct{})
	}
	return b.lit
}

func (b *beacon) light() {
	if b.lit != nil {
		close(b.lit)
		b.lit = nil
	}
}

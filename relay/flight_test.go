package relay

import (
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

type counter struct{ atomic.Int64 }

func (c *counter) Write(b []byte) (int, error) {
	c.Add(int64(len(b)))
	return len(b), nil
}

// These run on a simulated path and a fake clock, so the machine's speed does not matter.
func TestDownloadFillsThePathWithoutStallingAnEcho(t *testing.T) {
	for _, path := range []struct {
		name      string
		roundTrip time.Duration
		jitter    time.Duration // each way
		rate      float64
		span      time.Duration
		echo      float64 // in idle round trips
	}{
		{"100 Mbit at 100 ms", 100 * time.Millisecond, 0, 12.5e6, 6 * time.Second, 2.6},
		{"10 Mbit at 30 ms", 30 * time.Millisecond, 0, 1.25e6, 30 * time.Second, 2.2},
		{"1 Mbit at 200 ms", 200 * time.Millisecond, 0, 125e3, time.Minute, 3},
		{"100 Mbit by radio", 2 * time.Millisecond, 10 * time.Millisecond, 12.5e6, 10 * time.Second, 2.5},
	} {
		t.Run(path.name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T) {
				near, far := slowPath(t, path.roundTrip/2, path.jitter, path.rate)
				usual := path.roundTrip + 2*path.jitter
				p := newPair(t)
				p.attachPlain(near, far)
				download, source := p.open()
				typed, typist := p.open()
				var received counter
				go func() { _, _ = io.Copy(source, zeros{}) }()
				go func() { _, _ = io.Copy(&received, download) }()
				go echo(typist)

				time.Sleep(25 * usual)
				began, before := time.Now(), received.Load()
				var trips []time.Duration
				for time.Since(began) < path.span {
					sent := time.Now()
					roundTrip(t, typed)
					trips = append(trips, time.Since(sent))
				}
				share := float64(received.Load()-before) / time.Since(began).Seconds() / path.rate
				slices.Sort(trips)
				slow := trips[len(trips)*95/100]
				t.Logf("%.0f%% of the path; echo p95 %s", share*100, slow)
				if share < 0.85 || slow.Seconds() > path.echo*usual.Seconds() {
					t.Fail()
				}
			})
		})
	}
}

func TestDelayFromLossIsNotTakenForAQueue(t *testing.T) {
	const delay, heldUp = 40 * time.Millisecond, 130 * time.Millisecond
	windowAfter := func(lossyTicks int) int {
		f, now, acked := flight{window: 2 << 20, lossyTicks: lossyTicks}, time.Now(), uint64(0)
		f.resume(now, 0)
		f.answered(now.Add(delay), f.probed(now, 0, 0), 0)
		for range 15 {
			sequence := f.probed(now, acked, f.window)
			now, acked = now.Add(heldUp), acked+uint64(f.window)
			f.answered(now, sequence, acked)
		}
		return f.window
	}
	if queued, lossy := windowAfter(0), windowAfter(lossMemory); queued >= 2<<20 || lossy <= 2<<20 {
		t.Errorf("from 2 MiB, the window became %d behind a queue and %d under loss", queued, lossy)
	}
}

func TestAnAnswerOnALongPathTakesOneRoundTrip(t *testing.T) {
	const trip, answer = 100 * time.Millisecond, 1 << 20
	onFakeClock(t, func(t *testing.T) {
		p := newPair(t)
		p.attachPlain(slowPath(t, trip/2, 0, 125e6))
		ask := func(near, far *Stream, size int64) time.Duration {
			go func() {
				_, _ = far.Read(make([]byte, 1))
				_, _ = io.CopyN(far, zeros{}, size)
			}()
			began := time.Now()
			_, _ = near.Write([]byte{'?'})
			if _, err := io.CopyN(io.Discard, near, size); err != nil {
				t.Fatal(err)
			}
			return time.Since(began)
		}
		kept, keptFar := p.open()
		ask(kept, keptFar, 8*answer) // the link learns the path
		time.Sleep(12 * time.Second) // and the stream gives its credit back
		fresh, freshFar := p.open()
		if onKept, onFresh := ask(kept, keptFar, answer), ask(fresh, freshFar, answer); max(onKept, onFresh) > trip*3/2 {
			t.Errorf("1 MiB took %s on a stream that had been quiet, and %s on a new one", onKept, onFresh)
		}
	})
}

func TestHeadStartsAreBoundedAndGivenBack(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		p := newPair(t)
		p.attachPlain(slowPath(t, 50*time.Millisecond, 0, 125e6))
		for range 100 {
			near, _ := p.open()
			_, _ = near.Write([]byte{'?'})
		}
		if held := p.budgets[0].credit.Load(); held == 0 || held > headStartCredit {
			t.Errorf("questions without answers hold %d bytes of the budget", held)
		}
		time.Sleep(12 * time.Second)
		if held := p.budgets[0].credit.Load(); held != 0 {
			t.Errorf("they still hold %d bytes", held)
		}
	})
}

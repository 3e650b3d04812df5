package nat

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// sluggish delays each write.
type sluggish struct {
	net.Conn
	delay time.Duration
}

func (s sluggish) Write(p []byte) (int, error) {
	time.Sleep(s.delay)
	return s.Conn.Write(p)
}

func TestTrial(t *testing.T) {
	const relayRTT = 100 * time.Millisecond
	for name, test := range map[string]struct {
		delay       time.Duration
		ours, their lossCount
		mute        bool
		want        error
	}{
		"sound":           {ours: lossCount{30, 0}, their: lossCount{30, 0}},
		"a little loss":   {ours: lossCount{200, 4}, their: lossCount{200, 4}},
		"some loss":       {ours: lossCount{200, 9}, their: lossCount{200, 9}, want: ErrLossy},
		"lossy going":     {ours: lossCount{30, 6}, their: lossCount{30, 0}, want: ErrLossy},
		"lossy returning": {ours: lossCount{30, 0}, their: lossCount{30, 6}, want: ErrLossy},
		"slower":          {delay: relayRTT + maxSlowdown + time.Millisecond, want: ErrSlower},
		"mute":            {mute: true, want: ErrNoData},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			near, far := connPair(t)
			var answering sync.WaitGroup
			defer answering.Wait()
			defer near.Close()
			if !test.mute {
				answering.Go(func() { _ = answerTrial(sluggish{far, test.delay}, func() lossCount { return test.their }) })
			}
			path := &Path{Conn: near, losses: func() lossCount { return test.ours }}
			if err := path.judge(t.Context(), relayRTT); !errors.Is(err, test.want) {
				t.Errorf("got %v, want %v", err, test.want)
			}
		})
	}
}

func TestWatch(t *testing.T) {
	for name, test := range map[string]struct {
		second func(n int) lossCount // what is added in the nth second
		want   error
	}{
		"a full path": {func(int) lossCount { return lossCount{1 << 28, 1 << 23} }, nil},
		"bursts":      {func(n int) lossCount { return lossCount{1000, uint32(n % 3 * 300)} }, nil},
		"late packet": {func(n int) lossCount { return lossCount{1000, ^uint32(0)} }, nil},
		"heavy loss":  {func(int) lossCount { return lossCount{1000, 100} }, ErrLossy},
		"and quiet":   {func(int) lossCount { return lossCount{5, 1} }, ErrLossy},
	} {
		synctest.Test(t, func(t *testing.T) {
			var total lossCount
			var n int
			path := &Path{losses: func() lossCount {
				n++
				total = lossCount{total.Sent + test.second(n).Sent, total.Lost + test.second(n).Lost}
				return total
			}}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if err := path.Watch(ctx.Done(), func(uint32) error { return nil }); !errors.Is(err, test.want) {
				t.Errorf("%s: got %v, want %v", name, err, test.want)
			}
		})
	}
}

func FuzzTrial(f *testing.F) {
	f.Add([]byte("llc"))
	f.Add(bytes.Repeat([]byte{askLosses}, 100))
	f.Add(bytes.Repeat([]byte{askEcho}, 100))
	f.Fuzz(func(t *testing.T, requests []byte) {
		var answers bytes.Buffer
		err := answerTrial(struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(requests), &answers}, func() lossCount { return lossCount{} })
		if err == nil && !bytes.Contains(requests, []byte{chosen}) {
			t.Error("chosen without being told so")
		}
		if answers.Len() > len(requests)+8*maxRequests {
			t.Errorf("%d bytes answered with %d", len(requests), answers.Len())
		}
	})
}

package nat

import (
	"context"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// maintain runs Maintain for span on a fake clock, and returns each try's round and start.
func maintain(t *testing.T, span time.Duration, moved <-chan struct{}, addressAt func(time.Duration) byte, try func(n int) error) (rounds []int, starts []time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), span)
	defer cancel()
	begin, traverser := time.Now(), NewTraverser()
	traverser.network.list = func() []netip.Addr {
		return []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, addressAt(time.Since(begin))})}
	}
	traverser.Maintain(ctx, func() <-chan struct{} { return moved }, func(round int) (bool, error) {
		rounds, starts = append(rounds, round), append(starts, time.Since(begin))
		return false, try(len(rounds) - 1)
	})
	return rounds, starts
}

func sameAddress(time.Duration) byte { return 1 }
func alwaysFail(int) error           { return errNoHole }

func TestRetriesBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rounds, starts := maintain(t, 24*time.Hour, nil, sameAddress, alwaysFail)
		for i := 1; i < len(rounds); i++ {
			longest := min(time.Second<<min(i-1, 10), 5*time.Minute)
			if gap := starts[i] - starts[i-1]; rounds[i] != i || gap < longest/2 || gap > longest {
				t.Fatalf("try %d is round %d, after %v", i, rounds[i], gap)
			}
		}
		if len(rounds) < 24*12 {
			t.Errorf("gave up after %d tries", len(rounds))
		}
	})
}

func TestAChangeOfNetworkStartsAfresh(t *testing.T) {
	check := func(t *testing.T, rounds []int, starts []time.Duration) {
		i := slices.Index(rounds[1:], 0) + 1
		if i == 0 || starts[i] < time.Hour || starts[i] > time.Hour+3*time.Second {
			t.Errorf("rounds %v at %v", rounds, starts)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		rounds, starts := maintain(t, 61*time.Minute, nil, func(at time.Duration) byte { return byte(at / time.Hour) }, alwaysFail)
		check(t, rounds, starts)
	})
	synctest.Test(t, func(t *testing.T) {
		moved := make(chan struct{}, 1)
		time.AfterFunc(time.Hour, func() { moved <- struct{}{} })
		rounds, starts := maintain(t, 61*time.Minute, moved, sameAddress, alwaysFail)
		check(t, rounds, starts)
	})
}

// A peer that moves makes the attempt fail, and its relayed carrier is redialled before that ends.
func TestAMoveDuringAnAttemptCountsUnlessAPathWasFound(t *testing.T) {
	for found, want := range map[bool][]int{false: {0, 1, 2, 0}, true: {0, 1, 2, 3}} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			traverser, moved := NewTraverser(), make(chan struct{})
			traverser.network.list = func() []netip.Addr { return nil }
			var rounds []int
			traverser.Maintain(ctx, func() <-chan struct{} { return moved }, func(round int) (bool, error) {
				switch rounds = append(rounds, round); len(rounds) {
				case 3:
					close(moved)
					moved = make(chan struct{})
				case 4:
					cancel()
				}
				return found, errNoHole
			})
			cancel()
			if !slices.Equal(rounds, want) {
				t.Errorf("found %t: rounds %v", found, rounds)
			}
		})
	}
}

func TestOnlyALastingPathWipesOutFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rounds, _ := maintain(t, 10*time.Minute, nil, sameAddress, func(n int) error {
			switch n {
			case 1:
				return ErrBusy
			case 2:
				time.Sleep(steadyAfter / 2)
			case 4:
				time.Sleep(steadyAfter)
			}
			return nil
		})
		if want := []int{0, 1, 1, 2, 3, 1, 2}; !slices.Equal(rounds[:len(want)], want) {
			t.Errorf("rounds %v, want %v first", rounds, want)
		}
	})
}

func TestGateAdmitsByKind(t *testing.T) {
	for kind, want := range map[Kind]int{Cone: maxProbing, Random: 2, Counting: 1} {
		synctest.Test(t, func(t *testing.T) {
			g, entered := newGate(), make(chan *pass, 100)
			for range cap(entered) {
				go func() {
					if p, err := g.enter(t.Context()); err == nil {
						entered <- p
					}
				}()
			}
			if synctest.Wait(); len(entered) != 1 {
				t.Fatalf("%d entered before the NAT was known", len(entered))
			}
			first := <-entered
			first.learn(kind)
			first.leave()
			first.leave()
			if synctest.Wait(); len(entered) != want {
				t.Errorf("behind a %s NAT %d entered, want %d", kind, len(entered), want)
			}
		})
	}
}

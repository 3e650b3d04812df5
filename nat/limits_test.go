package nat

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestProbesAndSocketsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pace, began := NewTraverser().pace, time.Now()
		if pace.WaitN(t.Context(), 257) == nil {
			t.Error("a burst of 257 was let through")
		}
		for range 256 + 1000 {
			_ = pace.Wait(t.Context()) // it fails only with its context
		}
		if took := time.Since(began).Round(time.Millisecond); took != time.Second {
			t.Errorf("a burst and 1,000 more took %s", took)
		}
	})
	cone, counting, random := Mapping{Kind: Cone, Public: public(6000)}, Mapping{Counting, public(6000), 6003, 1}, Mapping{Kind: Random, Public: public(6000)}
	for pair, want := range map[[2]Mapping]int{{random, cone}: 256, {counting, counting}: 128, {cone, random}: 0, {cone, counting}: 0} {
		if got := makePlan(pair[0], pair[1], 1000).sockets; got != want {
			t.Errorf("%s against %s opens %d further sockets, want %d", pair[0].Kind, pair[1].Kind, got, want)
		}
	}
}

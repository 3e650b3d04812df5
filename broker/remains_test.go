package broker

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.com/halfway/broker/message"
)

// A deletion is cut short at each of its commits in turn.
func TestALargeDeletionIsSlicedAndSurvivesACrash(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		const count = 2*slice + 100
		var batch []*message.Message
		for i := range count {
			batch = append(batch, inSession(fmt.Sprint(i%7), "m"))
		}
		for _, victim := range []string{"t", "t/subscriptions/a"} {
			for allowed := 1; allowed <= 3; allowed++ {
				r.create("t", Topic, Settings{MaxMessageBytes: 2 * pieceBytes})
				a := r.create("t/subscriptions/a", Subscription, Settings{Sessions: true})
				r.create("t/subscriptions/b", Subscription, Settings{}, sql("r", "sys.SessionId = '0'", ""))
				r.ok(must(a.Source(Main).AcceptSession("x")).SetState(r.ctx, []byte("state")))
				r.send("t", inSession("1", strings.Repeat("x", pieceBytes)))
				r.send("t", batch...)

				commits, b := 0, r.b
				r.store.set(func() {
					r.store.intercept = func(commit func() error) error {
						if commits++; commits > allowed {
							return errors.New("the power failed")
						}
						if held := b.Usage().StorageBytes; commits < 3 && victim == "t" && held < 100*entryCost {
							r.Errorf("commit %d leaves only %d bytes to release", commits, held)
						}
						return commit()
					}
				})
				r.ok(r.entity(victim).Delete(r.ctx))
				r.store.set(func() { r.store.intercept = nil })
				r.restart()
				r.equal("it is back", r.exists(victim), false)
				if victim != "t" {
					r.drain("t/subscriptions/b", strings.TrimSpace(strings.Repeat("m ", (count+6)/7)))
					r.ok(r.entity("t").Delete(r.ctx))
				}
				keys, _ := r.stored("")
				r.equal("keys left", keys, 1)
			}
		}
	})
}

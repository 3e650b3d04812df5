package broker

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"example.com/halfway/broker/filter"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// damage overwrites a record, and returns the log of a new broker.
func (r *rig) damage(key []byte, value string) string {
	r.b.Close()
	r.overwrite(key, []byte(value))
	var log bytes.Buffer
	r.config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	r.restart()
	return log.String()
}

// startAfresh erases the namespace, since the bodies of lost messages outlast their entities.
func (r *rig) startAfresh() {
	r.b.Close()
	r.ok(Erase(r.ctx, r.store, r.config.Namespace))
	clear(r.claims.paths)
	r.restart()
}

func (r *rig) pageKey(path string, page int64) []byte {
	return appendInt(r.b.keys.record(nil, r.entity(path).id, recordPage), page)
}

// numbers are the words from first to last.
func numbers(first, last int) string {
	var words []string
	for n := first; n <= last; n++ {
		words = append(words, fmt.Sprint(n))
	}
	return strings.Join(words, " ")
}

func TestAPageThatMakesNoSenseCostsOnlyItsMessages(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("q", Queue, Settings{})
		r.create("other", Queue, Settings{})
		r.sendText("other", "x")
		r.sendText("q", numbers(1, 100))
		r.equal("logged", strings.Contains(r.damage(r.pageKey("q", 1), "\xff\xff\xff"), "entity=q from=32 to=63"), true)
		r.damage(r.pageKey("q", 2), "\x00")
		r.restart()
		r.equal("no number is given twice", r.send("q", text("new"))[0], int64(103))
		r.drain("q", numbers(1, 31)+" "+numbers(96, 100)+" new")
		r.notices(must(r.source("q"+dead).Receive(r.ctx, ReceiveAndDelete, 10, 0)), 101, 102)
		r.drain("other", "x")
		r.startAfresh()
	})
}

func TestAnUnreadablePageStopsOnlyItsEntity(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		for _, q := range []string{"before", "q", "after"} {
			r.create(q, Queue, Settings{TTL: time.Hour})
			r.sendText(q, "x")
		}
		r.create("feeder", Queue, Settings{ForwardTo: to("q")})
		r.sendText("q", numbers(2, 70))
		key := r.pageKey("q", 2)
		intact := must(r.store.Get(r.ctx, key))
		r.damage(key, unreadable)

		q := r.entity("q")
		r.refused(fault.Disabled, second(q.Send(r.ctx, text("refused"))))
		r.refused(fault.Disabled, second(r.source("q").Receive(r.ctx, PeekLock, 1, 0)))
		r.refused(fault.Conflict, q.DeleteIfEmpty(r.ctx))
		r.sendText("feeder", "f")
		r.sleep(time.Second)
		r.equal("kept by the forwarder", r.counts("feeder").TransferDeadLetters, 1)
		for _, q := range []string{"before", "after"} {
			r.sendText(q, "y z")
			r.drain(q, "x y z")
		}

		// Nothing of it was overwritten, so it is whole once the disk is.
		r.damage(key, string(intact))
		r.drain("q", "x "+numbers(2, 70))
	})
}

func TestADamagedSubscriptionHoldsItsTopicUntilItIsDeleted(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		const bad, good = "t/subscriptions/bad", "t/subscriptions/good"
		r.create("t", Topic, Settings{})
		r.create(good, Subscription, Settings{})
		rule := func() []byte {
			return append(r.b.keys.numbered(nil, areaDefinitions, r.entity(bad).id), strings.ToLower(filter.DefaultRuleName)...)
		}
		for _, c := range []struct {
			key   func() []byte
			value string
		}{{rule, "{"}, {rule, unreadable}, {func() []byte { return r.pageKey(bad, 0) }, unreadable}} {
			r.create(bad, Subscription, Settings{})
			r.sendText("t", "a")
			r.damage(c.key(), c.value)
			_, err := r.entity("t").Send(r.ctx, text("refused"))
			r.equal("the culprit is named", strings.Contains(fmt.Sprint(err), bad), true)
			r.drain(good, "a")
			r.ok(r.entity(bad).Delete(r.ctx))
			r.sendText("t", "b")
			r.restart()
			r.drain(good, "b")
		}
	})
}

func TestOtherDamagedRecordsCostOnlyThemselves(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		gone, q := r.create("gone", Queue, Settings{}).id, r.create("q", Queue, Settings{Sessions: true}).id
		hub, last := r.create("hub", Hub, Settings{}).id, r.create("last", Queue, Settings{}).id
		r.sendText("gone", "a")
		r.sendText("last", "a")
		r.damage(r.b.keys.record(nil, q, recordCounter), "x")
		r.damage(append(r.b.keys.record(nil, q, recordSession), 's'), "x")
		r.damage(append(r.b.keys.record(nil, hub, recordLog), 0), "x")
		r.damage(r.b.keys.numbered(nil, areaDefinitions, gone), "{")
		r.damage(r.b.keys.numbered(nil, areaDefinitions, last), unreadable)

		r.ok(must(r.source("q").AcceptSession("s")).SetState(r.ctx, []byte("state")))
		r.refused(fault.Disabled, r.entity("hub").CheckSend())
		r.ok(r.entity("hub").Delete(r.ctx))
		for _, path := range []string{"gone", "last"} {
			r.refused(fault.NotFound, second(r.b.Entity(names.MustParse(path))))
			r.create(path, Queue, Settings{})
			r.sendText(path, "b")
			r.restart()
			r.drain(path, "b")
		}
		r.startAfresh()
	})
}

package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

func TestCreationIsRefused(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create("a/b", Queue, Settings{})
		r.create("t", Topic, Settings{})
		r.create("buffer", Buffer, Settings{})
		for _, c := range []struct {
			path     string
			kind     Kind
			settings Settings
			want     fault.Code
		}{
			{"A/B", Topic, Settings{}, fault.Conflict},
			{"a", Queue, Settings{}, fault.Conflict},
			{"a/b/c", Queue, Settings{}, fault.Conflict},
			{subs + "s", Queue, Settings{}, fault.Conflict},
			{"taken", Queue, Settings{}, fault.Conflict},
			{"", Queue, Settings{}, fault.Invalid},
			{"q", "stack", Settings{}, fault.Invalid},
			{"t/s", Subscription, Settings{}, fault.Invalid},
			{subs + strings.Repeat("s", 51), Subscription, Settings{}, fault.Invalid},
			{"none/subscriptions/s", Subscription, Settings{}, fault.NotFound},
			{"a/b/subscriptions/s", Subscription, Settings{}, fault.NotAllowed},
			{"q", Queue, Settings{Lock: 6 * time.Minute}, fault.Invalid},
			{"q", Queue, Settings{TTL: -1}, fault.Invalid},
			{"q", Queue, Settings{AutoDelete: time.Minute}, fault.Invalid},
			{"q", Queue, Settings{Status: "Asleep"}, fault.Invalid},
			{"q", Queue, Settings{MaxMessageBytes: MaxMessageBytes + 1}, fault.Invalid},
			{"q", Queue, Settings{ForwardTo: to("none")}, fault.Invalid},
			{"q", Queue, Settings{ForwardTo: to("q")}, fault.Invalid},
			{"q", Queue, Settings{ForwardDeadLettersTo: to("buffer")}, fault.Invalid},
			{"q", Queue, Settings{ForwardTo: to("t"), Sessions: true}, fault.Invalid},
			{"q", Buffer, Settings{AutoDelete: 11 * time.Minute}, fault.Invalid},
		} {
			if _, err := r.b.Create(r.ctx, names.MustParse(c.path), c.kind, c.settings); fault.CodeOf(err) != c.want {
				r.Errorf("%s %s %+v: got %v, want %s", c.kind, c.path, c.settings, err, c.want)
			}
		}
		r.equal("claims", r.claims.count(), 3)
	})
}

func TestSettingsAndTimesSurvive(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		created := time.Now().UTC()
		q := r.create("Orders/New", Queue, Settings{Partitioned: true, Capacity: 3})
		r.sleep(time.Hour)
		settings := q.Settings()
		r.equal("defaults", settings, Settings{
			Status: Active, MaxBytes: 1 << 30, MaxMessageBytes: 256 << 10, DuplicateWindow: 10 * time.Minute,
			Lock: time.Minute, MaxDeliveries: 10, Partitioned: true,
		})
		r.refused(fault.Invalid, q.Update(r.ctx, Settings{}))
		r.refused(fault.Invalid, q.Update(r.ctx, Settings{Partitioned: true, Sessions: true}))
		settings.Metadata, settings.Express = "<mine>", true
		r.ok(q.Update(r.ctx, settings))
		r.restart()
		want := Info{Path: q.Path(), Kind: Queue, Settings: settings, CreatedAt: created, UpdatedAt: time.Now().UTC()}
		r.equal("listed", must(r.b.Entities(Queue)), []Info{want})
		r.sendText("orders/new", "a")
		r.restart()
		info := must(r.entity("orders/new").Info())
		r.equal("times", []time.Time{info.AccessedAt, info.Counts.OldestAt}, []time.Time{want.UpdatedAt, want.UpdatedAt})
	})
}

func TestRecreatedEntityStartsEmpty(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		old := r.create("q", Queue, Settings{DetectDuplicates: true})
		r.send("q", withID("1", "old"))
		r.ok(old.Delete(r.ctx))
		r.restart()
		r.create("q", Queue, Settings{DetectDuplicates: true})
		r.equal("number", r.send("q", withID("1", "new")), []int64{1})
		r.restart()
		old = r.entity("q")
		r.drain("q", "new")
		r.ok(old.Delete(r.ctx))
		r.create("q", Queue, Settings{})
		r.refused(fault.NotFound, second(old.Send(r.ctx, text("lost"))))
	})
}

func TestIdleEntitiesAreDeleted(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		idle := Settings{AutoDelete: 5 * time.Minute}
		for _, path := range []string{"idle", "sent", "attached", "scheduled"} {
			r.create(path, Queue, idle)
		}
		r.create("t", Topic, idle)
		r.create(subs+"s", Subscription, Settings{})
		alive := func() (paths string) {
			for _, info := range must(r.b.Entities(Queue, Topic)) {
				paths += info.Path.String() + " "
			}
			return paths
		}
		in := r.attach(r.source("attached").Attach, PeekLock, 1)
		r.send("scheduled", later(10*time.Minute, text("")))
		r.sleep(4 * time.Minute)
		r.sendText("sent", "a")
		r.drain(subs+"s", "")
		r.sleep(time.Minute)
		r.equal("at 5 minutes", alive(), "attached scheduled sent t ")
		r.sleep(9 * time.Minute)
		r.equal("at 14 minutes", alive(), "attached scheduled ")
		in.Close()
		r.sleep(5 * time.Minute)
		r.equal("at 19 minutes", alive(), "")
	})
}

func TestBuffers(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		buffer := r.create("b", Buffer, Settings{Capacity: 2, AutoDelete: time.Minute})
		commits := int(r.store.commits.Load())
		r.sendText("b", "a b")
		ctx, cancel := context.WithTimeout(r.ctx, 5*time.Second)
		defer cancel()
		r.refused(fault.Quota, second(buffer.Send(ctx, text("refused"))))
		r.refused(fault.Quota, buffer.SendAsync(nil, text("refused")))
		r.refused(fault.TooLarge, second(buffer.Send(r.ctx, text("never"), text("room"), text("enough"))))
		a := r.lock("b", "a")
		time.AfterFunc(time.Second, func() { r.ok(buffer.Source(Main).Settle(r.ctx, Settlement{Token: a.Token})) })
		r.sendText("b", "c")
		r.drain("b", "b c")
		r.equal("commits", int(r.store.commits.Load()), commits)

		r.sendText("b", "lost")
		r.restart()
		r.sleep(50 * time.Second)
		r.drain("b", "")
		r.sleep(50 * time.Second)
		r.sendText("b", "no renewal")
		start := time.Now()
		r.refused(fault.NotFound, second(r.entity("b").Send(r.ctx, text("waits"))))
		r.equal("until its end", time.Since(start), 10*time.Second)
	})
}

func TestNamespaceBudgets(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.config.Limits = Limits{Entities: 3, StorageBytes: 10_000, BufferedBytes: 10_000, PendingBytes: 1000}
		r.restart()
		one, two, buffer := r.create("one", Queue, Settings{}), r.create("two", Queue, Settings{}), r.create("b", Buffer, Settings{})
		r.refused(fault.Quota, second(r.b.Create(r.ctx, names.MustParse("more"), Queue, Settings{})))
		m := &message.Message{Body: make([]byte, 6000)}
		r.send("b", m)
		r.refused(fault.Quota, second(buffer.Send(r.ctx, m)))
		resume := r.store.stall()
		r.ok(one.SendAsync(nil, m))
		r.refused(fault.Busy, two.SendAsync(nil, text("")))
		resume()
		r.sleep(0)
		r.refused(fault.Quota, second(two.Send(r.ctx, m)))
		must(one.Source(Main).Purge(r.ctx, Selection{}))
		r.send("two", m)
	})
}

func TestParseAddress(t *testing.T) {
	for address, want := range map[string]string{
		"/a/b/": "a/b", "q/$deadletterqueue/": "q/$DeadLetterQueue", "t/Subscriptions/s/$transfer/$DeadLetterQueue": "t/Subscriptions/s" + transferDead,
		"q/$Transfer": "error", "$DeadLetterQueue": "error", "q" + dead + dead: "error",
	} {
		got := "error"
		if path, part, err := ParseAddress(address); err == nil {
			got = path.String() + part.Suffix()
		}
		if got != want {
			t.Errorf("%q is %q, want %q", address, got, want)
		}
	}
}

// slowClaims takes a second for each, as a commit would on a slow disk.
type slowClaims struct{ Names }

func (c slowClaims) Claim(ctx context.Context, path names.Path, kind Kind) error {
	time.Sleep(time.Second)
	return c.Names.Claim(ctx, path, kind)
}

func TestCreationsShareTheirWaitAndKeepToTheLimit(t *testing.T) {
	onOneEngine(t, func(r *rig) {
		r.config.Names, r.config.Limits = slowClaims{r.claims}, Limits{Entities: 5}
		r.restart()
		var creating sync.WaitGroup
		began := time.Now()
		for i := range 8 {
			creating.Go(func() {
				if _, err := r.b.Create(r.ctx, names.MustParse(fmt.Sprint("q", i)), Queue, Settings{}); err != nil && !errors.Is(err, fault.Quota) {
					r.Error(err)
				}
			})
		}
		creating.Wait()
		r.equal("the time taken", time.Since(began), time.Second)
		r.equal("entities and claims", []int{r.b.Usage().Entities, r.claims.count()}, []int{5, 5})
	})
}

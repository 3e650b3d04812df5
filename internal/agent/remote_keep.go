package agent

import (
	"context"
	"errors"
	"sync"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/wait"
	"example.com/halfway/relay"
)

// settleTime is how long a carrier or link must last before its loss is answered
// at once. What fails sooner would fail again.
const settleTime = time.Second

// keep gives a link a carrier whenever it has none, until it ends.
func (r *Remote) keep(link *remoteLink) {
	began := time.Now()
	ctx, cancel := context.WithCancel(r.ctx)
	unguard := r.end.guard(link.Link, link.peer)
	var helpers sync.WaitGroup
	helpers.Go(func() {
		<-link.Done()
		cancel()
	})
	upgrade := sync.OnceFunc(func() {
		if r.end.Upgrader != nil && !link.peer.Node {
			retreat := func(ctx context.Context) error { return r.attach(ctx, link, link.Retreat) }
			helpers.Go(func() { r.end.Upgrader.Upgrade(ctx, link.Link, r.end.Identity.TLS(link.peer.Fingerprint), retreat) })
		}
	})

	var retry backoff
	for link.Err() == nil {
		status := link.Status()
		r.mu.Lock()
		listed, relisted := r.listedLocked(link.instance), r.relisted.next()
		r.changed.light()
		r.mu.Unlock()
		switch {
		case status.Route != relay.RouteNone:
			upgrade()
			attached := time.Now()
			<-status.Changed
			lost := !link.Attached(ctx) && link.Err() == nil
			if lost && !status.Route.Direct() { // the upgrader is less patient
				helpers.Go(func() { r.end.Exchange.Doubt(doubtPatience) })
			}
			if time.Since(attached) > settleTime {
				retry = backoff{}
			} else if lost {
				retry.wait(ctx, nil)
			}
		case !listed:
			link.Abort(fault.New(fault.NoListener, "the listener of /%s has gone", r.path))
		default:
			if err := r.attach(ctx, link, link.Attach); err != nil && ctx.Err() == nil && !errors.Is(err, relay.ErrDirectInUse) {
				r.end.Log.Debug("cannot reach a listener yet", "path", r.path, "error", err)
				r.noteTrouble(err)
				retry.wait(ctx, relisted)
			}
		}
	}

	unguard()
	link.Close(link.Err())
	helpers.Wait()
	r.end.Log.Debug("a link has ended", "path", r.path, "reason", link.Err())
	r.noteTrouble(link.Err())
	wait.Sleep(r.ctx, settleTime-time.Since(began))
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.links, link.instance)
	r.past.count(statusOf(link.Link, link.peer))
	r.keepOneLinkLocked()
}

func (r *Remote) noteTrouble(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trouble = err
	r.changed.light()
}

// attach has adopt move link to a new relayed carrier.
func (r *Remote) attach(ctx context.Context, link *remoteLink, adopt func(context.Context, *relay.Carrier) error) error {
	ctx, cancel := context.WithTimeout(ctx, attachTimeout)
	defer cancel()
	conn, route, err := r.end.Exchange.Introduce(ctx, r.path, link.instance, r.end.Identity.Fingerprint(), r.end.WebSocket)
	if err != nil {
		return err
	}
	carrier, err := relay.SecureAsConsumer(ctx, conn, route, r.end.Identity.TLS(link.peer.Fingerprint))
	if err != nil {
		return err
	}
	return adopt(ctx, carrier)
}

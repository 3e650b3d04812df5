package servicebus

import (
	"slices"
	"sync"

	"example.com/halfway/broker"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/servicebus/convert"
	"example.com/halfway/internal/keys"
)

var headWriters = sync.Pool{New: func() any { return new(codec.Writer) }}

// receiver is a link on which a client receives from a source.
type receiver struct {
	client *Client
	link   *amqp.Link
	source *broker.Source
	feed   *broker.Receiver

	mu      sync.Mutex // keeps granted in step with the link's credit
	granted int        // credit that feed has, or has used for messages on their way here
}

// attacher is a source or a session.
type attacher interface {
	Attach(broker.Mode, broker.Handler) (*broker.Receiver, error)
}

func (c *Client) attachReceiver(link *amqp.Link, a Address) error {
	if err := c.Guard(link, keys.Listen, a); err != nil {
		return err
	}
	source, err := c.source(a)
	if err != nil {
		return err
	}
	r := &receiver{client: c, link: link, source: source}
	for key, value := range link.Filter.Pairs() {
		if key.Is(sessionFilter) {
			return r.acceptSession(value)
		}
	}
	for key := range link.Filter.Pairs() {
		return fault.New(fault.NotAllowed, "a link cannot filter by %.60q; receive from a subscription that has the filter as a rule", key.Text())
	}
	return r.start(source, amqp.Terms{})
}

func (r *receiver) start(from attacher, terms amqp.Terms) (err error) {
	mode := broker.PeekLock
	if r.link.Presettled {
		mode = broker.ReceiveAndDelete
	}
	if r.feed, err = from.Attach(mode, broker.Handler{Deliver: r.deliver, Ended: r.ended}); err != nil {
		return err
	}
	r.link.OnDetach(r.stop)
	r.link.Produce(terms, r)
	r.Ready()
	return nil
}

func (r *receiver) ended(err error) { r.link.Close(DetachError(err)) }

// stop leaves the client its locks, but for those of messages that it never got.
func (r *receiver) stop() {
	r.feed.Close()
	if r.link.Presettled {
		return
	}
	for _, tag := range r.link.Unsent() {
		_ = r.source.SettleAsync(nil, broker.Settlement{Token: tokenOf(tag), Outcome: broker.Release}) // the lock may be gone already
	}
}

// Ready implements amqp.Producer.
func (r *receiver) Ready() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.passCredit()
}

func (r *receiver) passCredit() {
	credit, drain := r.link.Credit()
	if credit != r.granted {
		r.granted += r.feed.AddCredit(credit - r.granted)
	}
	if drain {
		r.feed.Drain(r.drained)
	}
}

func (r *receiver) drained(unused int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.granted -= unused
	r.link.Drained()
	r.passCredit()
}

func (r *receiver) deliver(deliveries []broker.Delivery) bool {
	w := headWriters.Get().(*codec.Writer)
	defer headWriters.Put(w)
	r.mu.Lock()
	defer r.mu.Unlock()
	sent := 0
	r.client.conn.Gather(func() {
		for ; sent < len(deliveries); sent++ {
			d := &deliveries[sent]
			w.Data = w.Data[:0]
			tail := encode(w, r.source, d, !r.client.generic) // the tag has the token too
			if !r.link.Send(tagOf(d.Token), w.Data, tail) {
				return
			}
			d.Spent = r.link.Presettled // or it would come twice, if the link ends half way
		}
	})
	r.granted -= len(deliveries)
	r.passCredit()
	return sent == len(deliveries)
}

// encode is convert.Encode for a delivery from a source.
func encode(w *codec.Writer, source *broker.Source, d *broker.Delivery, withToken bool) (tail []byte) {
	extras := convert.Extras{LockedUntil: d.LockedUntil, Copy: source.Entity().Kind() == broker.Subscription}
	if withToken && d.Token != (broker.Token{}) {
		extras.LockToken = (*[16]byte)(&d.Token)
	}
	return convert.Encode(w, &d.Message, &extras)
}

// tagOf returns a token in the byte order of a .NET GUID, as clients read a tag.
func tagOf(token broker.Token) amqp.Tag {
	slices.Reverse(token[0:4])
	slices.Reverse(token[4:6])
	slices.Reverse(token[6:8])
	return amqp.Tag(token)
}

func tokenOf(tag amqp.Tag) broker.Token { return broker.Token(tagOf(broker.Token(tag))) }

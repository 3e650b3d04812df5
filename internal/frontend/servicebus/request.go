package servicebus

import (
	"net/http"
	"slices"

	"github.com/google/uuid"

	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/fault"
)

// maxReplyBacklog is how much may wait for a client's credit before its requests are refused.
const maxReplyBacklog = 32 << 20

// Request is a message to $cbs or to a management node. It owns its bytes.
type Request struct {
	Address    Address
	Operation  string
	Properties codec.Value // the application properties
	Body       codec.Value
	// Reply takes the reply's body, if it has one: a single value.
	Reply codec.Writer
	// NoContent makes the status of a success 204.
	NoContent bool

	// dashed says how the reply spells its status: as $cbs and Event Hubs do, or as Service Bus does.
	// Some clients read only their own service's.
	dashed      bool
	transaction []byte
	id          codec.Value
	delivery    amqp.Delivery
	replyLink   *amqp.Link
}

// replyLinks are the links on which a connection awaits replies, by node. Client.mu guards them.
type replyLinks map[string][]*amqp.Link

// attachReplies accepts the receiving half of a pair of links to a node.
func (c *Client) attachReplies(link *amqp.Link, node string) {
	c.mu.Lock()
	c.replies[node] = append(c.replies[node], link)
	c.mu.Unlock()
	link.OnDetach(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.replies[node] = slices.DeleteFunc(c.replies[node], func(l *amqp.Link) bool { return l == link }); len(c.replies[node]) == 0 {
			delete(c.replies, node)
		}
	})
	link.Produce(amqp.Terms{Settled: true}, replyProducer{link})
}

// replyProducer has nothing in store: replies wait in their link.
type replyProducer struct{ link *amqp.Link }

func (p replyProducer) Ready() {
	if _, drain := p.link.Credit(); drain {
		p.link.Drained()
	}
}

func (replyProducer) Disposition(sent amqp.Sent, _ *amqp.State) { sent.Settle(amqp.Verdict(nil)) }

// replyLink finds where a reply goes. Clients name the link by its address or by
// its name, or not at all and expect the one in the request's session.
func (c *Client) replyLink(requests *amqp.Link, node, replyTo string) (best *amqp.Link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	bestScore := 0
	for _, link := range c.replies[node] {
		score := 0
		if replyTo != "" && (link.PeerAddress == replyTo || link.Name == replyTo) {
			score = 2
		}
		if link.SharesSession(requests) {
			score++
		}
		if score > bestScore {
			best, bestScore = link, score
		}
	}
	return best
}

// readRequest returns nil if the transfer cannot be answered, having rejected it.
func (c *Client) readRequest(link *amqp.Link, node string, t *amqp.Transfer) *Request {
	var m amqp.Message
	err := m.Parse(t.Keep())
	properties := m.Properties.Items()
	r := &Request{
		Operation: m.ApplicationProperties.Get("operation").Text(), Properties: m.ApplicationProperties, Body: m.Value,
		transaction: t.Transaction, id: properties.Next(), delivery: t.Delivery,
	}
	r.dashed = node == tokenNode || r.Operation == "READ"
	properties.Skip(3)
	r.replyLink = c.replyLink(link, node, properties.Text())
	switch {
	case err != nil:
	case r.replyLink == nil:
		err = fault.New(fault.Invalid, "no link awaits the reply; attach a receiver to %q, and put its address in reply-to", link.Address)
	case c.conn.Backlog() > maxReplyBacklog:
		err = fault.New(fault.Busy, "earlier replies and messages have not been taken; receive them first")
	default:
		return r
	}
	t.Delivery.Settle(amqp.Verdict(WireError(err)))
	return nil
}

// answer settles the request and replies.
func (r *Request) answer(err error) {
	statusKey, descriptionKey, conditionKey := "statusCode", "statusDescription", "errorCondition"
	if r.dashed {
		statusKey, descriptionKey, conditionKey = "status-code", "status-description", "error-condition"
	}
	var w codec.Writer
	properties := w.Composite(amqp.SectionProperties)
	w.Nulls(5)
	w.Value(r.id)
	w.Nulls(7)
	w.End(properties)

	w.Descriptor(amqp.SectionApplicationProperties)
	entries := w.Map()
	status := http.StatusOK
	if r.NoContent {
		status = http.StatusNoContent
	}
	description := http.StatusText(status)
	if err != nil {
		var failure *amqp.Error
		failure, status = translate(err)
		description, r.Reply.Data = failure.Description, nil
		w.String(conditionKey)
		w.Symbol(failure.Condition)
	}
	w.String(statusKey)
	w.Int(int32(status))
	w.String(descriptionKey)
	w.String(description)
	w.End(entries)

	w.Descriptor(amqp.SectionValue)
	if len(r.Reply.Data) == 0 {
		w.Null()
	}
	r.delivery.Settle(amqp.State{Outcome: amqp.Accepted, Transaction: r.transaction})
	r.replyLink.Send(amqp.Tag(uuid.New()), w.Data, r.Reply.Data)
}

package rest

import (
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/gate"
)

// bufferLocks stands for the message in a buffer's X-MS-Lock-Location. Deleting that
// unlocks the message, whereas deleting its Location completes it, as in a queue.
const bufferLocks = "locks"

// settling serves messages/ID/LOCK. The lock alone says which message is meant.
func settling(action schema.Action) func(*request) error {
	return func(x *request) error { return x.settleOne(action, x.segments[2]) }
}

func (x *request) deleteLock() error {
	if x.entity.Kind() == broker.Buffer && x.segments[1] == bufferLocks {
		return x.settleOne(schema.Abandon, x.segments[2])
	}
	return x.settleOne(schema.Complete, x.segments[2])
}

// deleteByNumber completes a message as a buffer's protocol does, or else takes a deferred one.
func (x *request) deleteByNumber() error {
	if x.query.Has("lockid") {
		return x.settleOne(schema.Complete, x.query.Get("lockid"))
	}
	return x.receiveDeferred()
}

func (x *request) settleOne(action schema.Action, token string) error {
	delay, err := x.seconds("delay", 0)
	if err != nil {
		return err
	}
	properties, err := schema.ReadUserProperties(x.r.Header)
	if err != nil {
		return err
	}
	return x.settle(schema.Settlement{
		Action: action, LockTokens: []string{token}, Delay: schema.Duration(delay),
		Reason: x.query.Get("reason"), Description: x.query.Get("description"), Properties: properties,
	})
}

func (x *request) settleMany() error {
	settlement, err := gate.ReadJSON[schema.Settlement](x.w, x.r)
	if err != nil {
		return err
	}
	if count := len(settlement.LockTokens); count == 0 || count > schema.MaxReceiveCount {
		return fault.New(fault.Invalid, "there are %d lockTokens; give from 1 to %d", count, schema.MaxReceiveCount)
	}
	if err := x.settle(settlement); err != nil {
		return err
	}
	return x.nothing()
}

func (x *request) settle(how schema.Settlement) (err error) {
	tokens := make([]broker.Token, len(how.LockTokens))
	for i, text := range how.LockTokens {
		if tokens[i], err = broker.ParseToken(text); err != nil {
			return fault.New(fault.LockLost, "%.60q is not a lock token; use the one that came with the message", text)
		}
	}
	if how.Action == schema.Renew {
		ends, err := x.source.Renew(tokens...)
		if err == nil {
			schema.WriteJSONHeaders(x.w.Header(), schema.BrokerProperties{LockedUntil: schema.Time(ends[0])}, nil)
		}
		return err
	}
	outcome, known := outcomeOf(how.Action)
	if !known {
		return fault.New(fault.Invalid, "%.40q is not an action; choose from complete, abandon, release, defer, dead-letter and renew", how.Action)
	}
	settlements := make([]broker.Settlement, len(tokens))
	for i, token := range tokens {
		settlements[i] = broker.Settlement{
			Token: token, Outcome: outcome, Properties: message.Properties(how.Properties),
			Delay: time.Duration(how.Delay), Reason: how.Reason, Description: how.Description,
		}
	}
	return x.source.Settle(x.r.Context(), settlements...)
}

func outcomeOf(action schema.Action) (outcome broker.Outcome, known bool) {
	outcome, known = map[schema.Action]broker.Outcome{
		schema.Complete: broker.Complete, schema.Abandon: broker.Abandon, schema.Release: broker.Release,
		schema.Defer: broker.Defer, schema.DeadLetter: broker.DeadLetter,
	}[action]
	return outcome, known
}

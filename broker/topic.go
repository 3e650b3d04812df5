package broker

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/halfway/broker/filter"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// routing is the rules of all of a topic's subscriptions. It has a lock of its
// own, so that running filters holds up no other entity.
type routing struct {
	mu    sync.RWMutex // taken before Broker.mu
	index filter.Index[*Entity]

	sql, correlation int // guarded by Broker.mu
}

// lockRoutes takes the lock under which the rules of e, if any, may change.
func (e *Entity) lockRoutes() (unlock func()) {
	routes := e.root().routes
	if routes == nil {
		return func() {}
	}
	routes.mu.Lock()
	return routes.mu.Unlock
}

// match is a rule that matched a message, or failed on it.
type match struct {
	subscription *Entity
	rule         *filter.Rule
	err          error
}

// topicCopy is a copy of a message for one subscription.
type topicCopy struct {
	subscription *Entity
	terms        terms
	patch        []byte
	rewritten    bool
	failed       bool // it is a dead letter
}

// match appends to matches, ordered by subscription and then by rule.
func (r *routing) match(matches []match, m *message.Message) []match {
	r.mu.RLock()
	r.index.Candidates(m, func(rule *filter.Rule, subscription *Entity) {
		if matched, err := rule.Match(m); matched || err != nil {
			matches = append(matches, match{subscription, rule, err})
		}
	})
	r.mu.RUnlock()
	slices.SortFunc(matches, func(x, y match) int {
		if x.subscription != y.subscription {
			return cmp.Compare(x.subscription.id, y.subscription.id)
		}
		return strings.Compare(x.rule.Spec().Name, y.rule.Spec().Name)
	})
	return matches
}

// route returns the copies that p's topic makes of m.
func (p *parcel) route(m *message.Message) []topicCopy {
	m.Stamp = message.Stamp{EnqueuedAt: time.Now()}
	p.matches = p.to.routes.match(p.matches, m)
	start, copyPerRule := len(p.copies), p.to.settings.Load().CopyPerRule
	var served *Entity // the last subscription to get a plain copy
	for _, match := range p.matches {
		settings := match.subscription.settings.Load()
		if !settings.Status.takesSends() {
			continue
		}
		c := topicCopy{subscription: match.subscription, terms: termsOf(m)}
		changed, why, err := match.apply(m)
		switch {
		case err != nil && settings.DropFilterErrors:
			continue
		case err != nil:
			c.failed, c.patch = true, newFrame(&message.Message{Properties: message.Properties{
				{Name: message.RuleName, Value: message.String(match.rule.Spec().Name)},
				{Name: message.DeadLetterReason, Value: message.String(why)},
				{Name: message.DeadLetterDescription, Value: message.String(err.Error())},
			}})
		case changed != nil:
			changed.Body = nil
			c.rewritten, c.patch, c.terms = true, newFrame(changed), termsOf(changed)
			c.terms.session = detach(c.terms.session)
		case served == match.subscription && !copyPerRule && !settings.CopyPerRule:
			continue
		default:
			served = match.subscription
		}
		p.copies = append(p.copies, c)
		if p.bytes += int64(len(c.patch)); p.bytes > MaxSendBytes {
			break // and the send is refused
		}
	}
	p.matches = emptied(p.matches)
	return p.copies[start:]
}

// detach copies a session id that an action may have taken from parcel.id.
func detach(session message.Value) message.Value {
	if session.IsNull() {
		return session
	}
	return message.String(strings.Clone(session.String()))
}

// apply returns what the rule's action, if it has one, makes of m; or else an
// error and its dead-letter reason.
func (x match) apply(m *message.Message) (changed *message.Message, reason string, err error) {
	if x.err != nil || !x.rule.HasAction() {
		return nil, filter.FilterFailed, x.err
	}
	changed, err = x.rule.Apply(m)
	switch {
	case err != nil:
	case changed.Size()-len(changed.Body) > 2*MaxHeaderBytes:
		err = errHeaderTooLarge()
	case tooLong(changed.SessionID):
		err = fault.New(fault.Invalid, "the action made a session id longer than %d characters", MaxIDLength)
	}
	return changed, filter.ActionFailed, err
}

// publish gives l, which has the topic's last number, to its subscriptions.
func (e *Entity) publish(l *letter) {
	e.saveCounter()
	var body ref
	for i := range l.copies {
		c := &l.copies[i]
		subscription := c.subscription
		if subscription.deleted {
			continue
		}
		if body.pack == nil {
			body = e.keep(l.frame)
		}
		subscription.counters.Sent++
		subscription.lastSequence++
		entry, part := subscription.newEntry(l, c.terms, body), Main
		if c.patch != nil {
			entry.setExtra(extras{patch: e.keep(c.patch), rewritten: c.rewritten, deadLetterSource: l.deadLetterSource})
		}
		if !c.failed && entry.session == nil && subscription.settings.Load().Sessions {
			entry.reason = noSession
		}
		if c.failed || entry.reason != noReason {
			part = DeadLetters
			subscription.counters.DeadLettered++
		}
		subscription.Source(part).add(entry)
	}
}

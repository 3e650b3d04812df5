package servicebus

import (
	"context"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/fault"
)

const (
	sessionFilter = "com.microsoft:session-filter"

	// How long a link waits for a free session: unless it says, and at most.
	defaultSessionWait = time.Minute
	maxSessionWait     = 65 * time.Second

	// .NET counts tenths of microseconds from the year 1.
	ticksPerMillisecond = 10_000
	ticksAtUnixEpoch    = 621_355_968_000_000_000
)

type heldSession struct {
	*broker.Session
	source *broker.Source
}

// acceptSession locks the session that a filter names, or waits for any.
func (r *receiver) acceptSession(filter codec.Value) error {
	descriptor, id := filter.Described()
	if id.IsText() {
		session, err := r.source.AcceptSession(id.Text())
		if err != nil {
			return err
		}
		return r.startSession(session, descriptor)
	}
	if !id.IsNull() {
		return fault.New(fault.Invalid, "the session filter is not a string; give a session's id, or null for any")
	}
	wait := defaultSessionWait
	if limit := r.link.Properties.Get("com.microsoft:timeout"); limit.IsInteger() {
		wait = time.Duration(min(limit.Uint(), uint64(maxSessionWait.Milliseconds()))) * time.Millisecond
	}
	ctx, cancel := context.WithCancel(r.client.ctx)
	r.link.OnDetach(cancel)
	r.client.Go(func() {
		session, err := r.source.AcceptNextSession(ctx, wait)
		if err == nil {
			err = r.startSession(session, descriptor)
		}
		if err != nil {
			r.link.Close(WireError(err))
		}
	})
	return nil
}

// startSession answers with the session's id, described only if the request's was:
// each form breaks the clients that use the other.
func (r *receiver) startSession(session *broker.Session, descriptor codec.Value) error {
	c := r.client
	c.mu.Lock()
	c.sessions[r.link] = heldSession{session, r.source}
	c.mu.Unlock()
	r.link.OnDetach(func() {
		session.Close()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.sessions, r.link)
	})

	var filter, properties codec.Writer
	entries := filter.Map()
	filter.Symbol(sessionFilter)
	if !descriptor.IsNull() {
		filter.DescribedBy(descriptor)
	}
	filter.String(session.ID())
	filter.End(entries)
	entries = properties.Map()
	properties.Symbol("com.microsoft:locked-until-utc")
	properties.Long(session.LockedUntil().UnixMilli()*ticksPerMillisecond + ticksAtUnixEpoch)
	properties.End(entries)
	return r.start(session, amqp.Terms{Filter: filter.First(), Properties: properties.First()})
}

// sessionOf returns the session of this connection's that a request is about, or
// nil. Some clients give its id, and others only the name of its link.
func (c *Client) sessionOf(r *Request, source *broker.Source) *broker.Session {
	id, linkName := r.Body.Get("session-id"), r.Properties.Get("associated-link-name")
	c.mu.Lock()
	defer c.mu.Unlock()
	var found *broker.Session
	for link, held := range c.sessions {
		switch named := linkName.Is(link.Name); {
		case held.source != source || id.IsText() && !id.Is(held.ID()):
		case named:
			return held.Session
		case id.IsText():
			found = held.Session
		}
	}
	return found
}

func (m *operation) heldSession() (*broker.Session, error) {
	if session := m.client.sessionOf(m.Request, m.source); session != nil {
		return session, nil
	}
	return nil, fault.New(fault.SessionLockLost, "this connection does not hold that session of %s; accept it again", m.source)
}

func (m *operation) renewSession() error {
	session, err := m.heldSession()
	if err != nil {
		return err
	}
	until, err := session.Renew()
	m.entry("expiration").Timestamp(until)
	return err
}

func (m *operation) getSessionState() error {
	session, err := m.heldSession()
	if err != nil {
		return err
	}
	state, err := session.State(m.client.ctx)
	if w := m.entry("session-state"); state == nil {
		w.Null()
	} else {
		w.Binary(state)
	}
	return err
}

func (m *operation) setSessionState() error {
	session, err := m.heldSession()
	if err != nil {
		return err
	}
	state := m.Body.Get("session-state")
	if state.Kind() != codec.Binary && !state.IsNull() {
		return errField("session-state", "binary or null")
	}
	if len(state.Bytes()) == 0 { // which is how the Go SDK sends nil
		state = codec.Value{}
	}
	if m.transaction != nil {
		return m.plan(func(work *broker.Transaction) error { return work.SetState(session, state.Bytes()) })
	}
	return session.SetState(m.client.ctx, state.Bytes())
}

func (m *operation) listSessions() error {
	since := m.Body.Get("last-updated-time").Time()
	if since.Year() >= 9999 { // the end of time asks for all sessions
		since = time.Time{}
	}
	skip, top := m.page(broker.MaxSessionsListed)
	ids, err := m.source.Sessions(since, skip, top)
	m.NoContent = len(ids) == 0
	m.entry("skip").Int(int32(skip + len(ids)))
	m.entry("sessions-ids").Strings(ids)
	return err
}

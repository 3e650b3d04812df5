package listener

import (
	"cmp"
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
)

// closeTimeout is how long Close waits for consumers to take the last bytes.
const closeTimeout = 5 * time.Second

// Errors for errors.Is.
const (
	// ErrWrongKey: the key is unknown or revoked. ErrExpired and ErrForbidden are
	// for one that has run out, or lacks the right or the path.
	ErrWrongKey  = fault.Unauthorized
	ErrExpired   = fault.Expired
	ErrForbidden = fault.Forbidden
	// ErrNameTaken: something else lives at, above or beneath the path.
	ErrNameTaken = fault.Conflict
)

// Status is an endpoint's links and traffic.
type Status = agent.Status

// Endpoint is this program's registration at a name.
type Endpoint struct {
	path     names.Path
	identity *relay.Identity
	listener *agent.Listener
	release  func()
	workers  sync.WaitGroup // they end with the listener

	// All callers of Shutdown share one drain, which the least patient cuts short.
	draining  context.Context
	cutShort  context.CancelFunc
	closeOnce sync.Once
}

func register(ctx context.Context, c credentials.Credentials, path string, kind wire.Kind, s *settings, handle agent.Handler) (_ *Endpoint, err error) {
	e := &Endpoint{release: func() {}}
	if e.path, err = names.Parse(path); err != nil {
		return nil, err
	}
	if s.httpOnly != "" && kind != wire.KindHTTP {
		return nil, fault.New(fault.Invalid, "%s is for an HTTP target; write the target as http://HOST:PORT", s.httpOnly)
	}
	if s.identityFile != "" {
		if s.link.Identity, err = loadIdentity(s.identityFile); err != nil {
			return nil, err
		}
	}
	session := s.session
	if session == nil {
		if session, err = agent.Connect(c, s.log); err != nil {
			return nil, err
		}
		e.release = session.Close
	}
	end := session.End(s.link)
	s.listen.Kind, e.identity = kind, end.Identity
	if e.listener, err = session.Listen(ctx, end, e.path, s.listen, handle); err != nil {
		e.release()
		return nil, err
	}
	e.draining, e.cutShort = context.WithCancel(context.Background())
	return e, nil
}

func (e *Endpoint) addr() net.Addr { return agent.Addr(e.path.String()) }

func (e *Endpoint) busy() bool {
	return slices.ContainsFunc(e.Status().Links, func(link agent.LinkStatus) bool { return link.Streams > 0 })
}

// Fingerprint identifies this listener's key, for consumers that pin it.
func (e *Endpoint) Fingerprint() string { return e.identity.Fingerprint().String() }

// URL is where callers without an agent find an HTTP endpoint. For others it is "".
func (e *Endpoint) URL() string { return cmp.Or(e.listener.Public(), &wire.PublicAddress{}).URL }

// PublicPort is the HOST:PORT of the endpoint's public port, or "".
func (e *Endpoint) PublicPort() string {
	return cmp.Or(e.listener.Public(), &wire.PublicAddress{}).Port
}

// Registered reports whether the node knows the listener at this moment.
func (e *Endpoint) Registered() bool { return e.listener.Registered() }

// Status reports on the links to consumers.
func (e *Endpoint) Status() Status { return e.listener.Status() }

// Done is closed when the endpoint has been shut down, or its key refused.
func (e *Endpoint) Done() <-chan struct{} { return e.listener.Context().Done() }

// Err is nil until Done is closed, and then net.ErrClosed or the refusal.
func (e *Endpoint) Err() error { return context.Cause(e.listener.Context()) }

// Shutdown takes no new connections, waits until the open ones end or ctx does,
// and gives up the name.
func (e *Endpoint) Shutdown(ctx context.Context) {
	defer context.AfterFunc(ctx, e.cutShort)()
	e.closeOnce.Do(func() {
		e.listener.Shutdown(e.draining)
		e.cutShort()
		e.workers.Wait()
		e.release()
	})
}

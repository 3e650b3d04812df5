package hybrid

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/hybrid/frames"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
	"example.com/halfway/rendezvous"
)

const (
	// maxGrace is how long a control channel may outlive its token: Azure's clients
	// renew theirs just as it expires. A short token gets a tenth of its life.
	maxGrace = 5 * time.Minute
	// farewellTimeout is how long the store has to note that a listener has gone.
	farewellTimeout = 5 * time.Second
)

// listener is an Azure listener whose control channel is on this node.
type listener struct {
	service   *Service
	namespace string
	path      names.Path
	origin    string // of its rendezvous addresses
	tag       string // stands for the id by which senders may choose it
	request   rendezvous.Request
	acceptor  *agent.Acceptor
	abilities

	socket *frames.Conn  // set before ready closes
	ready  chan struct{} // closed when the handshake is done, or has failed
	gone   chan struct{}
	pongs  chan struct{} // holds one token

	// ending is cancelled, with the reason, to send the listener away.
	ending context.Context
	end    context.CancelCauseFunc
	// owing is held for reading by each request that the listener has yet to answer.
	owing sync.RWMutex
	grant atomic.Pointer[keys.Grant]

	// The control channel's reader's.
	instance     string
	registration *rendezvous.Registration
	unwatch      func()
}

func (s *Service) listen(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.workers.Done()
	l, err := s.newListener(r, call)
	if err == nil {
		defer func() { l.acceptor.Shutdown(s.running) }()
		defer close(l.gone)
		defer l.end(nil)
		err = l.register(r.Context(), call.Grant)
	}
	if err != nil {
		s.pauseRefusal(r)
		return err
	}
	if l.socket, err = frames.Accept(w, r, "", &s.pool); err == nil {
		close(l.ready)
		err = l.serve()
	}
	s.Log.Debug("an Azure listener has gone", "path", l.path, "reason", err)
	_, closed := errors.AsType[*frames.Closure](err)
	l.unregister(closed && s.serving.Err() == nil)
	return nil
}

func (s *Service) newListener(r *http.Request, call *gate.Call) (*listener, error) {
	path, err := names.Parse(strings.Join(call.Rest[1:], "/"))
	if err != nil {
		return nil, err
	}
	if err := call.Allow(keys.Listen, path); err != nil {
		return nil, err
	}
	query, end := r.URL.Query(), s.End(call.Namespace)
	l := &listener{
		service: s, namespace: call.Namespace, path: path, tag: tagOf(query.Get(idParameter)),
		origin: "ws" + strings.TrimPrefix(call.Origin(), "http"),
		ready:  make(chan struct{}), gone: make(chan struct{}), pongs: make(chan struct{}, 1),
	}
	l.request = rendezvous.Request{Path: path, Address: call.Caller.Addr().String(), InNode: true, Holder: l}
	l.request.Listen = wire.Listen{Kind: wire.KindHybrid, Fingerprint: end.Identity.Fingerprint(), Shared: true}
	for name, setting := range map[string]*bool{publicParameter: &l.request.Front.Public, listedParameter: &l.request.Listed} {
		if *setting, err = strconv.ParseBool(cmp.Or(query.Get(name), "false")); err != nil {
			return nil, fault.New(fault.Invalid, "%s must be true or false", name)
		}
	}
	if err := l.recognise(r.Header, query.Get(servesParameter)); err != nil {
		return nil, err
	}
	l.ending, l.end = context.WithCancelCause(context.Background())
	l.acceptor = agent.NewAcceptor(end, path, l.serveStream)
	return l, nil
}

// register puts the listener in the registry under a key, in place of any earlier one.
func (l *listener) register(ctx context.Context, grant keys.Grant) error {
	s, request := l.service, l.request
	request.Grant, request.Instance = grant, rand.Text()+l.tag
	request.Grant.Expires = grant.KeyExpires // its tokens are renewed
	s.mu.Lock()
	s.listeners[request.Instance] = l
	s.mu.Unlock()
	previous := l.grant.Swap(&grant)
	registration, err := s.Rendezvous.Listen(ctx, request)
	if err != nil {
		s.forget(request.Instance)
		return err
	}
	if previous != nil {
		l.unregister(true)
	}
	l.instance, l.registration = request.Instance, registration
	l.watch(grant)
	return nil
}

func (s *Service) forget(instance string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.listeners, instance)
}

// unregister frees the name, or keeps it a while for a listener that said no goodbye.
func (l *listener) unregister(goodbye bool) {
	ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
	defer cancel()
	l.unwatch()
	if goodbye {
		_ = l.registration.Remove(ctx) // failing that, the sweeper does it
	} else {
		l.registration.Lose(ctx)
	}
	l.service.forget(l.instance)
}

func (l *listener) watch(grant keys.Grant) {
	if !grant.Expires.IsZero() {
		grant.Expires = grant.Expires.Add(min(time.Until(grant.Expires)/10, maxGrace))
	}
	if !grant.KeyExpires.IsZero() && grant.KeyExpires.Before(grant.Expires) {
		grant.Expires = grant.KeyExpires
	}
	l.unwatch = l.service.Gate.Keys.Watch(grant, l.end)
}

func (l *listener) renew(token string) error {
	grant, err := l.service.Gate.Keys.Verify(l.ending, l.namespace, token)
	if err == nil {
		err = grant.Allow(keys.Listen, l.path)
	}
	if err != nil {
		return err
	}
	if grant.Credential != l.grant.Load().Credential {
		return l.register(l.ending, grant)
	}
	l.unwatch()
	l.watch(grant)
	return nil
}

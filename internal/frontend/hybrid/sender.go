package hybrid

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash/maphash"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/hybrid/frames"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
	"example.com/halfway/rendezvous"
)

// With these a sender chooses among listeners, by the ids that they gave.
const (
	allowedHeader    = "Microsoft-Relay-Allowedlisteners"
	disallowedHeader = "Microsoft-Relay-Disallowedlisteners"
)

// visit is a sender's request, on its way to a listener.
type visit struct {
	w         http.ResponseWriter
	r         *http.Request
	ctx       context.Context // ends with the sender's key, too
	webSocket bool
	anonymous bool
	target    string // the path and query that the listener sees
	id        string // the sender's own, for tracing
	caller    netip.AddrPort
	upload    *upload // nil until the body is read
}

// send serves a sender. Its error is to be answered with.
func (s *Service) send(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	v := &visit{w: w, r: r, webSocket: frames.IsUpgrade(r), target: targetOf(call, r), caller: call.Caller}
	var err error
	if v.anonymous, err = s.authorise(call); err != nil {
		return err
	}
	if call.Leaf != nil && call.Leaf.Kind == wire.KindHTTP {
		s.sendToHTTPTarget(v)
		return nil
	}
	if err := v.check(call); err != nil {
		return err
	}
	if err := s.enter(); err != nil {
		return err
	}
	defer s.workers.Done()
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	defer context.AfterFunc(s.running, func() { cancel(errLeaving()) })()
	leave, err := s.admit(call, v.anonymous, cancel)
	if err != nil {
		return err
	}
	defer leave()
	if v.ctx = ctx; v.webSocket {
		v.id = r.URL.Query().Get(idParameter)
		s.Audit.Info("sender connected", "path", call.Path, "namespace", call.Namespace, "key", call.Grant.KeyName, "from", call.Caller.Addr())
	}
	if call.Leaf.Kind == wire.KindHybrid {
		return s.sendToListener(v, call)
	}
	return s.sendToPort(v, call)
}

func (s *Service) authorise(call *gate.Call) (anonymous bool, err error) {
	endpoint := s.Rendezvous.Endpoint(call.Namespace, call.Path)
	err = call.Allow(keys.Send, call.Path, call.Rest...)
	switch anonymous = err != nil; {
	case endpoint == nil || anonymous && !isPublicByURL(endpoint):
		return false, err
	case !endpoint.Front.Admits(call.Caller.Addr()):
		return false, fault.New(fault.Forbidden, "/%s does not take callers from %s", call.Path, call.Caller.Addr())
	}
	return anonymous, nil
}

// isPublicByURL is false of an endpoint with a public port, which is public there alone.
func isPublicByURL(endpoint *rendezvous.Endpoint) bool {
	return endpoint.Front.Public && endpoint.Kind.Network() == ""
}

func (v *visit) check(call *gate.Call) error {
	switch {
	case call.Leaf == nil:
		return errNoListener(call.Path)
	case call.Leaf.Kind != wire.KindHybrid && call.Leaf.Kind.Network() == "":
		return fault.New(fault.NotAllowed, "/%s is of kind %s, which takes no WebSockets", call.Path, call.Leaf.Kind)
	case v.r.Method == http.MethodConnect:
		return fault.New(fault.NotAllowed, "CONNECT is not relayed; use a WebSocket")
	case slices.Contains(call.Rest, "..") || slices.Contains(call.Rest, "."):
		return fault.New(fault.Invalid, "the path has a dot segment; write it in full")
	case v.webSocket:
		return frames.Check(v.r)
	}
	return nil
}

func errNoListener(path names.Path) error {
	return fault.New(fault.NoListener, "no listener is connected at /%s; start one, or check the name with: halfway ls", path)
}

// admit counts a sender until leave is called. One without a key is counted with
// the node's other such callers, and cut if another needs its place.
func (s *Service) admit(call *gate.Call, anonymous bool, cut context.CancelCauseFunc) (leave func(), err error) {
	if anonymous {
		return s.Callers.Admit(call.Namespace, crowd.Address(call.Caller.Addr()), func() {
			cut(fault.New(fault.Busy, "too many callers without a key are connected; try again later"))
		}).Leave, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.senders[call.Namespace] >= MaxSenders {
		return nil, fault.New(fault.Busy, "namespace %q has its limit of %d senders on this node; try again later", call.Namespace, MaxSenders)
	}
	s.senders[call.Namespace]++
	unwatch := s.whileKeyLasts(call.Grant, cut)
	return func() {
		unwatch()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.senders[call.Namespace]--; s.senders[call.Namespace] == 0 {
			delete(s.senders, call.Namespace)
		}
	}, nil
}

// tagOf ends the instance of a listener with that id, so that every node can steer by it.
func tagOf(id string) string {
	const length = 8
	digest := sha256.Sum256([]byte(strings.ToLower(strings.TrimSpace(id))))
	return "-" + hex.EncodeToString(digest[:length])
}

// steer leaves out the listeners that a sender's headers rule out.
func steer(listeners []*rendezvous.Listener, header http.Header) []*rendezvous.Listener {
	for name, keep := range map[string]bool{allowedHeader: true, disallowedHeader: false} {
		if list := strings.Join(header[name], ","); list != "" {
			named := map[string]bool{}
			for id := range strings.SplitSeq(list, ",") {
				named[tagOf(id)] = true
			}
			listeners = slices.DeleteFunc(listeners, func(l *rendezvous.Listener) bool {
				return named[l.Instance[max(strings.LastIndexByte(l.Instance, '-'), 0):]] != keep
			})
		}
	}
	return listeners
}

func (s *Service) local(instance string) *listener {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listeners[instance]
}

func (s *Service) servingAt(call *gate.Call) []*rendezvous.Listener {
	return slices.DeleteFunc(s.Rendezvous.Listeners(call.Namespace, call.Path), func(l *rendezvous.Listener) bool { return !l.Serving() })
}

// sendToListener tries the listeners in turn, until one has taken the sender.
func (s *Service) sendToListener(v *visit, call *gate.Call) error {
	listeners := s.servingAt(call)
	if len(listeners) == 0 && s.Rendezvous.Directory.Refresh(v.ctx, nil) {
		listeners = s.servingAt(call) // one may just have come to another node
	}
	if len(listeners) == 0 {
		return errNoListener(call.Path)
	}
	if listeners = steer(listeners, v.r.Header); len(listeners) == 0 {
		return fault.New(fault.NotFound, "the request's headers rule out every listener of /%s", call.Path)
	}
	listeners = slices.DeleteFunc(listeners, func(candidate *rendezvous.Listener) bool {
		l := s.local(candidate.Instance)
		return l != nil && !l.mayTake(v.webSocket)
	})
	type rota struct {
		namespace, path string
		webSocket       bool
	}
	turn := s.turns[maphash.Comparable(s.seed, rota{call.Namespace, call.Path.Key(), v.webSocket})%uint64(len(s.turns))].Add(1)
	var failure error
	for i := range uint32(len(listeners)) {
		instance := listeners[(turn+i)%uint32(len(listeners))].Instance
		if l := s.local(instance); l != nil {
			if l.takes(v.ctx, v.webSocket) {
				return l.serveVisit(v)
			}
			continue
		}
		stream, err := s.openLink(v, call, instance)
		if err == nil {
			return v.forward(stream)
		}
		if !errors.Is(err, fault.NotAllowed) {
			failure = err
		}
	}
	return cmp.Or(failure, errUnable(fault.NoListener, call.Path, v.webSocket))
}

func errUnable(code fault.Code, path names.Path, webSocket bool) error {
	if webSocket {
		return fault.New(code, "no listener of /%s takes WebSockets; send it an HTTP request", path)
	}
	return fault.New(code, "no listener of /%s takes HTTP requests; connect with a WebSocket", path)
}

func (l *listener) serveVisit(v *visit) error {
	ctx, cancel := context.WithCancelCause(v.ctx)
	defer cancel(nil)
	defer l.service.whileKeyLasts(*l.grant.Load(), cancel)()
	if v.ctx = ctx; v.webSocket {
		return l.serveWebSocket(v)
	}
	return l.serveRequest(v)
}

package hybrid

import (
	"context"
	"encoding/base64"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/hybrid/frames"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/wait"
)

const (
	// hyco-ws dials again at once when it is refused, so its refusals are delayed.
	refusalPause = time.Second
	maxPauses    = 1024

	// A trial lasts this long, and for as many turns of the listener's event loop.
	trialTime  = 2 * time.Second
	trialPings = 20
)

// abilities is what a listener can be sent. The protocol has no way to say, and
// Microsoft's clients for Node.js each die of what the other is for: hyco-https of
// a WebSocket, hyco-ws of a request's body. So they are known by their handshakes.
type abilities struct {
	noHTTP       bool
	noWebSockets atomic.Bool
	// speaksHTTP is set once it has answered a request, and only then does it get a
	// body on the control channel.
	speaksHTTP atomic.Bool

	// tried is nil unless the listener may be hyco-https. It closes when that is known.
	tried      chan struct{}
	startTrial sync.Once
}

// hyco-ws makes its handshake's key from the time.
var hycoWSKey = regexp.MustCompile(`^13-\d{13}$`)

func isHycoWS(handshake http.Header) bool {
	key, _ := base64.StdEncoding.DecodeString(handshake.Get("Sec-WebSocket-Key"))
	return hycoWSKey.Match(key)
}

// mayBeHycoHTTPS also holds for other programs that use the same WebSocket library.
func mayBeHycoHTTPS(handshake http.Header) bool {
	has := func(name string) bool { return handshake.Get(name) != "" }
	return !has("User-Agent") && !has("Relay-User-Agent") && (has(gate.TokenHeader) || has("Sec-WebSocket-Extensions"))
}

func (a *abilities) recognise(handshake http.Header, stated string) error {
	switch strings.ToLower(stated) {
	case "both":
	case "http":
		a.noWebSockets.Store(true)
	case "websocket":
		a.noHTTP = true
	case "":
		if a.noHTTP = isHycoWS(handshake); !a.noHTTP && mayBeHycoHTTPS(handshake) {
			a.tried = make(chan struct{})
		}
	default:
		return fault.New(fault.Invalid, "%s must be http, websocket or both", servesParameter)
	}
	return nil
}

// mayTake is false if the listener is known not to take such a sender.
func (a *abilities) mayTake(webSocket bool) bool {
	if webSocket {
		return !a.noWebSockets.Load()
	}
	return !a.noHTTP
}

// takes is mayTake, finding out first if there is doubt.
func (l *listener) takes(ctx context.Context, webSocket bool) bool {
	if webSocket && l.tried != nil {
		l.startTrial.Do(func() { go l.trial() })
		select {
		case <-l.tried:
		case <-ctx.Done():
			return false
		}
	}
	return l.mayTake(webSocket) && l.ending.Err() == nil
}

// trial sends the short form of a request, which hyco-https always dials for and
// shows no application. A listener that does not dial is something else. It ends
// with the listener at the latest.
func (l *listener) trial() {
	s := l.service
	m := s.arrange(l, actionRequest)
	l.tell(toListener{Request: &requestMessage{Address: s.address(m, l.path.Escaped(), m.id)}}.frame())
	ctx, cancel := context.WithCancel(l.ending)
	defer cancel()
	go func() {
		defer cancel()
		for range trialPings {
			if l.Probe(ctx) {
				time.Sleep(trialTime / trialPings)
			}
		}
	}()
	const unbounded = time.Duration(1<<63 - 1)
	answer := s.await(ctx, m, unbounded)
	// Other programs leave the library's offer of compression on.
	l.noWebSockets.Store(answer.socket != nil && !answer.compressing)
	close(l.tried)
	if answer.socket != nil {
		dismiss(answer.socket, frames.StatusNormal, "")
	}
}

func (s *Service) pauseRefusal(r *http.Request) {
	if !isHycoWS(r.Header) {
		return
	}
	select {
	case s.pauses <- struct{}{}:
		defer func() { <-s.pauses }()
		wait.Sleep(s.serving, refusalPause)
	default:
	}
}

package hybrid

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/hybrid/frames"
	"example.com/halfway/internal/wait"
	"example.com/halfway/rendezvous"
)

// serve reads the control channel until it ends.
func (l *listener) serve() error {
	defer l.socket.Close()
	defer context.AfterFunc(l.service.running, l.socket.Close)()
	defer context.AfterFunc(l.service.serving, func() {
		l.owing.Lock()
		defer l.owing.Unlock()
		l.end(errLeaving())
	})()
	defer context.AfterFunc(l.ending, func() {
		status, cause := frames.StatusPolicy, context.Cause(l.ending)
		if fault.Retryable(cause) {
			status = frames.StatusGoingAway
		}
		l.socket.Goodbye(status, cause.Error())
	})()
	l.socket.SetSilence(idleTimeout)
	l.socket.OnPong = func() {
		wait.Nudge(l.pongs)
	}
	for {
		message, err := readMessage(l.socket)
		switch {
		case errors.Is(err, fault.Invalid):
			l.end(err)
			continue
		case err != nil:
		case message.Response != nil:
			err = l.answered(message.Response)
		case message.Renewal != nil:
			if err := l.renew(message.Renewal.Token); err != nil {
				l.end(err)
			}
		}
		if closure, ok := errors.AsType[*frames.Closure](err); ok {
			l.socket.Goodbye(closure.Status(), "")
		}
		if err != nil {
			return err
		}
	}
}

// readMessage returns a listener's next text message. hyco-https sends an empty
// binary one after an answer that it said has no body.
func readMessage(socket *frames.Conn) (message fromListener, err error) {
	for op := frames.Binary; op != frames.Text; {
		if op, err = socket.NextMessage(); err != nil {
			return message, err
		}
	}
	encoded, err := socket.ReadAll(2 * maxControl)
	if err != nil {
		return message, err
	}
	if err := json.Unmarshal(encoded, &message); err != nil {
		return message, fault.New(fault.Invalid, "a message is not the protocol's JSON, or is longer than %d KiB: %w", 2*maxControl>>10, err)
	}
	return message, nil
}

// answered reads a response's body whole, so that a slow sender holds up no other.
func (l *listener) answered(message *responseMessage) error {
	var body []byte
	if message.Body {
		_, err := l.socket.NextMessage()
		if err == nil {
			body, err = l.socket.ReadAll(maxControl)
		}
		if err != nil {
			return err
		}
	}
	l.speaksHTTP.Store(true)
	m := l.service.take(message.RequestID, actionRequest, l)
	if m == nil {
		return nil
	}
	response, err := message.response()
	if err == nil && len(body) > maxControl {
		err = errors.New("a body of more than 64 KiB must go to the rendezvous address")
	}
	if err != nil {
		m.reply <- reply{err: l.errBadAnswer(err)}
		return nil
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	m.reply <- reply{response: response}
	return nil
}

func (l *listener) errBadAnswer(cause error) error {
	return fault.New(fault.TargetRefused, "the answer of the listener of /%s is not usable: %w", l.path, cause)
}

// tell writes to the control channel. A failure ends the channel, and so the wait for a reply.
func (l *listener) tell(message ...frames.Frame) {
	select {
	case <-l.ready:
	case <-l.gone:
		return
	}
	// A listener that sends pongs and reads nothing would hold its senders for ever.
	defer time.AfterFunc(idleTimeout, l.socket.Close).Stop()
	if l.socket.Send(message...) != nil && l.ending.Err() == nil {
		l.socket.Close()
	}
}

// Offer implements rendezvous.Holder.
func (l *listener) Offer(_ string, offer rendezvous.Offer) {
	l.acceptor.Offer(offer.Ticket, offer.Peer)
}

// Probe implements rendezvous.Holder.
func (l *listener) Probe(ctx context.Context) bool {
	select {
	case <-l.pongs:
	default:
	}
	go l.tell(frames.Ping())
	select {
	case <-l.pongs:
		return true
	case <-l.gone:
	case <-ctx.Done():
	}
	return false
}

// Dropped implements rendezvous.Holder.
func (l *listener) Dropped(string) {
	l.end(fault.New(fault.Unavailable, "the registration has ended; listen again"))
}

package hybrid

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/hybrid/frames"
)

// meeting is a sender who waits for a listener. Whoever takes it out of the
// service's map must send its one reply.
type meeting struct {
	id       string
	action   string
	listener *listener
	reply    chan reply // holds one
}

// reply has one of socket, response and err set.
type reply struct {
	socket      *frames.Conn   // the listener has dialled
	protocol    string         // the one that it chose
	compressing bool           // it offered to
	response    *http.Response // it has answered on the control channel, or rejected a WebSocket
	err         error
}

func (s *Service) arrange(l *listener, action string) *meeting {
	m := &meeting{id: uuid.NewString(), action: action, listener: l, reply: make(chan reply, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.meetings[m.id] = m
	return m
}

// take returns the meeting if it still waits for a reply. by, unless nil, must be its listener.
func (s *Service) take(id, action string, by *listener) *meeting {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.meetings[id]
	if m == nil || m.action != action || by != nil && m.listener != by {
		return nil
	}
	delete(s.meetings, id)
	return m
}

// ticket is the credential of a rendezvous address: NODE.MEETING.SIGNATURE.
func (s *Service) ticket(id, action string) string {
	const signatureLength = 18
	mac := hmac.New(sha256.New, s.secret)
	_, _ = io.WriteString(mac, action+id)
	return s.Node + "." + id + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:signatureLength])
}

// address is where the listener meets the sender of target, which may have a query.
func (s *Service) address(m *meeting, target, traceID string) string {
	separator := "?"
	if strings.Contains(target, "?") {
		separator = "&"
	}
	return m.listener.origin + "/" + Segment + strings.ReplaceAll(target, "#", "%23") + separator + actionParameter + "=" + m.action +
		"&" + idParameter + "=" + url.QueryEscape(traceID) + "&" + ticketParameter + "=" + s.ticket(m.id, m.action)
}

// await returns the listener's reply, or why there is none.
func (s *Service) await(ctx context.Context, m *meeting, limit time.Duration) reply {
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	var err error
	select {
	case answer := <-m.reply:
		return answer
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-m.listener.gone:
		err = fault.New(fault.NoListener, "the listener of /%s left before it answered; try again", m.listener.path)
	case <-timeout.C:
		err = fault.New(fault.Timeout, "the listener of /%s did not answer within %s", m.listener.path, limit)
	}
	if s.take(m.id, m.action, nil) == nil {
		return <-m.reply
	}
	return reply{err: err}
}

// arrive answers a listener that dials a rendezvous address.
func (s *Service) arrive(w http.ResponseWriter, r *http.Request, query url.Values) error {
	ticket, action := query.Get(ticketParameter), query.Get(actionParameter)
	parts := strings.Split(ticket, ".")
	unknown := fault.New(fault.Forbidden, "the rendezvous address is unknown, used or expired")
	switch {
	case len(parts) != 3:
		return unknown
	case parts[0] != s.Node:
		s.PassTo(parts[0], w, r)
		return nil
	case !hmac.Equal([]byte(ticket), []byte(s.ticket(parts[1], action))):
		return unknown
	}
	rejection, err := rejectionIn(query)
	if err != nil {
		return err
	}
	m := s.take(parts[1], action, nil)
	switch {
	case m == nil && action == actionAccept:
		return unknown
	case m != nil && rejection != nil:
		m.reply <- reply{response: rejection}
		(&visit{w: w, r: r}).respond(&http.Response{StatusCode: http.StatusGone, Header: http.Header{}, Body: http.NoBody})
		return nil
	}
	answer := reply{compressing: r.Header.Get("Sec-WebSocket-Extensions") != ""}
	if chosen := frames.Protocols(r.Header); len(chosen) > 0 {
		answer.protocol = chosen[0]
	}
	if answer.socket, err = frames.Accept(w, r, answer.protocol, &s.pool); err != nil {
		answer.err = fault.New(fault.NoListener, "the listener's connection failed: %w", err)
	}
	if m != nil {
		m.reply <- answer
	} else if err == nil {
		// A refusal would end hyco-https, so any sender could by leaving before a long answer.
		dismiss(answer.socket, frames.StatusGoingAway, "the sender has left")
	}
	return nil
}

// rejectionIn returns what a listener wants its sender refused with, or nil.
func rejectionIn(query url.Values) (*http.Response, error) {
	if !query.Has(statusParameter) {
		return nil, nil
	}
	status, _ := strconv.Atoi(query.Get(statusParameter))
	if status < 200 || status > 599 {
		return nil, fault.New(fault.Invalid, "%s must be between 200 and 599", statusParameter)
	}
	return &http.Response{StatusCode: status, Status: query.Get(descriptionParameter), Header: http.Header{}, Body: http.NoBody}, nil
}

// dismiss closes a socket that nobody else reads.
func dismiss(socket *frames.Conn, status int, reason string) {
	defer socket.Close()
	socket.Goodbye(status, reason)
	for {
		if _, err := socket.NextMessage(); err != nil {
			return
		}
	}
}

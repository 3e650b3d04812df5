package rest

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/atom"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/gate"
)

// A session's lock token here is the broker's, a dot and the session's id in
// base64, so that any id fits in one segment of a URL and the front end keeps nothing.
func lockOf(session *broker.Session) schema.Session {
	token := session.Token().String() + "." + base64.RawURLEncoding.EncodeToString([]byte(session.ID()))
	return schema.Session{ID: session.ID(), LockToken: token, LockedUntil: schema.Time(session.LockedUntil())}
}

func (x *request) session() (*broker.Session, error) {
	text, encoded, _ := strings.Cut(x.segments[1], ".")
	token, tokenErr := broker.ParseToken(text)
	id, idErr := base64.RawURLEncoding.DecodeString(encoded)
	if tokenErr != nil || idErr != nil {
		return nil, fault.New(fault.SessionLockLost, "%.60q is not a session's lock token; get one with POST %s", x.segments[1], x.url("/sessions"))
	}
	return x.source.Session(string(id), token)
}

func (x *request) listSessions() error {
	skip, top, err := atom.Page(x.query)
	if err != nil {
		return err
	}
	ids, err := x.source.Sessions(time.Time{}, skip, min(top, broker.MaxSessionsListed))
	if err != nil {
		return err
	}
	return gate.WriteJSON(x.w, http.StatusOK, append([]string{}, ids...))
}

func (x *request) acceptSession() error {
	p, err := x.startPoll(x.serving)
	if err != nil {
		return err
	}
	defer p.stop()
	var session *broker.Session
	if x.query.Has("id") {
		session, err = x.source.AcceptSession(x.query.Get("id"))
	} else {
		session, err = x.source.AcceptNextSession(p.ctx, p.wait)
	}
	if errors.Is(err, fault.Timeout) {
		return x.nothingCame(p)
	} else if err != nil {
		return err
	}
	lock := lockOf(session)
	x.w.Header().Set("Location", x.url("/sessions/"+lock.LockToken))
	return gate.WriteJSON(x.w, http.StatusCreated, lock)
}

func (x *request) renewSession() error {
	session, err := x.session()
	if err == nil {
		_, err = session.Renew()
	}
	if err != nil {
		return err
	}
	return gate.WriteJSON(x.w, http.StatusOK, lockOf(session))
}

func (x *request) closeSession() error {
	session, err := x.session()
	if err == nil {
		session.Close()
	}
	return err
}

func (x *request) sessionState() error {
	session, err := x.session()
	if err != nil {
		return err
	}
	if _, err := x.tenant.readable(); err != nil {
		return err
	}
	state, err := session.State(x.r.Context())
	if err != nil {
		return err
	}
	if state == nil {
		return x.nothing()
	}
	x.w.Header().Set("Content-Type", "application/octet-stream")
	return x.answer(http.StatusOK, state)
}

func (x *request) setSessionState() error {
	session, err := x.session()
	if err != nil {
		return err
	}
	if x.r.Method == http.MethodDelete {
		return session.SetState(x.r.Context(), nil)
	}
	return x.withBody("state", x.entity.MaxBodyBytes(), func(state, _ []byte) error { return session.SetState(x.r.Context(), state) })
}

package console

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/wire"
)

// Addresses of the API for signing in. Both take a POST.
const (
	LinksPath   = wire.APIPrefix + "console/links"
	SessionPath = wire.APIPrefix + "console/session"
)

const (
	linkLife    = 2 * time.Minute
	sessionLife = 8 * time.Hour
)

// Link signs a browser in, once.
type Link struct {
	Admin string `json:"admin"` // the address of the node's admin port
	Code  string `json:"code"`
}

// IsLocal reports whether the link leads to loopback.
func (l Link) IsLocal() bool {
	host, port, _ := net.SplitHostPort(l.Admin)
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil && (host == "localhost" || net.ParseIP(host).IsLoopback())
}

// Sessions trades a key or a link for a token that expires, so that the browser
// keeps no key. Nothing is stored of a session, which therefore works on any node.
type Sessions struct {
	Keys        *keys.Keyring
	Audit       *slog.Logger
	Node, Admin string // this node's id and admin address
	PassTo      func(node string, w http.ResponseWriter, r *http.Request)

	mu    sync.Mutex
	links map[string]pendingLink // by credential, which bounds them: a key has one at a time
}

type pendingLink struct {
	code, token string
	expires     time.Time
}

// Register adds the API's routes.
func (s *Sessions) Register(mux *http.ServeMux) {
	s.links = map[string]pendingLink{}
	mux.Handle("POST "+LinksPath, gate.Handler(s.makeLink))
	mux.Handle("POST "+SessionPath, gate.Handler(s.signIn))
}

func sessionToken(keyName, secret string) string {
	return sas.Sign("sb://console/"+sas.HolderAudience, keyName, secret, time.Now().Add(sessionLife))
}

func (s *Sessions) makeLink(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	if err := call.Allow(keys.Manage, call.Grant.Path); err != nil {
		return err
	}
	// Reveal refuses a caller whose token is narrower or shorter-lived than its key.
	key, err := s.Keys.Reveal(r.Context(), call.Grant, call.Grant.KeyName)
	if err != nil {
		return err
	}
	now := time.Now()
	link := pendingLink{s.Node + "." + rand.Text(), sessionToken(keys.QualifiedName(call.Namespace, key.Name), key.Secrets[0].Value), now.Add(linkLife)}
	s.mu.Lock()
	maps.DeleteFunc(s.links, func(_ string, old pendingLink) bool { return now.After(old.expires) })
	s.links[call.Grant.Credential] = link
	s.mu.Unlock()
	s.Audit.Info("console link made", "namespace", call.Namespace, "key", key.Name, "from", call.Caller.Addr())
	return gate.WriteJSON(w, http.StatusCreated, Link{s.Admin, link.code})
}

func (s *Sessions) redeem(code string) (token string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for credential, link := range s.links {
		if subtle.ConstantTimeCompare([]byte(link.code), []byte(code)) == 1 && time.Now().Before(link.expires) {
			delete(s.links, credential)
			return link.token, nil
		}
	}
	return "", fault.New(fault.Unauthorized, "the link has been used or has expired; get another with: halfway console")
}

// signIn takes a connection string, an invite, or a link's code with its node in the query.
func (s *Sessions) signIn(w http.ResponseWriter, r *http.Request, call *gate.Call) error {
	if node := r.URL.Query().Get("node"); node != "" && node != s.Node {
		s.PassTo(node, w, r)
		return nil
	}
	given, err := gate.ReadJSON[struct{ Secret, Code string }](w, r)
	if err != nil {
		return err
	}
	var token string
	if given.Code != "" {
		token, err = s.redeem(given.Code)
	} else {
		token, err = tokenOf(given.Secret)
	}
	if err == nil {
		err = s.admit(r.Context(), call, token)
	}
	if err != nil {
		return err
	}
	return gate.WriteJSON(w, http.StatusCreated, map[string]string{"token": token})
}

// admit makes the token the call's own, so that a refusal is audited with its key or its cause.
func (s *Sessions) admit(ctx context.Context, call *gate.Call, token string) error {
	if call.Grant, call.Refusal = s.Keys.Verify(ctx, "", token); call.Refusal == nil {
		call.Namespace = call.Grant.Namespace
	}
	if err := call.Allow(keys.Manage, call.Grant.Path); err != nil {
		return err
	}
	s.Audit.Info("console signed in", "namespace", call.Namespace, "key", call.Grant.KeyName, "from", call.Caller.Addr())
	return nil
}

func tokenOf(pasted string) (string, error) {
	pasted = strings.Trim(pasted, "\uFEFF\"' \t\r\n")
	connection, err := sas.ParseConnection(pasted)
	if sas.IsInvite(pasted) {
		var invite sas.Invite
		invite, err = sas.ParseInvite(pasted)
		connection = invite.Connection
	}
	if err != nil || connection.Token != "" {
		return connection.Token, err
	}
	return sessionToken(connection.KeyName, connection.Secret), nil
}

package httptarget

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
	"sync/atomic"
	"unicode"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/text/unicode/norm"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/httplink"
)

// Passwords are the users whom basic authentication admits.
type Passwords struct {
	users map[string]*account
	// decoy stands in for an unknown user, so that refusals take equally long.
	decoy   *account
	hashing chan struct{} // held during bcrypt, so that guesses take one core at most
}

type account struct {
	hash []byte // bcrypt's, or nil
	// known is the digest of the password, once that is known.
	known atomic.Pointer[[sha256.Size]byte]
}

func digest(password string) *[sha256.Size]byte {
	return new(sha256.Sum256(norm.NFC.Bytes([]byte(password))))
}

// ParsePasswords reads lines of USER:PASSWORD. A password may be a bcrypt hash, as
// `htpasswd -B` writes it. Errors quote nothing of the text.
func ParsePasswords(text string) (*Passwords, error) {
	p := &Passwords{users: map[string]*account{}, decoy: &account{}, hashing: make(chan struct{}, 1)}
	p.decoy.known.Store(digest(rand.Text()))
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		user, password, _ := strings.Cut(line, ":")
		user, password = norm.NFC.String(strings.TrimSpace(user)), strings.TrimSpace(password)
		a := &account{}
		_, notBcrypt := bcrypt.Cost([]byte(password))
		switch {
		case user == "" || password == "" || strings.ContainsFunc(line, unicode.IsControl):
			return nil, fault.New(fault.Invalid, "line %d is not USER:PASSWORD", i+1)
		case p.users[user] != nil:
			return nil, fault.New(fault.Invalid, "line %d repeats a user; keep one of the lines", i+1)
		case notBcrypt == nil:
			a.hash, p.decoy.hash = []byte(password), []byte(password)
		case password[0] == '$' && strings.Count(password, "$") >= 3 || strings.HasPrefix(password, "{SHA}") || strings.HasPrefix(password, "{SSHA}"):
			return nil, fault.New(fault.Invalid, "line %d has a hash that is not bcrypt; make it with: htpasswd -B", i+1)
		default:
			a.known.Store(digest(password))
		}
		p.users[user] = a
	}
	if len(p.users) == 0 {
		return nil, fault.New(fault.Invalid, "it names no user; write lines of USER:PASSWORD")
	}
	return p, nil
}

func (p *Passwords) admits(ctx context.Context, user, password string) bool {
	a, given := p.users[user], digest(password)
	if a == nil {
		a = p.decoy
	}
	if known := a.known.Load(); known != nil && subtle.ConstantTimeCompare(known[:], given[:]) == 1 {
		return true
	}
	if a.hash == nil {
		return false
	}
	select {
	case p.hashing <- struct{}{}:
		defer func() { <-p.hashing }()
	case <-ctx.Done():
		return false
	}
	if bcrypt.CompareHashAndPassword(a.hash, []byte(password)) != nil || a == p.decoy {
		return false
	}
	a.known.Store(given)
	return true
}

// Guard returns a transport that passes on only the requests of these users, with
// the user's name in place of the password.
func (p *Passwords) Guard(realm string, next httplink.Transport) httplink.Transport {
	return &guard{p, next, `Basic realm="` + realm + `", charset="UTF-8"`}
}

type guard struct {
	*Passwords
	next      httplink.Transport
	challenge string
}

func (g *guard) RoundTrip(ctx context.Context, request *httplink.Request) (*httplink.Response, error) {
	user, password, given := (&http.Request{Header: request.Header}).BasicAuth()
	if user = norm.NFC.String(user); !given || !g.admits(ctx, user, password) {
		response := plainResponse(http.StatusUnauthorized, "This needs a user name and a password.")
		response.Header.Set("WWW-Authenticate", g.challenge)
		return response, nil
	}
	request.Header.Del("Authorization")
	request.Header.Set(httplink.ForwardedUser, user)
	return g.next.RoundTrip(ctx, request)
}

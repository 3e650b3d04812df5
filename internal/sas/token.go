// Package sas reads and writes credentials in Azure's formats: shared-access
// tokens and connection strings, and the invite that wraps one.
package sas

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"strconv"
	"strings"
	"time"

	"example.com/halfway/internal/fault"
)

const (
	// Scheme is the word that starts every token.
	Scheme = "SharedAccessSignature"
	// MaxTokenLength bounds a token before any of it is parsed.
	MaxTokenLength = 8 << 10
	// HolderAudience is the path of a token that only proves, for a few minutes,
	// that the caller holds the key. What it opens lasts as long as the key does.
	HolderAudience = "$key"
	// LentSuffix ends the resource of a token that was made to be handed on. It is
	// signed, so the bearer cannot remove it.
	LentSuffix = "?lent"

	maxExpiry = 253402300799 // the end of the year 9999
)

// Token is a parsed, not yet verified, token.
type Token struct {
	KeyName string
	// Audience is the unescaped path that the token covers, without outer slashes.
	Audience string
	Expires  time.Time
	Lent     bool // see LentSuffix
	// ForRequest is set if the resource is the URL of a request to the admin API, query
	// and all. Azure's admin clients for Go and JavaScript sign one for each request.
	ForRequest bool

	signed    string // the resource and the expiry, exactly as they were sent
	signature []byte
}

// Sign makes a token for the resource URI and everything beneath it.
func Sign(resource, keyName, secret string, expires time.Time) string {
	sr, se := url.QueryEscape(resource), strconv.FormatInt(expires.Unix(), 10)
	sig := base64.StdEncoding.EncodeToString(mac(secret, sr+"\n"+se))
	return Scheme + " sr=" + sr + "&sig=" + url.QueryEscape(sig) + "&se=" + se + "&skn=" + url.QueryEscape(keyName)
}

func mac(secret, text string) []byte {
	h := hmac.New(sha256.New, []byte(secret))
	h.Write([]byte(text))
	return h.Sum(nil)
}

// IsToken reports whether a header's value is meant as a token.
func IsToken(text string) bool {
	return len(text) >= len(Scheme) && strings.EqualFold(text[:len(Scheme)], Scheme)
}

// ParseToken reads a token. Its errors never quote the input.
func ParseToken(text string) (Token, error) {
	malformed := func(why string) (Token, error) {
		return Token{}, fault.New(fault.Unauthorized, "the token %s; make one with: halfway token PATH", why)
	}
	if len(text) > MaxTokenLength {
		return malformed("is too long")
	}
	if !IsToken(text) {
		return malformed("does not start with " + Scheme)
	}
	var sr, sig, se, skn string
	for field := range strings.SplitSeq(strings.TrimSpace(text[len(Scheme):]), "&") {
		switch name, value, _ := strings.Cut(field, "="); name {
		case "sr":
			sr = value
		case "sig":
			sig = value
		case "se":
			se = value
		case "skn":
			skn = value
		}
	}
	if sr == "" || sig == "" || se == "" || skn == "" {
		return malformed("lacks one of sr, sig, se and skn")
	}
	seconds, err := strconv.ParseInt(se, 10, 64)
	if err != nil || seconds < 0 {
		return malformed("has an expiry that is not a number of seconds")
	}
	token := Token{Expires: time.Unix(min(seconds, maxExpiry), 0), Lent: strings.HasSuffix(sr, url.QueryEscape(LentSuffix)), signed: sr + "\n" + se}
	// Not QueryUnescape: some clients leave base64's plus signs as they are.
	if sig, err = url.PathUnescape(sig); err == nil {
		token.signature, err = base64.StdEncoding.DecodeString(sig)
	}
	if err != nil {
		return malformed("has a signature that is not base64")
	}
	if token.KeyName, err = url.QueryUnescape(skn); err != nil {
		return malformed("has a badly escaped key name")
	}
	var query string
	if token.Audience, query, err = splitResource(sr); err != nil {
		return malformed("has a badly escaped resource")
	}
	token.ForRequest = strings.Contains("&"+query, "&api-version=")
	return token, nil
}

// splitResource drops the scheme and host, on which Azure's clients disagree.
func splitResource(sr string) (audience, query string, _ error) {
	resource, err := url.QueryUnescape(sr)
	if err != nil {
		return "", "", err
	}
	resource, query, _ = strings.Cut(resource, "?")
	if _, rest, found := strings.Cut(resource, "://"); found {
		resource = rest
	}
	_, path, _ := strings.Cut(resource, "/")
	path, err = url.PathUnescape(path)
	return strings.Trim(path, "/"), query, err
}

// SignedWith reports whether secret made the token.
func (t Token) SignedWith(secret string) bool {
	return hmac.Equal(t.signature, mac(secret, t.signed))
}

package hybrid

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"example.com/halfway/internal/frontend/hybrid/frames"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/sas"
	"example.com/halfway/internal/wire"
)

// Query parameters. Azure's clients hide any with this prefix from applications.
const (
	parameterPrefix      = "sb-hc-"
	actionParameter      = "sb-hc-action"
	idParameter          = "sb-hc-id"
	statusParameter      = "sb-hc-statusCode"
	descriptionParameter = "sb-hc-statusDescription"

	// These are Halfway's own.
	ticketParameter = "sb-hc-ticket"
	servesParameter = "sb-hc-serves"
	publicParameter = "sb-hc-public"
	listedParameter = "sb-hc-listed"

	actionListen, actionConnect, actionAccept, actionRequest = "listen", "connect", "accept", "request"
)

// maxControl is the most that Azure's listeners take in one message on the control
// channel, and the longest body that they send there.
const maxControl = 64 << 10

// toListener has one of its fields set.
type toListener struct {
	Accept  *acceptMessage  `json:"accept,omitempty"`
	Request *requestMessage `json:"request,omitempty"`
}

type acceptMessage struct {
	Address string            `json:"address"`
	ID      string            `json:"id"`
	Headers map[string]string `json:"connectHeaders"`
	Remote  *remoteEndpoint   `json:"remoteEndpoint,omitempty"`
}

// requestMessage is in its short form without Details, which then follow at Address.
type requestMessage struct {
	Address string `json:"address"`
	*Details
}

// Details describe an HTTP request.
type Details struct {
	ID      string            `json:"id"`
	Target  string            `json:"requestTarget"`
	Method  string            `json:"method"`
	Headers map[string]string `json:"requestHeaders"`
	Body    bool              `json:"body"` // never left out: .NET tells the two forms apart by it
	Remote  *remoteEndpoint   `json:"remoteEndpoint,omitempty"`
}

type remoteEndpoint struct {
	Address string `json:"address"`
	Port    uint16 `json:"port"`
}

func remoteOf(caller netip.AddrPort) *remoteEndpoint {
	if !caller.IsValid() {
		return nil
	}
	return &remoteEndpoint{caller.Addr().String(), caller.Port()}
}

func (m toListener) frame() frames.Frame {
	encoded, _ := json.Marshal(m) // every field can be
	return frames.Frame{Opcode: frames.Text, Payload: encoded}
}

type fromListener struct {
	Response *responseMessage `json:"response"`
	Renewal  *struct {
		Token string `json:"token"`
	} `json:"renewToken"`
}

type responseMessage struct {
	RequestID   string                 `json:"requestId"`
	Status      json.Number            `json:"statusCode"` // quoted or not
	Description string                 `json:"statusDescription"`
	Headers     map[string]headerValue `json:"responseHeaders"`
	Body        bool                   `json:"body"`
}

// headerValue is a string, a number or a list of them: listeners in JavaScript send all three.
type headerValue []string

func (v *headerValue) UnmarshalJSON(encoded []byte) error {
	items := []json.RawMessage{encoded}
	if encoded[0] == '[' {
		items = nil
		if err := json.Unmarshal(encoded, &items); err != nil {
			return err
		}
	}
	for _, item := range items {
		text := string(item)
		if item[0] == '"' {
			_ = json.Unmarshal(item, &text) // it has been checked
		}
		if item[0] != 'n' {
			*v = append(*v, text)
		}
	}
	return nil
}

var errBadStatus = errors.New("its status is not between 200 and 599")

// response returns what the sender gets, without its body.
func (m *responseMessage) response() (*http.Response, error) {
	status, _ := m.Status.Int64()
	if status < 200 || status > 599 {
		return nil, errBadStatus
	}
	header := make(http.Header, len(m.Headers)+1)
	for name, values := range m.Headers {
		for _, value := range values {
			if httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value) {
				header.Add(name, value)
			}
		}
	}
	for name := range header {
		if stopsAtRelay(name) {
			delete(header, name)
		}
	}
	return &http.Response{StatusCode: int(status), Status: m.Description, Header: header, Body: http.NoBody}, nil
}

// stopsAtRelay reports whether a header, in its canonical form, is passed neither way.
func stopsAtRelay(name string) bool {
	switch name {
	case "Close", "Connection", "Content-Length", "Expect", "Host", "Keep-Alive", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
		"Servicebusauthorization", wire.NamespaceHeader, wire.ErrorHeader, allowedHeader, disallowedHeader, traceHeader, anonymousHeader:
		return true
	}
	return false
}

// passedHeaders returns a sender's headers, in the form of the protocol.
func passedHeaders(header http.Header) map[string]string {
	passed := make(map[string]string, len(header)+1)
	for name, values := range header {
		switch {
		case stopsAtRelay(name):
		case name == "Cookie":
			passed[name] = strings.Join(values, "; ")
		case name != "Authorization" || !slices.ContainsFunc(values, sas.IsToken):
			passed[name] = strings.Join(values, ", ")
		}
	}
	return passed
}

// ownQuery returns the sender's own query parameters, as they were written.
func ownQuery(raw string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(raw, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		return strings.HasPrefix(strings.ToLower(name), parameterPrefix)
	}), "&")
}

// targetOf returns the path and query that the listener sees.
func targetOf(call *gate.Call, r *http.Request) string {
	target := call.Path.Escaped() + call.RawRest
	if query := ownQuery(r.URL.RawQuery); query != "" {
		target += "?" + query
	}
	return target
}

package schema

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf16"

	"golang.org/x/net/http/httpguts"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// The headers that hold JSON. UserProperties is for the properties that a header
// of their own cannot carry.
const (
	BrokerPropertiesHeader = "BrokerProperties"
	UserPropertiesHeader   = "UserProperties"
)

// maxOwnHeaders keeps an answer under the 100 headers at which some clients give up.
const maxOwnHeaders = 64

// isProtocolHeader reports whether a header belongs to HTTP, a proxy or Halfway,
// and so is never a user property: credentials must not end up in a message,
// nor may a message steer the client that receives it.
func isProtocolHeader(name string) bool {
	name = strings.ToLower(name)
	switch name {
	case "accept", "age", "allow", "alt-svc", "authorization", "brokerproperties", "cache-control", "cdn-loop", "clear-site-data",
		"connection", "cookie", "date", "dnt", "etag", "expect", "expires", "forwarded", "host", "http2-settings", "keep-alive",
		"last-modified", "link", "location", "nel", "origin", "pragma", "range", "referer", "refresh", "report-to", "retry-after",
		"server", "set-cookie", "strict-transport-security", "te", "trailer", "transfer-encoding", "upgrade", "user-agent",
		"userproperties", "vary", "via", "www-authenticate", "x-content-type-options", "x-real-ip", "x-sendfile":
		return true
	}
	return slices.ContainsFunc([]string{
		"accept-", "access-control-", "content-", "halfway-", "if-", "proxy-", "sec-", "servicebus", "x-accel-", "x-forwarded-", "x-ms-",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// ReadHeader gives m the properties in a request's headers.
func ReadHeader(header http.Header, m *message.Message) error {
	for name, field := range map[string]*message.Value{"Content-Type": &m.ContentType, "Content-Encoding": &m.ContentEncoding} {
		if value := header.Get(name); value != "" {
			*field = message.String(value)
		}
	}
	var system BrokerProperties
	if err := readJSONHeader(header, BrokerPropertiesHeader, &system); err != nil {
		return err
	}
	exact, err := ReadUserProperties(header)
	if err != nil {
		return err
	}
	for name, values := range header {
		// Browsers add a Priority of their own, in the form u=1, i.
		if !isProtocolHeader(name) && (name != "Priority" || !strings.HasPrefix(values[0], "u=")) {
			m.Properties = append(m.Properties, message.Property{Name: name, Value: headerValue(strings.Join(values, ","))})
		}
	}
	slices.SortFunc(m.Properties, func(a, b message.Property) int { return strings.Compare(a.Name, b.Name) })
	if len(exact) > 0 {
		overridden := map[string]bool{}
		for _, p := range exact {
			overridden[http.CanonicalHeaderKey(p.Name)] = true
		}
		m.Properties = append(slices.DeleteFunc(m.Properties, func(p message.Property) bool { return overridden[p.Name] }), exact...)
	}
	return system.SetOn(m)
}

// ReadUserProperties reads the UserProperties header alone.
func ReadUserProperties(header http.Header) (p Properties, err error) {
	err = readJSONHeader(header, UserPropertiesHeader, &p)
	return p, err
}

func readJSONHeader[T any](header http.Header, name string, into *T) error {
	if text := header.Get(name); text != "" {
		if err := json.Unmarshal([]byte(text), into); err != nil {
			return fault.New(fault.Invalid, "the %s header is not a usable JSON object: %w", name, err)
		}
	}
	return nil
}

// headerValue follows Azure in taking a quoted HTTP date as a time.
func headerValue(text string) message.Value {
	value := GuessValue(strings.ToValidUTF8(text, "\uFFFD"))
	if len(text) == len(http.TimeFormat)+2 && text[0] == '"' {
		if t, err := time.Parse(http.TimeFormat, value.Text()); err == nil {
			return message.Timestamp(t)
		}
	}
	return value
}

// WriteHeader puts a message's properties in an answer's headers.
func WriteHeader(header http.Header, system BrokerProperties, user message.Properties) {
	header["Content-Type"] = nil // rather than a guess from the body
	if system.ContentType != nil && httpguts.ValidHeaderFieldValue(*system.ContentType) {
		header.Set("Content-Type", *system.ContentType)
	}
	var others Properties
	spellings := map[string]int{}
	for _, p := range user {
		spellings[strings.ToLower(p.Name)]++
	}
	for i, p := range user {
		text, plain := PlainValue(p.Value)
		if p.Value.Kind() == message.KindTimestamp {
			text = quote(p.Value.Time().Format(http.TimeFormat))
		} else if !plain {
			text = quote(p.Value.String())
		}
		own := httpguts.ValidHeaderFieldName(p.Name) && !isProtocolHeader(p.Name) && spellings[strings.ToLower(p.Name)] == 1 && i < maxOwnHeaders
		if own {
			header[p.Name] = []string{ascii(text)} // not Set, which would change the name's case
		}
		if !own || !plain || p.Value.IsNull() {
			others = append(others, p)
		}
	}
	WriteJSONHeaders(header, system, others)
}

// WriteJSONHeaders sets BrokerProperties, and UserProperties if there are any.
func WriteJSONHeaders(header http.Header, system BrokerProperties, user Properties) {
	text, _ := json.Marshal(system) // neither type can fail
	header[BrokerPropertiesHeader] = []string{ascii(string(text))}
	if len(user) > 0 {
		text, _ = user.MarshalJSON()
		header[UserPropertiesHeader] = []string{ascii(string(text))}
	}
}

// ascii escapes the other characters of a JSON text, since clients disagree on a header's encoding.
func ascii(text string) string {
	foreign := func(r rune) bool { return r > '~' }
	if !strings.ContainsFunc(text, foreign) {
		return text
	}
	var escaped strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		if foreign(rune(unit)) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		} else {
			escaped.WriteByte(byte(unit))
		}
	}
	return escaped.String()
}

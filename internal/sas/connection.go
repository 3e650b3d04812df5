package sas

import (
	"net/url"
	"strings"

	"example.com/halfway/internal/fault"
)

// Connection is a parsed connection string. It has a key or a ready-made Token.
type Connection struct {
	Host      string // as written: the port may be absent
	KeyName   string
	Secret    string
	Token     string
	Plaintext bool // UseDevelopmentEmulator=true: no TLS
}

// ParseConnection reads a connection string. Its errors never quote the input.
func ParseConnection(text string) (Connection, error) {
	malformed := func(why string) (Connection, error) {
		return Connection{}, fault.New(fault.Invalid,
			"the connection string %s; it should read Endpoint=sb://HOST:PORT/;SharedAccessKeyName=NAME;SharedAccessKey=SECRET", why)
	}
	var c Connection
	var endpoint string
	for field := range strings.SplitSeq(text, ";") {
		name, value, _ := strings.Cut(field, "=")
		value = strings.TrimSpace(value)
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "endpoint":
			endpoint = value
		case "sharedaccesskeyname":
			c.KeyName = value
		case "sharedaccesskey":
			c.Secret = value
		case "sharedaccesssignature":
			c.Token = value
		case "usedevelopmentemulator":
			c.Plaintext = strings.EqualFold(value, "true")
		}
	}
	u, err := url.Parse(endpoint)
	if err != nil || u.Hostname() == "" {
		return malformed("has no usable Endpoint")
	}
	c.Host = u.Host
	if c.Token == "" && (c.KeyName == "" || c.Secret == "") {
		return malformed("lacks a key name or a key")
	}
	return c, nil
}

// Encode returns the connection string, secret included.
func (c Connection) Encode() string {
	text := "Endpoint=sb://" + c.Host + "/;SharedAccessKeyName=" + c.KeyName + ";SharedAccessKey=" + c.Secret
	if c.Token != "" {
		text = "Endpoint=sb://" + c.Host + "/;SharedAccessSignature=" + c.Token
	}
	if c.Plaintext {
		text += ";UseDevelopmentEmulator=true"
	}
	return text
}

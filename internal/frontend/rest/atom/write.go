package atom

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Answers are written by hand because Azure's JavaScript client depends on their
// exact prefixes, which encoding/xml does not let one choose.
const (
	atomNamespace     = "http://www.w3.org/2005/Atom"
	connectNamespace  = "http://schemas.microsoft.com/netservices/2010/10/servicebus/connect"
	bufferNamespace   = "http://schemas.microsoft.com/netservices/2009/05/servicebus/connect"
	countsNamespace   = "http://schemas.microsoft.com/netservices/2011/06/servicebus"
	instanceNamespace = "http://www.w3.org/2001/XMLSchema-instance"
	typesNamespace    = "http://www.w3.org/2001/XMLSchema"

	entryType = "application/atom+xml;type=entry;charset=utf-8"
	feedType  = "application/atom+xml;type=feed;charset=utf-8"
)

type document struct {
	bytes.Buffer
	// longs is set for .NET's client, whose int has 32 bits. Go's and JavaScript's know no long.
	longs bool
}

// element writes a tag around what content writes. attributes are names and values in turn.
func (d *document) element(name string, content func(), attributes ...string) {
	d.WriteString("<" + name)
	for pair := range slices.Chunk(attributes, 2) {
		d.WriteString(" " + pair[0] + `="`)
		d.escape(pair[1])
		d.WriteByte('"')
	}
	if content == nil {
		d.WriteString("/>")
		return
	}
	d.WriteByte('>')
	content()
	d.WriteString("</" + name + ">")
}

// escape leaves apostrophes as they are, as Azure does: Go's client shows an error's XML unparsed.
func (d *document) escape(text string) {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text)) // a builder takes everything
	d.WriteString(strings.ReplaceAll(escaped.String(), "&#39;", "'"))
}

func (d *document) text(name, text string, attributes ...string) {
	d.element(name, func() { d.escape(text) }, attributes...)
}

func (d *document) number(name string, n int64) { d.text(name, fmt.Sprint(n)) }

func (d *document) time(name string, t time.Time) {
	d.text(name, t.UTC().Truncate(time.Millisecond).Format(time.RFC3339Nano))
}

// heading is what an entry and a feed begin with.
type heading struct {
	url, title, author string
	updated            time.Time
}

func (d *document) heading(h heading) {
	d.text("id", h.url)
	d.text("title", h.title, "type", "text")
	d.time("updated", h.updated)
	d.element("author", func() { d.text("name", h.author) })
	d.element("link", nil, "rel", "self", "href", h.url)
}

// entry writes an entry whose content is an element of the given name.
func (d *document) entry(h heading, name string, describe func()) {
	namespace := connectNamespace
	if strings.HasSuffix(name, "Policy") {
		namespace = bufferNamespace
	}
	d.element("entry", func() {
		d.heading(h)
		d.element("content", func() {
			d.element(name, describe, "xmlns", namespace, "xmlns:i", instanceNamespace)
		}, "type", "application/xml")
	}, "xmlns", atomNamespace)
}

func (d *document) send(w http.ResponseWriter, status int, contentType string) error {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(d.Bytes())
	return nil
}

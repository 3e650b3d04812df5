package hybrid

import (
	"encoding/xml"
	"net/http"
	"strings"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
)

type entry struct {
	XMLName xml.Name  `xml:"http://www.w3.org/2005/Atom entry"`
	ID      string    `xml:"id"`
	Title   string    `xml:"title"`
	Updated time.Time `xml:"updated"`
	Content struct {
		Type        string `xml:"type,attr"`
		Description description
	} `xml:"content"`
}

// description keeps Azure's order, on which .NET's reader depends.
type description struct {
	XMLName                     xml.Name `xml:"http://schemas.microsoft.com/netservices/2010/10/servicebus/connect HybridConnectionDescription"`
	CreatedAt, UpdatedAt        time.Time
	RequiresClientAuthorization bool
	UserMetadata                string
	ListenerCount               int
}

// AsksRuntimeInformation reports whether r is for the relay itself, and not for a listener.
func AsksRuntimeInformation(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.EqualFold(r.Header.Get("X-Process-At"), "ServiceBus")
}

// Describe answers such a request. A vacant name is a Hybrid Connection without
// listeners, since one may come at any time.
func (s *Service) Describe(w http.ResponseWriter, _ *http.Request, call *gate.Call) error {
	if err := call.Allow(keys.Listen, call.Path); err != nil && call.Allow(keys.Send, call.Path) != nil {
		return err
	}
	if call.Path.IsRoot() || call.Leaf != nil && !call.Leaf.Kind.IsEndpoint() {
		return fault.New(fault.NotFound, "/%s is not a relay endpoint; check the name with: halfway ls", call.Path)
	}
	d := description{CreatedAt: time.Now().UTC(), RequiresClientAuthorization: true, ListenerCount: len(s.servingAt(call))}
	if endpoint := s.Rendezvous.Endpoint(call.Namespace, call.Path); endpoint != nil && call.Leaf != nil {
		d.CreatedAt, d.RequiresClientAuthorization = call.Leaf.Created, !isPublicByURL(endpoint)
	}
	d.CreatedAt = d.CreatedAt.Truncate(time.Millisecond)
	d.UpdatedAt = d.CreatedAt
	e := entry{ID: call.Origin() + call.Path.Escaped(), Title: call.Path.String(), Updated: d.UpdatedAt}
	e.Content.Type, e.Content.Description = "application/xml", d
	w.Header().Set("Content-Type", "application/atom+xml;type=entry;charset=utf-8")
	_ = xml.NewEncoder(w).Encode(e) // there is nobody to tell of a failure
	return nil
}
